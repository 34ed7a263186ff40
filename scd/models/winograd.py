"""3x3 convolution by Winograd's F(4x4, 3x3) (Lavin and Gray, arXiv 1509.09308): 1/4 of the multiplications.

An image is cut into overlapping 6x6 patches. Patches and filters are both evaluated at 36 points, where
convolution becomes one matrix product a point, and the products are interpolated back to 4x4 output tiles.
The helpers here take channels-last tensors: (N, H, W, C).
"""

from typing import Any, cast

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scd.models.matmul import fastest_fp32_matmul

_TILE, _PATCH = 4, 6
# With infinity, the six points of each axis. They lose half as much to rounding as the usual 0, +-1, +-2.
_POINTS = (0, 0.75, -0.75, 1.5, -1.5)
# In narrower layers the transforms cost more than they save.
_MIN_CHANNELS = {torch.float32: 128, torch.bfloat16: 256}
# Images go through a few at a time: enough to keep the products efficient, few enough to stay in cache.
_PIXELS_PER_CHUNK = 64 * 64


def _toom_cook_matrices() -> list[Tensor]:
    """The three linear maps of the algorithm, each acting on a flattened square."""

    def evaluation(terms: int) -> np.ndarray:
        return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])

    # The denominators move to the filters, whose transform always runs in fp32.
    scale = np.array([*(np.prod([a - b for b in _POINTS if b != a]) for a in _POINTS), 1])[:, None]
    matrices = np.linalg.inv(evaluation(_PATCH)).T * scale, evaluation(3) / scale, evaluation(_TILE).T
    return [torch.tensor(np.kron(matrix, matrix).round(12), dtype=torch.float32) for matrix in matrices]


_PATCH_TO_POINTS, _FILTER_TO_POINTS, _POINTS_TO_TILE = _toom_cook_matrices()


class WinogradConv2d(nn.Conv2d):
    """An `nn.Conv2d`, with the same parameters, that computes on the CPU in `compute_dtype`."""

    compute_dtype: torch.dtype
    frozen_filters: Tensor | None = None

    def freeze(self) -> None:
        """Transform the filters once. The weights must not change afterwards."""
        self.frozen_filters = _filters(self.weight.detach(), self.compute_dtype)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.compute_dtype, memory_format=torch.channels_last)
        with torch.autocast("cpu", enabled=False), fastest_fp32_matmul():
            if self.frozen_filters is None:
                out = _Convolution.apply(x, self.weight)
            else:
                out = _convolve(x, self.frozen_filters)
        return out if self.bias is None else out.add_(self.bias.to(out.dtype)[:, None, None])


def use_winograd(model: nn.Module, dtype: torch.dtype | None) -> None:
    """Switch, in place, each convolution that gains in `dtype`; None switches all back."""
    for module in model.modules():
        if type(module) in (nn.Conv2d, WinogradConv2d):
            conv = cast(WinogradConv2d, module)
            if dtype is not None and _gains(conv, dtype):
                conv.__class__, conv.compute_dtype, conv.frozen_filters = WinogradConv2d, dtype, None
            else:
                module.__class__ = nn.Conv2d


def _gains(conv: nn.Conv2d, dtype: torch.dtype) -> bool:
    return (
        (conv.kernel_size, conv.stride, conv.dilation) == ((3, 3), (1, 1), (1, 1))
        and (conv.padding, conv.padding_mode, conv.groups) == ((1, 1), "zeros", 1)
        and min(conv.in_channels, conv.out_channels) >= _MIN_CHANNELS[dtype]
    )


class _Convolution(torch.autograd.Function):
    """Saves only what a direct convolution saves: the larger transformed tensors are computed again."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _convolve(x, _filters(weight, x.dtype))

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, d_out: Tensor) -> tuple[Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        images, d_out = x.permute(0, 2, 3, 1), d_out.permute(0, 2, 3, 1)
        d_images = torch.empty_like(images)
        with torch.autocast("cpu", enabled=False), fastest_fp32_matmul():
            filters = _filters(weight, x.dtype)
            d_filters = torch.zeros_like(filters, dtype=torch.float32)
            for chunk in _chunks(images):
                d_products = _to_points(_pad_to_tiles(d_out[chunk], border=0), _TILE, _POINTS_TO_TILE.T)
                d_filters += _patches(images[chunk]).mT @ d_products
                _write_patch_gradients(d_products @ filters.mT, d_images[chunk])
            d_taps = _FILTER_TO_POINTS.T @ d_filters.flatten(1)
        return d_images.permute(0, 3, 1, 2), d_taps.view(3, 3, *filters.shape[1:]).permute(3, 2, 0, 1)


def _convolve(x: Tensor, filters: Tensor) -> Tensor:
    images = x.permute(0, 2, 3, 1)
    count, height, width, _ = images.shape
    shape = (count, filters.shape[2], height + -height % _TILE, width + -width % _TILE)
    out = torch.empty(shape, dtype=x.dtype, memory_format=torch.channels_last)
    for chunk in _chunks(images):
        tiles = _squares(out[chunk].permute(0, 2, 3, 1), _TILE)
        tiles.copy_(_transform(_POINTS_TO_TILE, _patches(images[chunk]) @ filters).view(tiles.shape))
    if shape[2:] == (height, width):
        return out
    return out[:, :, :height, :width].clone(memory_format=torch.channels_last)


def _filters(weight: Tensor, dtype: torch.dtype) -> Tensor:
    """(out, in, 3, 3) -> (36, in, out)."""
    taps = weight.permute(2, 3, 1, 0).float()
    return _transform(_FILTER_TO_POINTS, taps.reshape(9, -1)).view(-1, *taps.shape[2:]).to(dtype)


def _patches(images: Tensor) -> Tensor:
    """(N, H, W, C) -> (36, tiles, C)."""
    return _to_points(_pad_to_tiles(images, border=1), _PATCH, _PATCH_TO_POINTS)


def _write_patch_gradients(d_points: Tensor, d_images: Tensor) -> None:
    """The transpose of `_patches`."""
    count, height, width, channels = d_images.shape
    d_padded = d_images.new_zeros(count, height + -height % _TILE + 2, width + -width % _TILE + 2, channels)
    target = _squares(d_padded, _PATCH)
    d_patches = _transform(_PATCH_TO_POINTS.T, d_points).view(target.shape)
    # Neighbouring patches overlap, but none of these four blocks overlaps itself.
    blocks = (slice(None, _TILE), slice(_TILE, None))
    for rows in blocks:
        for columns in blocks:
            target[rows, columns].add_(d_patches[rows, columns])
    d_images.copy_(d_padded[:, 1 : height + 1, 1 : width + 1])


def _chunks(images: Tensor) -> list[slice]:
    step = max(1, _PIXELS_PER_CHUNK // (images.shape[1] * images.shape[2]))
    return [slice(start, start + step) for start in range(0, len(images), step)]


def _pad_to_tiles(images: Tensor, border: int) -> Tensor:
    below, right = (border + -length % _TILE for length in images.shape[1:3])
    return F.pad(images, (0, 0, border, right, border, below)) if below or right else images


def _squares(images: Tensor, size: int) -> Tensor:
    """A view of the square at each tile: (size, size, N, rows, columns, C)."""
    return images.unfold(1, size, _TILE).unfold(2, size, _TILE).permute(4, 5, 0, 1, 2, 3)


def _to_points(images: Tensor, size: int, matrix: Tensor) -> Tensor:
    squares = _squares(images, size).reshape(size * size, -1)
    return _transform(matrix, squares).view(len(matrix), -1, images.shape[3])


def _transform(matrix: Tensor, values: Tensor) -> Tensor:
    return matrix.to(values.dtype) @ values.reshape(len(values), -1)
