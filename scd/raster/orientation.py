"""The eight ways to turn and flip a square, quickly."""

import itertools
from typing import NamedTuple

import cv2
import numpy as np

from scd.raster.grid import Window

# OpenCV transposes pixels of these byte counts five to ten times faster than NumPy.
_OPENCV_PIXEL_BYTES = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32}


class Orientation(NamedTuple):
    """A transposition, then flips."""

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

    def stored_window(self, window: Window, shape: tuple[int, int]) -> Window:
        """The window of an array of this shape that `apply` turns into `window` of the whole result."""
        height, width = shape[::-1] if self.transpose else shape
        row = height - window.row - window.height if self.flip_rows else window.row
        column = width - window.column - window.width if self.flip_columns else window.column
        return Window(column, row, window.width, window.height) if self.transpose else Window(row, column, *window[2:])


ORIENTATIONS = [Orientation(*flags) for flags in itertools.product((False, True), repeat=3)]
UPRIGHT = ORIENTATIONS[0]
# What makes a picture upright, by the value of its EXIF or TIFF tag.
EXIF_ORIENTATIONS = dict(zip((1, 2, 4, 3, 5, 6, 8, 7), ORIENTATIONS, strict=True))


def pixel_bytes(array: np.ndarray) -> np.ndarray:
    """(H, W, bytes in a pixel) uint8."""
    return np.ascontiguousarray(array).reshape(*array.shape[:2], -1).view(np.uint8)
