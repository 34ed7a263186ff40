"""What every network returns, and the way from there to maps."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, Generic, NamedTuple, Self, TypeVar

import torch
from torch import Tensor

Array = TypeVar("Array")


class Prediction(NamedTuple, Generic[Array]):
    """uint8 maps: each date's class where changed, else 0; and 1 where changed. All are 255 at no-data."""

    label1: Array
    label2: Array
    change: Array


class _Outputs(NamedTuple):
    semantic1: Tensor | None
    semantic2: Tensor | None
    change: Tensor


class ChangeLogits(_Outputs):
    """A network's output: a tuple of three logits at the input's size.

    `semantic1` and `semantic2` are (N, K + 1, H, W). Channel 0 is never a target; it is there because the
    published heads have it. `change` is (N, 1, H, W), positive where the land changed. A network for
    binary change (K = 1) has None as its semantic logits. `extras` holds, by name, whatever else the network's own
    losses need, such as auxiliary logits or features.
    """

    extras: Mapping[str, Any] = MappingProxyType({})

    def __new__(
        cls, semantic1: Tensor | None, semantic2: Tensor | None, change: Tensor, extras: Mapping[str, Any] | None = None
    ) -> Self:
        logits = super().__new__(cls, semantic1, semantic2, change)
        if extras:
            logits.extras = extras
        return logits

    def probabilities(self) -> "ChangeProbabilities":
        """The softmax over each date's classes 1..K, and the sigmoid of change."""
        first, second = (None if date is None else date[:, 1:].softmax(1) for date in self[:2])
        return ChangeProbabilities(first, second, self.change.sigmoid())

    def decode(self, threshold: float = 0.5, nodata: Tensor | None = None) -> Prediction[Tensor]:
        """Three (N, H, W) maps. A pixel has changed above the probability `threshold`. `nodata` is a `Sample`'s."""
        # Logits rank as their probabilities would, which saves the softmax. Class 0 is no answer in a changed region.
        first, second = (None if date is None else date[:, 1:] for date in self[:2])
        return ChangeProbabilities(first, second, self.change.sigmoid()).decode(threshold, nodata)


class ChangeProbabilities(NamedTuple):
    """Probabilities of each date's classes 1..K, (N, K, H, W), and of change, (N, 1, H, W)."""

    semantic1: Tensor | None
    semantic2: Tensor | None
    change: Tensor

    def is_changed(self, threshold: float) -> Tensor:
        """(N, H, W) bool."""
        return self.change[:, 0] > threshold

    def decode(self, threshold: float = 0.5, nodata: Tensor | None = None) -> Prediction[Tensor]:
        """Three (N, H, W) maps. A pixel has changed above the probability `threshold`. `nodata` is a `Sample`'s."""
        changed = self.is_changed(threshold).view(torch.uint8)
        # `max` is twenty times quicker than `argmax` over this axis on the CPU.
        labels = [(date.max(1).indices.byte() + 1) * changed for date in self[:2] if date is not None]
        maps = *(labels or [changed, changed]), changed
        return Prediction(*(ids if nodata is None else ids | nodata for ids in maps))
