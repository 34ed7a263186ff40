"""The eight ways to turn and flip a square, quickly."""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

# OpenCV transposes pixels of these byte counts five to ten times faster than NumPy.
_OPENCV_PIXEL_BYTES = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}


class Orientation(NamedTuple):
    transpose: bool
    flip_rows: bool
    flip_columns: bool

    def view(self, array: np.ndarray) -> np.ndarray:
        """(H, W) or (H, W, bands), without copying."""
        array = array.swapaxes(0, 1) if self.transpose else array
        return array[:: -1 if self.flip_rows else 1, :: -1 if self.flip_columns else 1]

    def apply(self, array: np.ndarray) -> np.ndarray:
        """The same as `view`, but contiguous."""
        raw = pixel_bytes(array)
        if raw.shape[2] not in _OPENCV_PIXEL_BYTES:
            raw = np.ascontiguousarray(self.view(raw.view(f"V{raw.shape[2]}")))
        else:
            own = cv2.transpose(raw) if self.transpose else None
            raw = raw if own is None else own
            if self.flip_rows or self.flip_columns:
                raw = cv2.flip(raw, self.flip_columns - 2 * (self.flip_rows and self.flip_columns), own)
        return raw.view(array.dtype).reshape(self.view(array).shape)


ORIENTATIONS = [Orientation(*flags) for flags in itertools.product((False, True), repeat=3)]


def pixel_bytes(array: np.ndarray) -> np.ndarray:
    """(H, W, bytes in a pixel) uint8."""
    return np.ascontiguousarray(array).reshape(*array.shape[:2], -1).view(np.uint8)
