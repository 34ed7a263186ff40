"""A user's own land-cover maps, with a class everywhere. Change is where the two differ."""

from contextlib import suppress

import numpy as np

from scd.data.layouts.base import DecodedLayout, LabelFiles, Maps, examples
from scd.data.layouts.label_decoder import LabelDecoder, class_values, distinct_values
from scd.data.layouts.second import SecondLayout
from scd.errors import UserError
from scd.legend import BLACK, UNKNOWN
from scd.outputs.run_folder import as_text
from scd.raster.files import Raster
from scd.registry import register_layout


@register_layout("land_cover")
class LandCoverLayout(DecodedLayout):
    """0 is not labelled, and the classes count from 1."""

    labels = SecondLayout.labels
    is_often_one_scene = True

    def decoder(self, files: LabelFiles, position: int) -> LabelDecoder:
        legend = files.legend
        colours = dict.fromkeys((BLACK, legend.colours[0]), UNKNOWN)
        colours |= {colour: id_ for colour, id_ in legend.ids_by_colour.items() if id_}
        plain = LabelDecoder(colours, class_values(range(1, legend.num_classes + 1), UNKNOWN))
        return plain.with_codes(files.config.codes, legend)

    def fit(self, files: LabelFiles) -> None:
        super().fit(files)
        if self.legend is None and not files.config.codes:
            self._check_counts_from_1(files)

    def decode(self, *labels: np.ndarray) -> Maps:
        label1, label2 = labels
        return label1, label2, (label1 != label2).view(np.uint8) | either_unknown(label1, label2)

    def _check_counts_from_1(self, files: LabelFiles) -> None:
        """Maps that count from 0, as Dynamic World's do, show 0 and never the last class."""
        last, decoder = files.legend.num_classes, self.decoders[files.pairs[0].folder][0]

        def values(raster: Raster) -> set[int]:
            band = (
                raster.pixels[..., 0]
                if raster.masked is None
                else np.where(raster.masked, UNKNOWN, raster.pixels[..., 0])
            )
            return distinct_values(band) - {raster.file.nodata[0]} if decoder.reads_values(raster) else set()

        if not any(0 in values(raster) for date in (0, 1) for raster in examples(files.pairs, files.reader(date))):
            return
        for pair in files.pairs:
            with suppress(UserError):
                if any(values(files.read(pair, date)) - {*range(last), UNKNOWN} for date in (0, 1)):
                    return
        raise UserError(
            f"{files.pairs[0].labels[0]}: the land cover holds 0 and never {last}, so its classes may count from 0. "
            f"If 0 is {files.legend.names[1]}, set data.codes={as_text(list(range(last)))}. "
            f"If it is unlabelled, set data.codes={as_text(list(range(1, last + 1)))}."
        )


def either_unknown(label1: np.ndarray, label2: np.ndarray) -> np.ndarray:
    """255 where either is, else 0."""
    return (np.maximum(label1, label2) == UNKNOWN) * np.uint8(UNKNOWN)
