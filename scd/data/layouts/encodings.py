"""Each dataset's label files to the two class maps and the change map of a `Sample`."""

from collections.abc import Sequence
from typing import Literal

import cv2
import numpy as np

from scd.data.layouts.label_decoder import ids_of_values
from scd.errors import UserError
from scd.legend import UNKNOWN
from scd.raster.files import Raster

Encoding = Literal["changed_classes", "from_to_codes", "hi_ucd", "land_cover", "mask"]
Maps = tuple[np.ndarray, np.ndarray, np.ndarray]

LANDSAT_FROM = (0, 1, 1, 2, 2, 2, 3, 3, 4, 4)
LANDSAT_TO = (0, 2, 3, 1, 3, 4, 1, 2, 1, 2)


def to_maps(encoding: Encoding, layers: Sequence[np.ndarray]) -> Maps:
    """`layers` are the ids in a pair's label files, or in the channels of its one file."""
    match encoding, layers:
        case "changed_classes", [label1, label2]:
            # Changed where either date has a class, and unknown only where both are.
            larger = np.maximum(label1 + 1, label2 + 1)  # 255 wraps round to 0.
            return label1, label2, larger.clip(max=2) - 1
        case "from_to_codes", [codes]:
            return to_maps("changed_classes", [_recode(codes, LANDSAT_FROM), _recode(codes, LANDSAT_TO)])
        case "mask", [change]:
            return change, change, change
        case "land_cover", [label1, label2]:
            return label1, label2, (label1 != label2).view(np.uint8) | _either_unknown(label1, label2)
        case "land_cover", [label1, label2, change]:
            # A change raster is 0 also outside the mapped area.
            return label1, label2, change | (_either_unknown(label1, label2) * (change == 0))
        case "hi_ucd", [label1, label2, change]:
            # A pixel that is known to be unchanged counts as such, also without a class.
            label1, label2 = (label * ((label != UNKNOWN) | (change != 0)) for label in (label1, label2))
            return label1, label2, change
    raise ValueError(f"{encoding} does not take {len(layers)} layers")


def hi_ucd_layers(raster: Raster, classes: dict[int, int]) -> list[np.ndarray]:
    """The mask's channels are indices, not a colour: two classes, then 0 unlabelled, 1 unchanged, 2 changed."""
    pixels = raster.rgb() if raster.palette else raster.pixels
    if pixels.shape[2] < 3:
        raise UserError(f"{raster.path}: it has {pixels.shape[2]} band; a Hi-UCD mask has three.")
    tables = classes, classes, {0: UNKNOWN, 1: 0, 2: 1}
    return [ids_of_values(raster, band, table) for band, table in zip(cv2.split(pixels), tables, strict=False)]


def _recode(codes: np.ndarray, ids: Sequence[int]) -> np.ndarray:
    return cv2.LUT(codes, np.array([*ids, *[UNKNOWN] * (256 - len(ids))], np.uint8))


def _either_unknown(label1: np.ndarray, label2: np.ndarray) -> np.ndarray:
    """255 where either is, else 0."""
    return (np.maximum(label1, label2) == UNKNOWN) * np.uint8(UNKNOWN)
