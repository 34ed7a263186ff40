"""Change levels: pairs in groups of about equal size, by their number of objects."""

from collections.abc import Sequence

import numpy as np


def level_limits(object_counts: Sequence[int] | np.ndarray, levels: int) -> list[int]:
    """The largest count of each level but the last. Ties can leave fewer levels."""
    counts, sizes = np.unique(object_counts, return_counts=True)
    if len(counts) < 2:
        return []
    shares = np.cumsum(sizes)[:-1] / sizes.sum()
    return sorted({int(counts[np.abs(shares - cut / levels).argmin()]) for cut in range(1, levels)})


def levels_of(object_counts: Sequence[int] | np.ndarray, limits: Sequence[int]) -> list[int]:
    """Each pair's change level, from 0."""
    return np.searchsorted(limits, object_counts).tolist()


def level_names(limits: Sequence[int]) -> list[str]:
    """The range of object counts in each level, as words."""
    starts = [0, *(limit + 1 for limit in limits)]
    closed = [f"{start} to {end}" if end > start else str(end) for start, end in zip(starts, limits, strict=False)]
    return [*closed, f"{starts[-1]} or more"]
