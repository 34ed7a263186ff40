"""A pair's files to a `Sample`. Each dataset's own encoding ends here."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

import numpy as np

from scd.data.layouts.encodings import Encoding, hi_ucd_layers, to_maps
from scd.data.layouts.label_decoder import LabelDecoder
from scd.data.pairs import Pair
from scd.data.sample import Sample
from scd.errors import DataFaults, UserError
from scd.raster.files import Raster, read_raster
from scd.raster.images import Image, ImageDecoder


class Reader(Protocol):
    def __call__(self, pair: Pair) -> Sample[np.ndarray]: ...

    def with_sources(self, pair: Pair) -> tuple[Sample[np.ndarray], list[Image]]: ...


@dataclass(frozen=True)
class PairReader:
    """`labels` has a decoder for each label file of a pair, by split folder.

    With `change_only`, samples have the one class "changed". The survey still sees all, and so draws the same splits.
    """

    images: ImageDecoder
    labels: Mapping[str, tuple[LabelDecoder, ...]]
    encoding: Encoding
    nodata_needs_both_dates: bool = False
    change_only: bool = field(default=False, repr=False)

    def __call__(self, pair: Pair) -> Sample[np.ndarray]:
        sample = self.with_sources(pair)[0]
        return sample._replace(label1=sample.change, label2=sample.change) if self.change_only else sample

    def with_sources(self, pair: Pair) -> tuple[Sample[np.ndarray], list[Image]]:
        """Also the images before band selection. Raises the faults of all the pair's files at once."""
        rasters: list[Raster] = []
        images: list[Image] = []
        layers: list[np.ndarray] = []
        faults = []
        for index, path in enumerate(pair.paths):
            try:
                rasters.append(raster := read_raster(path, pair.window))
                if index < 2:
                    images.append(self.images(raster))
                else:
                    layers += self._layers(raster, self.labels[pair.folder][index - 2])
            except UserError as error:
                faults.append(str(error))
        selected = [self.images.select(image.pixels) for image in images]
        if len(bands := [image.shape[2] for image in selected]) == 2 and bands[0] != bands[1]:
            fewer = pair.files[bands.index(min(bands))]
            faults.append(f"{fewer}: it has {min(bands)} bands, but its other date has {max(bands)}. See data.bands.")
        if faults := faults + _mismatches(rasters):
            raise DataFaults(faults)
        maps = to_maps(self.encoding, layers)
        nodata = self._nodata(images)
        if nodata is None:
            nodata = np.zeros_like(maps[0])
        else:
            maps = maps[0] | nodata, maps[1] | nodata, maps[2] | nodata
        return Sample(selected[0], selected[1], *maps, nodata), images

    def _layers(self, raster: Raster, decoder: LabelDecoder) -> list[np.ndarray]:
        if self.encoding == "hi_ucd":
            return hi_ucd_layers(raster, dict(decoder.values))
        ids = decoder(raster)
        if decoder.values.get(255) == 1 and _has_1_and_255(raster):
            raise UserError(f"{raster.path}: it holds both 1 and 255. If 255 means unlabelled, set data.codes=[1].")
        return [ids]

    def _nodata(self, images: list[Image]) -> np.ndarray | None:
        first, second = (image.nodata for image in images)
        if first is None or second is None:
            return None if self.nodata_needs_both_dates else second if first is None else first
        return first & second if self.nodata_needs_both_dates else first | second


def _has_1_and_255(raster: Raster) -> bool:
    values = raster.pixels if raster.pixels.shape[2] in (1, 3) else raster.pixels[..., 0]
    return bool((values == 1).any() and (values == 255).any())


def _mismatches(rasters: list[Raster]) -> list[str]:
    """The files off the grid that most of their pair share."""
    if not any(raster.grid.mismatch(rasters[0].grid) for raster in rasters[1:]):
        return []
    usual = min(rasters, key=lambda one: sum(bool(one.grid.mismatch(other.grid)) for other in rasters))
    return [
        f"{raster.path}: {cause} like {Path(*usual.path.parts[-2:])}. A pair's files must share one grid."
        for raster in rasters
        if (cause := raster.grid.mismatch(usual.grid))
    ]
