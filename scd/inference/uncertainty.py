"""How unsure a decoded pixel is, from the probabilities that its views agree on.

Each view adds its probabilities, times its weight, to a flat Dirichlet prior. A pixel's tile weights sum to 1, so
with V flips and members and their mean p, the posterior over C outcomes is alpha = 1 + V p.
"""

from collections.abc import Callable
from typing import get_args

import numpy as np
import torch
from torch import Tensor

from scd.config import Measure
from scd.models.output import ChangeProbabilities

MEASURES: tuple[Measure, ...] = get_args(Measure)


def uncertainty(probabilities: ChangeProbabilities, threshold: float, views: int, measure: Measure) -> Tensor:
    """(N, H, W), from 0 to 1. An unchanged pixel gives one answer, and a changed one also each date's class."""
    *dates, change = probabilities
    changed = probabilities.is_changed(threshold)
    of_change = torch.where(changed, change[:, 0], 1 - change[:, 0])
    of_classes = [(date.amax(1), date.shape[1]) for date in dates if date is not None]
    answers = 1 + len(of_classes) * changed

    def product(value: Callable[[Tensor, int], Tensor]) -> Tensor:
        result = value(of_change, 2)
        for probability, outcomes in of_classes:
            result = result * torch.where(changed, value(probability, outcomes), 1)
        return result

    def mean(probability: Tensor, outcomes: int) -> Tensor:
        return (1 + views * probability) / (outcomes + views)

    def variance(probability: Tensor, outcomes: int) -> Tensor:
        expected = mean(probability, outcomes)
        return expected * (1 - expected) / (1 + outcomes + views)

    if measure == "softmax":
        return 1 - product(lambda probability, _: probability)
    if measure == "dirichlet_mean":
        return 1 - product(mean) ** (1 / answers)
    return product(variance) ** (1 / answers)


def image_uncertainty(values: np.ndarray, measure: Measure) -> float:
    """The mean of an image's pixels' uncertainties, which is geometric for the variance."""
    return float(np.exp(np.log(values).mean()) if measure == "dirichlet_variance" else values.mean())
