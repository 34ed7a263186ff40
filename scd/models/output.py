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
