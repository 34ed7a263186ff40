"""What every network returns, and the way from there to maps."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from scd.models.layers.blocks import by_date


class Prediction[Array](NamedTuple):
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

    def _replace(self, **fields: Any) -> Self:
        fields = self._asdict() | {"extras": self.extras} | fields
        return type(self)(**fields)

    def probabilities(self) -> ChangeProbabilities:
        """The softmax over each date's classes 1..K, and the sigmoid of change."""
        first, second = (None if date is None else date[:, 1:].softmax(1) for date in self[:2])
        return ChangeProbabilities(first, second, self.change.sigmoid())

    def decode(self, threshold: float = 0.5, nodata: Tensor | None = None) -> Prediction[Tensor]:
        """Three (N, H, W) maps. A pixel has changed above the probability `threshold`. `nodata` is a `Sample`'s."""
        # Logits rank as their probabilities would, which saves the softmax. Class 0 is no answer in a changed region.
        first, second = (None if date is None else date[:, 1:] for date in self[:2])
        return ChangeProbabilities(first, second, self.change.sigmoid()).decode(threshold, nodata)


def cropped_logits(semantics: Tensor | None, change: Tensor, image: Tensor) -> ChangeLogits:
    """In fp32 and at the size of `image`, from padded logits. `semantics` holds one date after the other."""

    def cropped(logits: Tensor) -> Tensor:
        return logits[:, :, : image.shape[2], : image.shape[3]].float().contiguous()

    first, second = (None, None) if semantics is None else by_date(cropped(semantics))
    return ChangeLogits(first, second, cropped(change))


class ChangeProbabilities(NamedTuple):
    """Probabilities of each date's classes 1..K, (N, K, H, W), and of change, (N, 1, H, W)."""

    semantic1: Tensor | None
    semantic2: Tensor | None
    change: Tensor

    def is_changed(self, threshold: float) -> Tensor:
        """(N, H, W) bool."""
        return self.change[:, 0] > threshold

    def without_classes(self) -> ChangeProbabilities:
        """As a network for binary change would give them."""
        return ChangeProbabilities(None, None, self.change)

    def without_same_class(self) -> ChangeProbabilities:
        """Given that a class cannot change into itself, change is only as likely as the dates' classes differ."""
        if self.semantic1 is None or self.semantic2 is None:
            return self
        allowed = self.change * (1 - (self.semantic1 * self.semantic2).sum(1, keepdim=True)).clamp(min=1e-7)
        return self._replace(change=allowed / (allowed + (1 - self.change)))

    def decode(
        self, threshold: float = 0.5, nodata: Tensor | None = None, same_class: bool = True
    ) -> Prediction[Tensor]:
        """Three (N, H, W) maps. A pixel has changed above the probability `threshold`. `nodata` is a `Sample`'s.

        Without `same_class`, a changed pixel gets the likeliest two classes that differ.
        """
        changed = self.is_changed(threshold).view(torch.uint8)
        dates = [date for date in self[:2] if date is not None]
        # `max` is twenty times quicker than `argmax` over this axis on the CPU.
        labels = [(date.max(1).indices.byte() + 1) * changed for date in dates]
        if labels and not same_class:
            image, row, column = ((labels[0] == labels[1]) * changed).nonzero().T
            (first, runner_up1), (second, runner_up2) = (_best_two(date[image, :, row, column]) for date in dates)
            keeps_first = first[:, 0] * second[:, 1] >= first[:, 1] * second[:, 0]
            shared = labels[0][image, row, column]
            labels[0][image, row, column] = torch.where(keeps_first, shared, runner_up1)
            labels[1][image, row, column] = torch.where(keeps_first, runner_up2, shared)
        maps = *(labels or [changed, changed]), changed
        return Prediction(*(ids if nodata is None else ids | nodata for ids in maps))


def _best_two(probabilities: Tensor) -> tuple[Tensor, Tensor]:
    """Of (pixels, K): the two highest, and the class of the second."""
    best, index = probabilities.max(1, keepdim=True)
    second, runner_up = probabilities.scatter(1, index, -1).max(1, keepdim=True)
    return torch.cat([best, second], 1), runner_up[:, 0].byte() + 1
