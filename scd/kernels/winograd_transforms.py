"""The linear maps of Winograd's F(4x4, 3x3) (Lavin and Gray, arXiv 1509.09308).

An image is cut into overlapping 6x6 patches. Patches and filters are both evaluated at 36 points, where
convolution becomes one matrix product a point, and the products are interpolated back to 4x4 output tiles.
"""

import math
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from scipy import sparse
from torch import Tensor

_TILE, _PATCH = 4, 6
POINTS = _PATCH**2
# With infinity, the six points of each axis. They lose half as much to rounding as the usual 0, +-1, +-2.
_NODES = (0, 0.75, -0.75, 1.5, -1.5)


def _evaluation(terms: int) -> np.ndarray:
    return np.vstack([np.vander(_NODES, terms, increasing=True), np.eye(terms)[-1]])


# Along one axis. The denominators move to the filters, whose transform always runs in fp32.
_DENOMINATORS = np.array([*(np.prod([a - b for b in _NODES if b != a]) for a in _NODES), 1])[:, None]
_PATCH_TO_POINTS = (np.linalg.inv(_evaluation(_PATCH)).T * _DENOMINATORS).round(12)
_TILE_TO_POINTS = _evaluation(_TILE)
_TAPS_TO_POINTS = _evaluation(3) / _DENOMINATORS

FILTER_TO_POINTS = torch.tensor(np.kron(_TAPS_TO_POINTS, _TAPS_TO_POINTS), dtype=torch.float32)


@dataclass(frozen=True)
class SparseMap:
    """Weighted sums of rows. As an embedding bag, this pads, gathers and transforms in one pass over memory."""

    rows: Tensor
    offsets: Tensor
    weights: Tensor

    def __call__(self, values: Tensor) -> Tensor:
        """(..., C) -> (sums, C)."""
        table = values.reshape(-1, values.shape[-1])
        return F.embedding_bag(
            self.rows, table, self.offsets, mode="sum", per_sample_weights=self.weights, include_last_offset=True
        )


@lru_cache(maxsize=64)
def pixel_map(shape: tuple[int, ...], dtype: torch.dtype, of_patches: bool, transposed: bool) -> SparseMap:
    """From the pixels of (N, H, W) images to the 36 points of each patch or each tile, or its transpose."""
    count, height, width = shape
    matrix, border = (_PATCH_TO_POINTS, 1) if of_patches else (_TILE_TO_POINTS, 0)
    down, across = (_along_axis(matrix, length, border) for length in (height, width))
    whole = sparse.kron(sparse.eye_array(count), sparse.kron(down, across, "csr"), "csr")
    # Each point's rows go together, as the operand of one matrix product.
    by_point = np.arange(whole.shape[0]).reshape(count, _PATCH, -1, _PATCH, across.shape[0] // _PATCH)
    whole = whole[by_point.transpose(1, 3, 0, 2, 4).ravel()]
    whole = whole.T.tocsr() if transposed else whole
    rows, offsets = (torch.tensor(indices, dtype=torch.int32) for indices in (whole.indices, whole.indptr))
    return SparseMap(rows, offsets, torch.tensor(whole.data, dtype=dtype))


def _along_axis(matrix: np.ndarray, length: int, border: int) -> Any:
    """Each point's weights at every tile: (6 x tiles, length). What falls outside the image is the zero padding."""
    tiles = math.ceil(length / _TILE)
    point, tile, tap = np.indices((_PATCH, tiles, matrix.shape[1])).reshape(3, -1)
    pixel, weights = tile * _TILE + tap - border, matrix[point, tap]
    kept = (weights != 0) & (pixel >= 0) & (pixel < length)
    return sparse.csr_array((weights[kept], ((point * tiles + tile)[kept], pixel[kept])), (_PATCH * tiles, length))
