"""How often each training pair is drawn."""

from collections.abc import Sequence

import numpy as np

from scd.data.survey.facts import PairFacts
from scd.legend import UNKNOWN


def sampling_weights(facts: Sequence[PairFacts], favour: str) -> np.ndarray | None:
    """Each pair's probability, or None to show each once an epoch. Half of the draws stay uniform."""
    if favour == "uniform":
        return None
    # (pairs, 256): changed pixels by class, over both dates.
    pixels = np.zeros((len(facts), 256), np.float32)
    for row, one in zip(pixels, facts, strict=True):
        changed = one.outcomes[one.outcomes[:, 2] == 1]
        np.add.at(row, changed[:, :2], changed[:, 3:])
    if favour == "rare":
        # Every class gets an equal share of the draws, spread over the pairs that show it.
        pixels = pixels[:, 1:UNKNOWN] / pixels[:, 1:UNKNOWN].sum(0).clip(min=1)
    interest = pixels.sum(1, dtype=float)
    return (1 / len(facts) + interest / interest.sum()) / 2 if interest.any() else None
