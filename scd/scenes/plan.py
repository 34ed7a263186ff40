"""All that `predict` must know of its inputs before it starts. Every mistake in them shows here."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import rasterio

from scd.checkpoint import CheckpointMetadata
from scd.config import PredictConfig, as_list
from scd.data.pairs import evenly_spaced
from scd.errors import DataFaults, UserError
from scd.raster.files import Grid
from scd.raster.grids import LONGITUDE_LATITUDE
from scd.scenes.checks import ValueMatch, check_for_fill, check_pixel_size, check_values, sample_values
from scd.scenes.inputs import PairFiles, area_of_interest, find_inputs, masked_areas
from scd.scenes.scene import OutsideArea, SceneOptions, open_scene, probes
from scd.terminal import say, track

_SAMPLED_PAIRS = 24
_LEAST_CACHE = 64 * 2**20


@dataclass(frozen=True)
class Plan:
    """`row_bytes` is the most that one row of all a pair's files takes."""

    pairs: list[tuple[PairFiles, Grid]]
    options: SceneOptions
    value_match: ValueMatch | None
    row_bytes: int

    @property
    def crs(self) -> Any:
        """Of the polygons: the pairs' own, if they share one."""
        first = self.pairs[0][1]
        if not first.is_on_ground:
            return None
        return first.crs if all(grid.crs == first.crs for _, grid in self.pairs) else LONGITUDE_LATITUDE

    def block_cache(self, tile: int) -> AbstractContextManager[Any]:
        """Room for the blocks under a row of tiles, or a file in strips would be decoded again for each tile."""
        return rasterio.Env(GDAL_CACHEMAX=_LEAST_CACHE + 2 * tile * self.row_bytes)

    def __str__(self) -> str:
        grid = self.pairs[0][1]
        return f"{len(self.pairs)} pairs" if len(self.pairs) > 1 else f"{grid.width} x {grid.height} px"


def make_plan(config: PredictConfig, description: CheckpointMetadata) -> Plan:
    inputs, reading = find_inputs(config), description.reading
    options = SceneOptions(
        description.normalisation.bands,
        config.bands,
        reading.bands,
        reading.nodata if config.nodata is None else config.nodata,
        config.pixel_size,
        area_of_interest(config),
        masked_areas(config),
    )
    sampled = {files.name for files in evenly_spaced(inputs, _SAMPLED_PAIRS)}
    pairs, samples, faults, row_bytes = [], [], [], 0
    for files in track(inputs, "Checking", len(inputs)):
        try:
            with open_scene(files, options) as scene:
                if config.strict:
                    check_pixel_size(scene, description.pixel_size, is_chosen=bool(config.pixel_size))
                if files.name in sampled:
                    patches = [scene.read(window) for window in probes(scene.grid)]
                    samples.append(sample_values(patches))
                    if config.strict and options.nodata is None:
                        check_for_fill(patches, files)
                pairs.append((files, scene.grid))
                row_bytes = max(row_bytes, scene.row_bytes)
        except OutsideArea as error:
            outside = str(error)
        except UserError as error:
            faults.append(str(error))
    if faults or not pairs:
        raise DataFaults(faults or outside)
    if len(pairs) < len(inputs):
        say(f"Left out {len(inputs) - len(pairs)} pairs that lie outside the area of interest.")
    loose = [files.dates[0][0] for files, grid in pairs if not grid.is_on_ground]
    if 0 < len(loose) < len(pairs):
        raise UserError(f"{loose[0]} has no projection, but other pairs have. Predict the two kinds apart.")
    if loose and config.geojson:
        raise UserError(f"geojson=true: {loose[0]} has no projection, and GeoJSON is in degrees.")
    values = [np.concatenate(date) for date in zip(*samples, strict=True)] or [np.empty(0)] * 2
    if config.strict and not config.match_values:
        check_values(values, description, [f"{key}: {as_list(getattr(config, key))[0]}" for key in ("before", "after")])
    return Plan(pairs, options, ValueMatch.fit(values, description) if config.match_values else None, row_bytes)
