"""Choosing, on val, the probability above which a pixel counts as changed."""

from collections.abc import Sequence

import numpy as np

from scd.metrics.confusion import Confusion
from scd.metrics.scores import main_score, margins_of, plain, ranking_score, summary_scores

# Nearest to 1/2 first, so that a tie keeps the threshold plain.
THRESHOLDS = sorted((percent / 100 for percent in range(10, 95, 5)), key=lambda threshold: abs(threshold - 0.5))


def best_threshold(confusions: Sequence[Confusion]) -> float:
    """Given the counts at each of `THRESHOLDS`."""
    margins = np.stack([margins_of(confusion.matrix.numpy()) for confusion in confusions])
    name, has_change = main_score(confusions[0].num_classes), bool(margins[0, 1, 1:].any())
    scores = [plain(summary_scores(own)) for own in margins]
    return THRESHOLDS[int(np.argmax([ranking_score(own[name], own["OA"], has_change) for own in scores]))]
