"""ConvNeXt's blocks on the fast path."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scd.models.layers.backbone import backbones_of, timm


class ChannelsLastGELU(nn.Module):
    """oneDNN's GELU is up to three times quicker than torch's own, but gets only tensors that look contiguous."""

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def use_quick_gelu(model: nn.Module) -> None:
    for block in _blocks(model):
        if block.use_conv_mlp and type(block.mlp.act) is timm().layers.GELU:
            block.mlp.act = ChannelsLastGELU()


@torch.no_grad()
def fold_layer_scales(model: nn.Module) -> None:
    """Into each block's last layer, in place. That saves a pass, which would also turn the block's output to fp32."""
    for block in _blocks(model):
        if block.gamma is not None:
            block.mlp.fc2.weight.movedim(0, -1).mul_(block.gamma)
            block.mlp.fc2.bias.mul_(block.gamma)
            block.gamma = None


def _blocks(model: nn.Module) -> list[Any]:
    return [
        block
        for backbone in backbones_of(model)
        for block in backbone.modules()
        if isinstance(block, timm().models.convnext.ConvNeXtBlock)
    ]
