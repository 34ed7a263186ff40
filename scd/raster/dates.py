"""Both dates' pixels, with the one no-data mask that they share."""

from itertools import product
from typing import NamedTuple

import cv2
import numpy as np

from scd.raster.images import Image, ImageOptions
from scd.raster.nodata import equal_to, is_black, union

# Black of this side, at one date only, is a gap in the imagery wherever it lies. No shadow is so even.
_GAP = 32


class Patch(NamedTuple):
    """As in a `Sample`: (H, W, bands) images in their files' values, and (H, W) uint8, 255 at no-data."""

    image1: np.ndarray
    image2: np.ndarray
    nodata: np.ndarray


def join_dates(first: Image, second: Image, options: ImageOptions) -> Patch:
    """No-data at either date is no-data. Black at both is left in, since datasets label it and are scored so."""
    masks = [first.nodata, second.nodata]
    if options.find_fill and (first.fill is not None or second.fill is not None or _may_have_gaps(first, second)):
        earlier, later = is_black(first.pixels), is_black(second.pixels)
        fill = union([first.fill, second.fill, _solid(earlier & ~later), _solid(later & ~earlier)])
        masks.append(None if fill is None else fill & ~(earlier & later))
    if options.nodata_needs_both_dates and options.nodata is not None:
        earlier, later = (equal_to(image.pixels, [options.nodata] * image.pixels.shape[2]) for image in (first, second))
        masks.append(earlier & later)
    nodata = union(masks)
    return Patch(first.pixels, second.pixels, np.zeros(first.pixels.shape[:2], np.uint8) if nodata is None else nodata)


def _may_have_gaps(*images: Image) -> bool:
    """A glance at the pixels of which every gap covers one."""
    rows, columns = (np.append(np.arange(0, length, _GAP), -1) for length in images[0].pixels.shape[:2])
    first, second = (image.pixels[rows[:, None], columns].any(2) for image in images)
    return bool((first != second).any())


def _solid(mask: np.ndarray) -> np.ndarray | None:
    """The parts of a mask in which a gap's square fits. What reaches the window's edge may go on past it."""
    padded = cv2.copyMakeBorder(mask, _GAP, _GAP, _GAP, _GAP, cv2.BORDER_REPLICATE)
    ends = (np.s_[:_GAP], np.s_[:4]), (np.s_[-_GAP:], np.s_[-4:])
    for (rows, own_rows), (columns, own_columns) in product(ends, ends):
        padded[rows, columns] = mask[own_rows, own_columns].min()  # One black pixel in a corner is no gap.
    cores = cv2.erode(padded, np.ones((_GAP + 1, _GAP + 1), np.uint8), borderValue=0)
    return (
        cv2.dilate(cores, np.ones((2 * _GAP + 1,) * 2, np.uint8))[_GAP:-_GAP, _GAP:-_GAP] & mask
        if cores.any()
        else None
    )
