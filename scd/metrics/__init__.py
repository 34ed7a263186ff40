"""Counts, and the scores that follow from them."""

from scd.metrics.confusion import Confusion
from scd.metrics.scores import HEADLINE_SCORES, compute_scores

__all__ = ["HEADLINE_SCORES", "Confusion", "compute_scores"]
