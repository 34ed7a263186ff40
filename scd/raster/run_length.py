"""Label maps as runs of equal pixels. A 512 px map has a few thousand, so work on runs is nearly free."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def find_runs(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The flat start and the length of each run of an (H, W) map. No run crosses rows."""
    flat = values.ravel()
    is_start = np.empty(flat.size + 1, bool)
    np.not_equal(flat[1:], flat[:-1], out=is_start[1:-1])
    is_start[:: values.shape[1]] = True
    edges = np.flatnonzero(is_start)
    return edges[:-1], np.diff(edges)


def label_regions(values: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The number of each run's 4-connected region of one value. Pass all the runs of each value wanted."""
    if not len(starts):
        return np.zeros(0, int)
    flat, width = values.ravel(), values.shape[1]
    # Runs in neighbouring rows touch exactly when one of them starts above or below the other.
    runs = np.tile(np.arange(len(starts)), 2)
    neighbours = np.concatenate([starts - width, starts + width])
    touching = (neighbours >= 0) & (neighbours < flat.size) & (flat.take(neighbours, mode="clip") == flat[starts[runs]])
    links = runs[touching], np.searchsorted(starts, neighbours[touching], side="right") - 1
    graph = coo_array((np.ones(len(links[0])), links), shape=(len(starts), len(starts)))
    return connected_components(graph, directed=False)[1]
