"""HRSCD: land cover at both dates, and a change raster of its own."""

import numpy as np

from scd.data.layouts.base import LabelFiles, Maps
from scd.data.layouts.binary import MaskDecoder
from scd.data.layouts.label_decoder import LabelDecoder
from scd.data.layouts.land_cover import LandCoverLayout, either_unknown
from scd.legend import WHITE, Legend
from scd.registry import register_layout


@register_layout("hrscd")
class HRSCDLayout(LandCoverLayout):
    """It publishes no colours; these are ours."""

    legend = Legend.of(
        {
            "unchanged": WHITE,
            "artificial": (200, 30, 30),
            "agricultural": (240, 210, 90),
            "forest": (20, 120, 40),
            "wetland": (110, 190, 190),
            "water": (30, 80, 220),
        }
    )
    images = (("images/2006", "images/2012"),)
    labels = (("labels/2006", "labels/2012", "labels/change"),)
    varying = r"(?<!\d)20(05|06|12)(?!\d)"
    is_often_one_scene = False

    def decoder(self, files: LabelFiles, position: int) -> LabelDecoder:
        return MaskDecoder.plain() if position == 2 else super().decoder(files, position)

    def decode(self, *labels: np.ndarray) -> Maps:
        label1, label2, change = labels
        # The change raster is 0 also outside the mapped area.
        return label1, label2, change | (either_unknown(label1, label2) * (change == 0))
