"""SECOND's index labels circulate in two class orders, and only the class shares may tell which."""

from collections.abc import Iterable

import numpy as np

from scd.config import Order

# The stored value of water, ground, low vegetation, tree, building and playground.
CODES: dict[Order, list[int]] = {"A": [1, 2, 3, 4, 5, 6], "B": [4, 2, 1, 3, 5, 6]}
_SHARES_IN_SECOND = np.array([0.013, 0.360, 0.248, 0.078, 0.295, 0.006])


def order_from_shares(maps: Iterable[np.ndarray]) -> Order | None:
    """The order under which these maps of stored values clearly resemble SECOND, if any."""
    counts = sum((np.bincount(values[::2, ::2].ravel(), minlength=256) for values in maps), np.zeros(256))
    changed = counts[1:7].sum()
    if not changed:
        return None
    # As total variation distances. The two orders themselves lie 0.235 apart.
    distance = {order: np.abs(counts[codes] / changed - _SHARES_IN_SECOND).sum() / 2 for order, codes in CODES.items()}
    nearer, further = sorted(distance, key=distance.__getitem__)
    return nearer if distance[nearer] < 0.25 and distance[further] - distance[nearer] > 0.08 else None
