"""Choosing, on val, the probability above which a pixel counts as changed."""

from collections.abc import Sequence

import numpy as np

from scd.metrics.confusion import Confusion
from scd.metrics.scores import main_score, margins_of, summary_scores

# Nearest to 1/2 first, so that a tie keeps the threshold plain.
THRESHOLDS = sorted((percent / 100 for percent in range(10, 95, 5)), key=lambda threshold: abs(threshold - 0.5))


def best_threshold(confusions: Sequence[Confusion]) -> float:
    """Given the counts at each of `THRESHOLDS`."""
    margins = np.stack([margins_of(confusion.matrix.numpy()) for confusion in confusions])
    scores = summary_scores(margins)[main_score(confusions[0].num_classes)]
    return THRESHOLDS[int(np.nan_to_num(scores, nan=-1).argmax())]
