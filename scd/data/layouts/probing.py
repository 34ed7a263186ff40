"""Settling, from a few of a dataset's files, how all of them are to be read."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np

from scd.config import DataConfig, Order
from scd.data.layouts.class_order import CODES, order_from_shares
from scd.data.layouts.encodings import LANDSAT_FROM, Encoding
from scd.data.layouts.label_decoder import LabelDecoder
from scd.data.pairs import Pair, by_folder, evenly_spaced
from scd.data.reader import PairReader
from scd.errors import UserError
from scd.legend import BLACK, SECOND, UNKNOWN, WHITE, Colour, Legend
from scd.raster.files import Raster, read_raster
from scd.raster.images import ImageDecoder, alpha_holds_data

_EXAMPLES = 16
_EXAMPLES_FOR_SHARES = 128


def fit_reader(
    pairs: Sequence[Pair], config: DataConfig, legend: Legend, orders: Mapping[str, Order], notes: list[str]
) -> tuple[PairReader, Order | None]:
    """The reader, and the class order if the labels are SECOND's indices."""
    encoding = _encoding(config.layout, label_files=len(pairs[0].files) - 2)
    if any(len(pair.files) != len(pairs[0].files) for pair in pairs):
        raise UserError(f"{config.root}: its split folders hold labels of different forms.")
    if config.codes and not len(config.codes) == len(set(config.codes)) == legend.num_classes:
        raise UserError(f"data.codes: give {legend.num_classes} different values, one for each class in order.")
    labels = {
        folder: tuple(_fit_labels(members, file, encoding, config, legend) for file in range(2, len(pairs[0].files)))
        for folder, members in by_folder(pairs).items()
    }
    order = None
    if legend == SECOND and encoding == "changed_classes" and not config.codes:
        order = _choose_order(pairs, labels, config.order, orders, notes)
        values = class_values(CODES[order or "A"])
        labels = {folder: tuple(replace(one, values=values) for one in both) for folder, both in labels.items()}
    elif config.order:
        raise UserError("data.order applies only to SECOND's classes. For others, see data.codes.")
    alpha_is_data = alpha_holds_data(raster for date in (0, 1) for raster in examples(pairs, date, _EXAMPLES // 2))
    images = ImageDecoder(config.bands, config.nodata, alpha_is_data)
    return PairReader(images, labels, encoding, nodata_needs_both_dates=config.layout == "landsat_scd"), order


def class_values(codes: Sequence[int], zero: int = 0) -> dict[int, int]:
    """Stored value -> id, where `codes` are the values of the classes 1..K."""
    return {0: zero, UNKNOWN: UNKNOWN} | {code: index for index, code in enumerate(codes, 1)}


def mask_decoder(colours: Mapping[Colour, int], codes: Sequence[int] | None = None) -> LabelDecoder:
    """For change masks. `colours` serve beside black and white, and `codes` in place of 1 and 255."""
    return LabelDecoder({BLACK: 0, WHITE: 1, **colours}, class_values(codes) if codes else {0: 0, 1: 1, 255: 1})


def examples(pairs: Sequence[Pair], file: int, count: int = _EXAMPLES) -> Iterator[Raster]:
    """Evenly spaced files. Faulty ones are passed over here, and reported with all others later."""
    for pair in evenly_spaced(pairs, count):
        with suppress(UserError):
            yield read_raster(Path(pair.files[file]), pair.window)


def fit_decoder(decoder: LabelDecoder, pairs: Sequence[Pair], file: int) -> LabelDecoder:
    """Most tiles of some datasets are blank, so look on until enough show something."""

    def informative_first() -> Iterator[Raster]:
        seen = 0
        for raster in examples(pairs, file, 8 * _EXAMPLES):
            yield raster
            seen += bool((raster.pixels[1:] != raster.pixels[:-1]).any())
            if seen == _EXAMPLES:
                return

    return decoder.fitted_to(informative_first())


def stored_values(pairs: Sequence[Pair], file: int, decoder: LabelDecoder) -> Iterator[np.ndarray]:
    """Those example maps that go by value, through a decoder of order A."""
    if decoder.reads_any_values:
        for raster in examples(pairs, file, _EXAMPLES_FOR_SHARES):
            with suppress(UserError):
                if decoder.reads_values(raster):
                    yield decoder(raster)


def _encoding(layout: str | None, label_files: int) -> Encoding:
    if layout == "hi_ucd":
        return "hi_ucd"
    if layout in ("hrscd", "land_cover"):
        return "land_cover"
    if layout == "binary":
        return "mask"
    return "from_to_codes" if label_files == 1 else "changed_classes"


def _fit_labels(
    pairs: Sequence[Pair], file: int, encoding: Encoding, config: DataConfig, legend: Legend
) -> LabelDecoder:
    codes = config.codes or range(1, legend.num_classes + 1)
    if encoding == "from_to_codes":
        return LabelDecoder({}, class_values(range(1, len(LANDSAT_FROM))))
    if encoding == "mask":
        return fit_decoder(mask_decoder(legend.ids_by_colour, config.codes), pairs, file)
    if file == 4:  # HRSCD's change raster.
        return fit_decoder(mask_decoder({}), pairs, file)
    colours = legend.ids_by_colour
    if encoding == "changed_classes":
        decoder = LabelDecoder(colours, class_values(codes))
    else:
        unlabelled = dict.fromkeys((BLACK, legend.colours[0]), UNKNOWN)
        decoder = LabelDecoder(
            unlabelled | {colour: id_ for colour, id_ in colours.items() if id_}, class_values(codes, UNKNOWN)
        )
    return decoder if config.codes or encoding == "hi_ucd" else fit_decoder(decoder, pairs, file)


def _choose_order(
    pairs: Sequence[Pair],
    labels: dict[str, tuple[LabelDecoder, ...]],
    asked: Order | None,
    orders: Mapping[str, Order],
    notes: list[str],
) -> Order | None:
    by_value = {folder for folder, both in labels.items() if any(one.reads_any_values for one in both)}
    if not by_value:
        return asked
    order: Order
    if asked:
        order, reason = asked, "as set"
    elif Path(pairs[0].files[2]).parent.name.casefold() == "gt_t1":
        order, reason = "B", "from the folder names"
    else:
        sample = evenly_spaced([pair for pair in pairs if pair.folder in by_value], _EXAMPLES_FOR_SHARES)
        found = order_from_shares(
            values
            for folder in by_value
            for date, decoder in enumerate(labels[folder])
            for values in stored_values([pair for pair in sample if pair.folder == folder], 2 + date, decoder)
        )
        order, reason = (found, "from the class shares") if found else ("A", "the default")
        if not found and all(pair.name in orders for pair in pairs):
            order, reason = orders[pairs[0].name], "as in training"
    notes.append(describe_order("Index labels", order, reason, "data.order"))
    return order


def describe_order(subject: str, order: Order, reason: str, key: str) -> str:
    classes = ", ".join(f"{code} {name}" for code, name in sorted(zip(CODES[order], SECOND.names[1:], strict=True)))
    other = "B" if order == "A" else "A"
    return f"{subject} are read in order {order} ({reason}): {classes}. Override with {key}={other}"
