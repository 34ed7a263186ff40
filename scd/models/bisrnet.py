"""Bi-SRNet and SSCD-l.

Ding et al., "Bi-Temporal Semantic Reasoning for the Semantic Change Detection in HR Remote Sensing Images",
IEEE TGRS 2022, arXiv 2108.06103.
"""

from pathlib import Path

import torch
from torch import Tensor, nn

from scd.models.layers.attention import Attention, CrossAttention
from scd.models.layers.backbone import timm
from scd.models.layers.blocks import by_date, resize
from scd.models.layers.encoder import Encoder
from scd.models.output import ChangeLogits
from scd.registry import register_model

_WIDTH = 128
_CHANGE_BLOCKS = 6


@register_model("sscdl", self_attention=False, cross_attention=False)
@register_model("bisrnet")
class BiSRNet(nn.Module):
    """Two normalised images, (N, bands, H, W) each, to `ChangeLogits`.

    `num_classes` does not count "unchanged"; 1 means binary change, with nothing that serves only the
    semantic heads. With both attentions off this is SSCD-l. Weights trained with the authors' code from before
    2026 need `scaled_attention=False`.
    """

    def __init__(
        self,
        num_classes: int = 6,
        bands: int = 3,
        encoder: str = "resnet34.tv_in1k",
        pretrained: bool | Path = False,
        self_attention: bool = True,
        cross_attention: bool = True,
        scaled_attention: bool = True,
    ) -> None:
        super().__init__()
        self.encoder = Encoder(encoder, bands, pretrained)
        self.reduce = nn.Sequential(*_pointwise(self.encoder.channels, _WIDTH, bias=False))
        self.change_blocks = _change_blocks()
        self.change_head = nn.Sequential(*_pointwise(_WIDTH, 64, bias=True), nn.Conv2d(64, 1, 1))
        heads = 2 if num_classes > 1 else 0
        self.semantic_heads = nn.ModuleList(nn.Conv2d(_WIDTH, num_classes + 1, 1) for _ in range(heads))
        for part in (self.reduce, self.change_blocks, self.change_head, self.semantic_heads):
            part.apply(_initialise)
        # Built last, so that ablations with one seed start all their other parts from the same weights.
        self.self_attention = Attention(_WIDTH, scaled_attention) if self_attention else None
        self.cross_attention = CrossAttention(_WIDTH, scaled_attention) if cross_attention and heads else None

    @property
    def change_stages(self) -> dict[nn.Module, int]:
        return {self.change_blocks[index]: _WIDTH for index in (1, 3)}

    def forward(self, image1: Tensor, image2: Tensor) -> ChangeLogits:
        features: tuple[Tensor, ...]
        if self.training:
            # In one batch, the dates would share BatchNorm statistics, unlike the paper's.
            features = self._features(image1), self._features(image2)
        else:
            features = by_date(self._features(torch.cat([image1, image2])))
        change = _full_size(self.change_head(self.change_blocks(torch.cat(features, 1))), image1)
        if not self.semantic_heads:
            return ChangeLogits(None, None, change)
        if self.cross_attention is not None:
            features = self.cross_attention(*features)
        semantics = [head(date) for head, date in zip(self.semantic_heads, features, strict=True)]
        return ChangeLogits(_full_size(semantics[0], image1), _full_size(semantics[1], image2), change)

    def _features(self, image: Tensor) -> Tensor:
        features = self.reduce(self.encoder(image))
        return features if self.self_attention is None else self.self_attention(features)


def _full_size(logits: Tensor, image: Tensor) -> Tensor:
    # Channels first, where softmax and argmax over so few classes are quickest.
    return resize(logits.float().contiguous(), tuple(image.shape[2:]))


def _pointwise(inputs: int, outputs: int, bias: bool) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, 1, bias=bias), nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]


def _change_blocks() -> nn.Sequential:
    shortcut = nn.Sequential(nn.Conv2d(2 * _WIDTH, _WIDTH, 1, bias=False), nn.BatchNorm2d(_WIDTH))
    block = timm().models.resnet.BasicBlock
    first = block(2 * _WIDTH, _WIDTH, downsample=shortcut)
    return nn.Sequential(first, *(block(_WIDTH, _WIDTH) for _ in range(_CHANGE_BLOCKS - 1)))


def _initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Conv2d):
        nn.init.kaiming_normal_(module.weight)
        if module.bias is not None:
            nn.init.zeros_(module.bias)
