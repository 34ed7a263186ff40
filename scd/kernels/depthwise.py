"""A depthwise convolution for the CPU, where oneDNN has no quick kernel for the gradient of large filters."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_MIN_KERNEL = 5


class DepthwiseConv2d(nn.Conv2d):
    """An `nn.Conv2d` with the same parameters and outputs."""

    def forward(self, x: Tensor) -> Tensor:
        if not (torch.is_grad_enabled() and self.weight.requires_grad):
            return super().forward(x)
        dtype = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else x.dtype
        return _Convolution.apply(
            x.to(dtype), self.weight.to(dtype), None if self.bias is None else self.bias.to(dtype)
        )


def use_quick_depthwise(model: nn.Module, wanted: bool) -> None:
    """Switch, in place, each convolution that gains, or switch them all back."""
    for module in model.modules():
        if isinstance(module, nn.Conv2d) and type(module) in (nn.Conv2d, DepthwiseConv2d) and _gains(module):
            module.__class__ = DepthwiseConv2d if wanted else nn.Conv2d


def _gains(conv: nn.Conv2d) -> bool:
    side = conv.kernel_size[0]
    return (
        side >= _MIN_KERNEL
        and conv.groups == conv.in_channels == conv.out_channels
        and (conv.kernel_size, conv.padding) == ((side, side), ((side - 1) / 2,) * 2)
        and (conv.stride, conv.dilation, conv.padding_mode) == ((1, 1), (1, 1), "zeros")
    )


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return F.conv2d(x, weight, bias, padding=weight.shape[2] // 2, groups=len(weight))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor, Tensor | None]:
        x, weight = ctx.saved_tensors
        padding, (height, width) = weight.shape[2] // 2, x.shape[2:]
        d_x = F.conv2d(d_out, weight.flip(2, 3), padding=padding, groups=len(weight))
        # Each plane of the input, convolved with its own plane of the gradient as one large filter.
        planes = x.permute(2, 3, 0, 1).reshape(1, height, width, -1).permute(0, 3, 1, 2)
        by_image = F.conv2d(planes, d_out.reshape(-1, 1, height, width), padding=padding, groups=planes.shape[1])
        d_bias = d_out.sum((0, 2, 3)) if ctx.needs_input_grad[2] else None
        return d_x, by_image.reshape(-1, *weight.shape).sum(0), d_bias
