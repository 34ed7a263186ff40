"""A folder of anyone's predicted maps."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from scd.config import Order
from scd.data.dataset import DatasetFiles
from scd.data.layouts.class_order import CODES, order_from_shares
from scd.data.layouts.label_decoder import LabelDecoder
from scd.data.layouts.probing import class_values, describe_order, fit_decoder, mask_decoder, stored_values
from scd.data.pairs import Pair, find_folder, first_present, list_rasters, unique_names
from scd.errors import DataFaults, UserError, join_truncated
from scd.legend import BLACK, SECOND
from scd.raster.files import read_raster
from scd.terminal import say

_FOLDERS = (("label1", "label2"), ("im1", "im2"), ("label1_rgb", "label2_rgb"), ("im1_rgb", "im2_rgb"))


class PredictionFolder:
    """Two maps a pair, of colours or indices, or one mask for a binary dataset. Black also means unchanged."""

    def __init__(self, root: Path, dataset: DatasetFiles, pairs: Sequence[Pair], order: Order | None) -> None:
        is_binary = dataset.legend.num_classes == 1
        self.maps = _match(_map_folders(root, is_binary), pairs)
        found = list(self.maps.values())
        if is_binary:
            decoder = mask_decoder(dataset.legend.ids_by_colour)
        else:
            colours = dataset.legend.ids_by_colour
            colours = colours if BLACK in dataset.legend.colours else colours | {BLACK: 0}
            decoder = LabelDecoder(colours, class_values(range(1, dataset.legend.num_classes + 1)))
        self.decoders = [fit_decoder(decoder, found, date) for date in (0, 1)]
        if dataset.legend == SECOND and any(one.reads_any_values for one in self.decoders):
            values = class_values(CODES[self._choose_order(order, dataset.order)])
            self.decoders = [replace(one, values=values) for one in self.decoders]

    def read(self, pair: Pair, shape: tuple[int, ...]) -> list[np.ndarray]:
        """Both dates' ids. `shape` is the truth's."""
        maps, faults = [], []
        for path, decoder in zip(self.maps[pair].paths, self.decoders, strict=True):
            try:
                maps.append(ids := decoder(read_raster(path, self.maps[pair].window)))
                if ids.shape != shape:
                    sizes = f"{ids.shape[1]} x {ids.shape[0]} px, but the truth's is {shape[1]} x {shape[0]}"
                    raise UserError(f"{path}: its size is {sizes}.")
            except UserError as error:
                faults.append(str(error))
        if faults:
            raise DataFaults(faults)
        return maps

    def _choose_order(self, asked: Order | None, of_labels: Order | None) -> Order:
        found = list(self.maps.values())
        maps = (values for date, one in enumerate(self.decoders) for values in stored_values(found, date, one))
        order: Order
        if asked:
            order, reason = asked, "as set"
        elif by_shares := order_from_shares(maps):
            order, reason = by_shares, "from their class shares"
        else:
            order, reason = (of_labels, "like the labels") if of_labels else ("A", "the default")
        say(describe_order("Index predictions", order, reason, "prediction_order"))
        return order


def _map_folders(root: Path, is_binary: bool) -> list[Path]:
    if not root.is_dir():
        raise UserError(f"predictions: {root} is not a folder.")
    if folders := first_present(root, _FOLDERS):
        return folders
    if is_binary:
        return [find_folder(root, "change") or root] * 2
    raise UserError(f"predictions: {root} must hold the folders im1 and im2, or label1 and label2.")


def _match(folders: list[Path], pairs: Sequence[Pair]) -> dict[Pair, Pair]:
    """Each pair's two maps: files named after it, or the same window of files named after its scene."""
    faults: list[str] = []
    listings = [list_rasters(folder, faults) for folder in folders]
    maps = {}
    missing: dict[Path, list[str]] = {folder: [] for folder in folders}
    for pair, name in zip(pairs, unique_names(pairs), strict=True):
        is_cut = pair.window is not None and name.casefold() not in listings[0]
        key = (pair.scene if is_cut else name).casefold()
        for folder, listing in zip(folders, listings, strict=True):
            if key not in listing:
                missing[folder].append(name)
        files = tuple(listing.get(key, "") for listing in listings)
        maps[pair] = replace(pair, files=files, window=pair.window if is_cut else None)
    faults += [
        f"{folder}: predictions are missing for {join_truncated(dict.fromkeys(names), 10)}. "
        "Add them, or choose another split=."
        for folder, names in missing.items()
        if names
    ]
    if faults:
        raise DataFaults(faults)
    return maps
