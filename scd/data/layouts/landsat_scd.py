"""Landsat-SCD: one map of from-to codes as downloaded, or two in SECOND's form."""

import cv2
import numpy as np

from scd.data.layouts.base import LabelFiles, Maps
from scd.data.layouts.label_decoder import LabelDecoder, class_values
from scd.data.layouts.second import SecondLayout
from scd.legend import BLACK, UNKNOWN, WHITE, Legend
from scd.registry import register_layout

LANDSAT_SCD = Legend(
    ("unchanged", "farmland", "desert", "building", "water"),
    (WHITE, (0, 155, 0), (255, 165, 0), (230, 30, 100), (0, 170, 240)),
    unlabelled=BLACK,
)
_FROM = (0, 1, 1, 2, 2, 2, 3, 3, 4, 4)
_TO = (0, 2, 3, 1, 3, 4, 1, 2, 1, 2)


@register_layout("landsat_scd")
class LandsatLayout(SecondLayout):
    """Its no-data is white at both dates."""

    legend = LANDSAT_SCD
    labels = (*SecondLayout.labels, ("label",))
    has_fixed_classes = True
    nodata_needs_both_dates = True

    def decoder(self, files: LabelFiles, position: int) -> LabelDecoder:
        if len(files.pairs[0].labels) == 2:
            return super().decoder(files, position)
        return LabelDecoder({}, class_values(range(1, len(_FROM))))

    def decode(self, *labels: np.ndarray) -> Maps:
        if len(labels) == 1:
            tables = (np.array([*ids, *[UNKNOWN] * (256 - len(ids))], np.uint8) for ids in (_FROM, _TO))
            labels = tuple(cv2.LUT(labels[0], table) for table in tables)
        return super().decode(*labels)
