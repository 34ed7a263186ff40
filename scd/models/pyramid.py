"""The pyramid family: a shared encoder at its natural strides, and two decoders that run from 1/32 to 1/4 size.

One decodes each date, after Lin et al.'s feature pyramid (CVPR 2017). The other decodes change, and reads both dates
at every scale. The dates in turn see each other and the change, an idea of Ding et al.'s SCanNet (arXiv 2212.05245).
The change's last step to full size is learned, as in Shi et al.'s sub-pixel convolution (CVPR 2016).
"""

from itertools import pairwise
from pathlib import Path
from typing import Annotated, Any, Literal

import torch
import torch.nn.functional as F
from pydantic import Field
from torch import Tensor, nn

from scd.models.layers.attention import Attention, CrossAttention
from scd.models.layers.blocks import ConvBlock, by_date, pad_to_multiple
from scd.models.layers.encoder import PyramidEncoder
from scd.models.output import ChangeLogits, cropped_logits
from scd.registry import register_model

_FINEST, _COARSEST = PyramidEncoder.STRIDES[0], PyramidEncoder.STRIDES[-1]
_ATTENTION: dict[str, Any] = {"self_attention": True, "cross_attention": True}


@register_model("pyramid_large", encoder="vit_small_patch14_dinov2.lvd142m", width=64, **_ATTENTION)
@register_model("pyramid_base", encoder="convnext_tiny.fb_in22k", **_ATTENTION)
@register_model("pyramid_small")
class PyramidNet(nn.Module):
    """Two normalised images, (N, bands, H, W) each, to `ChangeLogits`.

    `num_classes` does not count "unchanged"; 1 means binary change. The encoder's stages beyond `encoder_stride`
    are dropped. `width` is the decoders' at 1/4 size, and grows to three times that at 1/32, where attention works.
    It works on images `downscale` times smaller, and its outputs have their full size again. `upsample_patches` and
    `drop_path` are `PyramidEncoder`'s. With `half_turn`, inference averages the logits of the pair and of the pair
    upside down.
    """

    def __init__(
        self,
        num_classes: int = 6,
        bands: int = 3,
        encoder: str = "convnext_atto.d2_in1k",
        pretrained: bool | Path = False,
        encoder_stride: Literal[16, 32] = 16,
        width: Annotated[int, Field(ge=8, le=512)] = 32,
        self_attention: bool = False,
        cross_attention: bool = False,
        downscale: Literal[1, 2, 4] = 1,
        upsample_patches: bool = True,
        drop_path: Annotated[float, Field(ge=0, lt=1)] = 0.0,
        half_turn: bool = False,
    ) -> None:
        super().__init__()
        widths = [width, 3 * width // 2, 2 * width, 3 * width]
        self.encoder = PyramidEncoder(encoder, bands, pretrained, encoder_stride, widths, upsample_patches, drop_path)
        self.downscale, self.cell, self.half_turn = downscale, _FINEST * downscale, half_turn
        self.date_steps = nn.ModuleList(_Step(coarse, fine) for fine, coarse in pairwise(widths))
        self.comparisons = nn.ModuleList(_Comparison(channels) for channels in widths)
        self.change_top = ConvBlock(widths[-1], widths[-1])
        self.change_steps = nn.ModuleList(_Step(coarse, fine) for fine, coarse in pairwise(widths))
        self.exchanges = nn.ModuleList(_Exchange(channels) for channels in widths[1:])
        self.change_head = nn.Conv2d(width, 1, 1)
        # A correction of its own for each pixel of a cell, from 0, which sharpens the upsampled boundary.
        self.edges = nn.Conv2d(width, self.cell**2, 1, bias=False)
        nn.init.zeros_(self.edges.weight)
        # One head for both dates, so that a class that only one date shows is known to the other.
        self.semantic_heads = nn.Conv2d(width, num_classes + 1, 1) if num_classes > 1 else None
        # Built last, so that ablations with one seed start all their other parts from the same weights.
        self.self_attention = Attention(widths[-1]) if self_attention else None
        self.cross_attention = CrossAttention(widths[-1]) if cross_attention else None
        self.change_stages = dict(zip([*self.change_steps[1:], self.change_top], widths[1:], strict=True))

    def forward(self, image1: Tensor, image2: Tensor) -> ChangeLogits:
        images = pad_to_multiple(torch.cat([image1, image2]), _COARSEST * self.downscale)
        images = F.avg_pool2d(images, self.downscale) if self.downscale > 1 else images
        semantics, change = self._logits(images)
        if self.half_turn and not self.training:
            turned_semantics, turned_change = self._logits(images.flip(2, 3))
            change = (change + turned_change.flip(2, 3)) / 2
            if semantics is not None and turned_semantics is not None:
                semantics = (semantics + turned_semantics.flip(2, 3)) / 2
        return cropped_logits(None if semantics is None else _full_size(semantics, self.cell), change, image1)

    def _logits(self, images: Tensor) -> tuple[Tensor | None, Tensor]:
        """Of the classes, for each cell of both dates; and of change, at full size."""
        *skips, dates = self.encoder(images)
        if self.self_attention is not None:
            dates = self.self_attention(dates)
        if self.cross_attention is not None:
            dates = torch.cat(self.cross_attention(*by_date(dates)))
        change = self.change_top(self.comparisons[-1](dates))
        for level in reversed(range(len(skips))):
            dates = self.date_steps[level](self.exchanges[level](dates, change), skips[level])
            change = self.change_steps[level](change, self.comparisons[level](dates))
        change = _full_size(self.change_head(change), self.cell) + F.pixel_shuffle(self.edges(change), self.cell)
        return self.semantic_heads(dates) if self.semantic_heads else None, change


class _Step(nn.Module):
    """Brings a coarse map up to the next scale, and merges it with that scale's own."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.merge = ConvBlock(coarse, fine, 1), ConvBlock(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.merge(F.interpolate(self.narrow(coarse), scale_factor=2.0).add_(fine))


class _Comparison(nn.Module):
    """Both dates' maps, one after the other in the batch, to one map."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = ConvBlock(3 * channels, channels, 1)
        # Blind to the order of the dates at first. It learns one only if the data has one.
        first, second, _ = self.mix[0].get_parameter("weight").data.chunk(3, 1)
        second.copy_(first)

    def forward(self, dates: Tensor) -> Tensor:
        first, second = by_date(dates)
        return self.mix(torch.cat([first, second, (first - second).abs()], 1))


class _Exchange(nn.Module):
    """Tells each date of the other and of the change, since what a place became narrows down what it was."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.mix = ConvBlock(2 * channels, channels, 1)

    def forward(self, dates: Tensor, change: Tensor) -> Tensor:
        first, second = by_date(dates)
        return dates + self.mix(torch.cat([torch.cat([other, change], 1) for other in (second, first)]))


def _full_size(logits: Tensor, cell: int) -> Tensor:
    # Channels first, where softmax and argmax over so few classes are quickest.
    return F.interpolate(logits.float().contiguous(), scale_factor=float(cell), mode="bilinear")
