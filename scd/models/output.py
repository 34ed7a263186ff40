"""What every network returns."""

from typing import NamedTuple

from torch import Tensor


class ChangeLogits(NamedTuple):
    """fp32 logits at the input's size.

    `semantic1` and `semantic2` are (N, K + 1, H, W). Channel 0 is never a target; it is there because the
    published heads have it. `change` is (N, 1, H, W), positive where the land changed. A network for
    binary change (K = 1) has no semantic logits.
    """

    semantic1: Tensor | None
    semantic2: Tensor | None
    change: Tensor

    def probabilities(self) -> "ChangeProbabilities":
        first, second = (None if date is None else date[:, 1:].softmax(1) for date in self[:2])
        return ChangeProbabilities(first, second, self.change.sigmoid())


class ChangeProbabilities(NamedTuple):
    """Of each date's classes 1..K, (N, K, H, W), and of change, (N, 1, H, W)."""

    semantic1: Tensor | None
    semantic2: Tensor | None
    change: Tensor
