"""How far scores would move with other images, and with other seeds. All intervals are 95%.

The bootstrap draws whole pairs, since the pixels of one pair are anything but independent.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, stdtrit

from scd.metrics.scores import Scores, summary_scores

_RESAMPLES = 2000
_BLOCK = 100
_UPPER = 0.975
LEAST_OBJECTS = 10


def resampled_scores(margins: np.ndarray) -> Scores:
    """(pairs, ..., 3, classes) to scores of (resamples, ...). The same pairs are drawn along the middle axes."""
    pairs, random = len(margins), np.random.default_rng(0)
    counts = margins.reshape(pairs, -1).astype(float)
    blocks = []
    for _ in range(_RESAMPLES // _BLOCK):
        draws = random.integers(pairs, size=(_BLOCK, pairs)) + pairs * np.arange(_BLOCK)[:, None]
        weights = np.bincount(draws.ravel(), minlength=_BLOCK * pairs).reshape(_BLOCK, pairs)
        blocks.append(summary_scores((weights @ counts).reshape(_BLOCK, *margins.shape[1:])))
    return {score: np.concatenate([block[score] for block in blocks]) for score in blocks[0]}


def score_intervals(margins: np.ndarray, objects: np.ndarray | None = None) -> dict[str, list[float] | None]:
    """Of one run's scores, from its (pairs, 3, classes) margins and each pair's number of true objects.

    None where the score is undefined, where there is too little change to resample, and where no resample differs.
    """
    pairs = len(margins)
    # Plain percentiles are too narrow for few pairs; widen them as Student's t does (Hesterberg, arXiv 1411.5279).
    tail = ndtr(-np.sqrt(pairs / (pairs - 1)) * stdtrit(pairs - 1, _UPPER)) if pairs > 1 else 0
    is_enough = pairs > 1 and (objects is None or has_enough_change(objects))
    ends = {
        score: np.nanquantile(values, [tail, 1 - tail]).tolist() if is_enough and np.isfinite(values).any() else None
        for score, values in resampled_scores(margins).items()
    }
    return {score: own if own and own[0] < own[1] else None for score, own in ends.items()}


def has_enough_change(objects: np.ndarray) -> bool:
    """Resampling a handful of objects says nothing of those that were not seen."""
    return bool(objects.sum() >= LEAST_OBJECTS and np.count_nonzero(objects) > 1)


@dataclass(frozen=True)
class Replicates:
    """One variant's score for each seed: (seeds,) on all pairs, and (resamples, seeds) on shared resamples."""

    observed: np.ndarray
    resampled: np.ndarray

    def seed_variance(self) -> float:
        """Of the mean over seeds, less the part that comes from the images and is in the bootstrap already."""
        seeds = len(self.observed)
        if seeds < 2:
            return 0.0
        from_images = np.nanmean((self.resampled - self.observed).var(1, ddof=1))
        return max(0.0, self.observed.var(ddof=1) - from_images) / seeds


def difference_interval(variant: Replicates, baseline: Replicates, pairs: int) -> tuple[float, float, float]:
    """The difference of the means, and its interval. With one seed, a side's seed noise is unknown and left out.

    The images' variance comes from a paired bootstrap. Resampling three seeds would understate theirs, so it is
    added as a sample variance, and Satterthwaite's degrees of freedom allow for how little is known of it.
    """
    difference = float(variant.observed.mean() - baseline.observed.mean())
    differences = variant.resampled.mean(1) - baseline.resampled.mean(1)
    if pairs < 2 or np.isnan(differences).all():
        return difference, np.nan, np.nan
    of_images = np.nanvar(differences) * pairs / (pairs - 1)
    variance = of_images + variant.seed_variance() + baseline.seed_variance()
    doubt = of_images**2 / (pairs - 1) + sum(
        (side.observed.var(ddof=1) / len(side.observed)) ** 2 / (len(side.observed) - 1)
        for side in (variant, baseline)
        if len(side.observed) > 1
    )
    reach = float(stdtrit(max(1, variance**2 / doubt), _UPPER) * np.sqrt(variance)) if doubt else 0.0
    return difference, difference - reach, difference + reach
