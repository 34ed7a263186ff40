"""Hi-UCD: one mask whose three channels are indices, not a colour."""

from collections.abc import Sequence

import cv2

from scd.data.layouts.base import LabelFiles, Layout, Maps
from scd.data.layouts.label_decoder import LabelDecoder, class_values
from scd.data.pairs import Pair
from scd.errors import UserError
from scd.legend import UNKNOWN, WHITE, Legend
from scd.raster.files import Raster
from scd.registry import register_layout

_CHANGE = LabelDecoder({}, {0: UNKNOWN, 1: 0, 2: 1})


@register_layout("hi_ucd")
class HiUCDLayout(Layout):
    """The channels are each date's class, then 0 for unlabelled, 1 for unchanged and 2 for changed."""

    legend = Legend.of(
        {
            "unchanged": WHITE,
            "water": (0, 153, 255),
            "grass": (202, 255, 122),
            "building": (230, 0, 0),
            "greenhouse": (230, 0, 255),
            "road": (255, 230, 0),
            "bridge": (255, 181, 197),
            "other": (0, 255, 230),
            "bare land": (175, 122, 255),
            "woodland": (26, 255, 0),
        }
    )
    images = (("image/2018", "image/2019"),)
    labels = (("mask/2018_2019",),)
    has_fixed_classes = True

    def fit(self, files: LabelFiles) -> None:
        plain = LabelDecoder({}, class_values(range(1, files.legend.num_classes + 1), UNKNOWN))
        self.classes = plain.with_codes(files.config.codes, files.legend)

    def read(self, pair: Pair, labels: Sequence[Raster]) -> Maps:
        (raster,) = labels
        pixels = raster.palette_colours() if raster.palette else raster.pixels
        if pixels.shape[2] < 3:
            raise UserError(f"{raster.path}: it has {pixels.shape[2]} band; a Hi-UCD mask has three.")
        decoders = self.classes, self.classes, _CHANGE
        label1, label2, change = (
            one.ids_of_band(raster, band) for one, band in zip(decoders, cv2.split(pixels), strict=False)
        )
        # A pixel that is known to be unchanged counts as such, also without a class.
        label1, label2 = (label * ((label != UNKNOWN) | (change != 0)) for label in (label1, label2))
        return label1, label2, change
