"""Image files to the bands that a network sees, and where they hold no data."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import cv2
import numpy as np

from scd.errors import UserError
from scd.raster.files import Raster

_KEPT_TYPES = (np.uint8, np.uint16, np.int16, np.float32)


@dataclass(frozen=True)
class Image:
    """`pixels` is (H, W, bands), before any selection. `nodata` is (H, W) uint8, 255 where there is none."""

    pixels: np.ndarray
    nodata: np.ndarray | None


@dataclass(frozen=True)
class ImageDecoder:
    """`bands` count from 1, as in GDAL. `nodata` takes the place of what the files declare."""

    bands: Sequence[int] | None
    nodata: float | None
    alpha_is_data: bool

    def __call__(self, raster: Raster) -> Image:
        pixels = raster.rgb() if raster.palette else raster.pixels
        masks = []
        if raster.last_band_is_alpha and not self.alpha_is_data:
            masks.append(_where(pixels[..., -1] == 0))
            pixels = _take_bands(pixels, range(pixels.shape[2] - 1))
        if self.bands and max(self.bands) > pixels.shape[2]:
            raise UserError(
                f"{raster.path}: it has {pixels.shape[2]} bands, but data.bands asks for {max(self.bands)}."
            )
        declared = None if raster.palette else raster.nodata
        if (nodata := declared if self.nodata is None else self.nodata) is not None and np.isfinite(nodata):
            masks.append(_equal_to(self.select(pixels), nodata))
        if pixels.dtype not in _KEPT_TYPES:
            with np.errstate(over="ignore"):
                pixels = pixels.astype(np.float32)
        if pixels.dtype == np.float32:
            masks.append(where_not_finite(self.select(pixels)))
        masks = [mask for mask in masks if mask.any()]
        return Image(pixels, reduce(np.bitwise_or, masks) if masks else None)

    def select(self, pixels: np.ndarray) -> np.ndarray:
        return _take_bands(pixels, [band - 1 for band in self.bands]) if self.bands else pixels


def alpha_holds_data(examples: Iterable[Raster]) -> bool:
    """GDAL calls the fourth band of an 8-bit file alpha even when it is infrared. True alpha is mostly opaque."""
    for raster in examples:
        if raster.last_band_is_alpha:
            band = raster.pixels[..., -1]
            opaque = np.isin(band, (255, 65535))
            if 2 * np.count_nonzero(opaque) < np.count_nonzero(band):
                return True
    return False


def where_not_finite(pixels: np.ndarray) -> np.ndarray:
    """(H, W) uint8, 255 where any band is NaN or infinite."""
    finite = np.isfinite(pixels)
    return np.zeros(pixels.shape[:2], np.uint8) if finite.all() else ~_in_all_bands(finite)


def rescaled(image: np.ndarray, gain: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """In float32, with a gain and an offset for each band."""
    # Whole rows at a time: broadcasting over three bands is not vectorised.
    gains, offsets = np.tile([gain, offset], image.shape[1]).astype(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):  # No-data may hold anything.
        return (image.reshape(len(image), -1) * gains + offsets).reshape(image.shape)


def _equal_to(pixels: np.ndarray, nodata: float) -> np.ndarray:
    value = int(nodata) if nodata.is_integer() and pixels.dtype.kind != "f" else nodata  # Avoids a cast to float.
    with np.errstate(over="ignore"):
        matches = pixels == value
    if not matches.any():
        return np.zeros(pixels.shape[:2], np.uint8)
    # Real pixels reach 0 or 255 in single bands. A sentinel such as -9999 spoils the pixel in any.
    return _in_all_bands(matches) if nodata in (0, 255) else ~_in_all_bands(~matches)


def _in_all_bands(flags: np.ndarray) -> np.ndarray:
    if flags.shape[2] > 4:
        return _where(flags.min(2))
    # NumPy reduces a short last axis twenty times more slowly.
    ones = np.ones(flags.shape[2])
    return cv2.inRange(flags.view(np.uint8), ones, ones)


def _where(flags: np.ndarray) -> np.ndarray:
    return flags * np.uint8(255)


def _take_bands(pixels: np.ndarray, indices: Sequence[int]) -> np.ndarray:
    if pixels.shape[2] > 64 or len(indices) > 64 or pixels.dtype not in _KEPT_TYPES:
        return pixels.take(indices, axis=2)
    taken = np.empty((*pixels.shape[:2], len(indices)), pixels.dtype)
    cv2.mixChannels([pixels], [taken], [end for target, source in enumerate(indices) for end in (source, target)])
    return taken
