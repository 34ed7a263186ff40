"""ConvNeXt's GELU, through oneDNN."""

import torch.nn.functional as F
from torch import Tensor, nn

from scd.models.layers.backbone import convnext_blocks, timm


class ChannelsLastGELU(nn.Module):
    """oneDNN's GELU is up to three times quicker than torch's own, but gets only tensors that look contiguous."""

    def forward(self, x: Tensor) -> Tensor:
        return F.gelu(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def use_quick_gelu(model: nn.Module) -> None:
    """Switch, in place, each ConvNeXt block whose MLP is of convolutions."""
    for block in convnext_blocks(model):
        if block.use_conv_mlp and type(block.mlp.act) is timm().layers.GELU:
            block.mlp.act = ChannelsLastGELU()
