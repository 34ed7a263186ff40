"""From two images, scenes or folders to maps, polygons, areas and a page."""

from collections.abc import Iterable, Iterator
from contextlib import closing
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from scd.config import PredictConfig
from scd.errors import UserError
from scd.inference.predictor import Predictor
from scd.inference.workers import in_parallel
from scd.outputs.writing import staged_folder
from scd.raster.files import Grid
from scd.raster.pixel_area import PixelAreas
from scd.reporting.changes import CHANGE_FILES, report_changes, say_where
from scd.scenes.findings import Findings
from scd.scenes.inputs import PairFiles
from scd.scenes.maps import MAPS, writing_maps
from scd.scenes.overview import CloseUp, Overview, uncertain_regions
from scd.scenes.plan import Plan, make_plan
from scd.scenes.polygons import GEOJSON, POLYGONS, PolygonWriter
from scd.scenes.regions import RegionFinder
from scd.scenes.scene import Patch, open_scene
from scd.scenes.streaming import TilePrediction, predict_tile, strips
from scd.scenes.tiling import Tile, Tiling
from scd.terminal import say, track

_OUTPUTS = [
    *(f"{name}{suffix}" for name in MAPS for suffix in ("", ".png", ".tif", ".tif.aux.xml")),
    POLYGONS,
    GEOJSON,
    *CHANGE_FILES,
]


def predict(config: PredictConfig) -> dict[str, Any]:
    """Returns what `summary.json` holds."""
    if config.checkpoint is None:
        raise UserError("Give checkpoint=FILE, such as a run's best.pt.")
    with staged_folder(config.out, Path("predictions"), config.plain(), _OUTPUTS) as (folder, stage):
        predictor = Predictor.load(config.checkpoint, config.device, config.precision, config.flips, config.threshold)
        plan = make_plan(config, predictor.description)
        with plan.block_cache(config.tile):
            mapper = _Mapper(config, predictor, plan, stage)
            mapper.run()
            context = {"polygons": mapper.polygons.count, "uncertainty": config.uncertainty, **predictor.context}
            summary = report_changes(stage, mapper.findings, mapper.close_ups(), context, config)
    say_where(folder, summary)
    return summary


class _Mapper:
    def __init__(self, config: PredictConfig, predictor: Predictor, plan: Plan, folder: Path) -> None:
        self.config, self.predictor, self.plan, self.folder = config, predictor, plan, folder
        self.tiling = Tiling(config.tile, config.overlap)
        self.findings = Findings(predictor.legend, "hectares" if plan.crs else "pixels")
        self.polygons = PolygonWriter(folder, plan.crs, predictor.legend, self.findings.unit, config.geojson)

    def run(self) -> None:
        """The tiles of all pairs form one stream, so that small pairs keep every core busy too."""
        counts = [sum(1 for _ in self.tiling.tiles(grid.height, grid.width)) for _, grid in self.plan.pairs]
        say(f"Predicting {self.plan} on {self.predictor.path}")
        work = partial(predict_tile, self.predictor, self.plan.value_match)
        with (
            closing(in_parallel(work, self._patches(), self.predictor.runtime)) as looked,
            closing(track(looked, "Predicting", sum(counts))) as seen,
        ):
            for (files, grid), count in zip(self.plan.pairs, counts, strict=True):
                self._map_pair(files, grid, islice(seen, count))
        self.polygons.flush()

    def close_ups(self) -> Iterator[CloseUp]:
        for doubt in self.findings.doubts:
            with open_scene(doubt.files, self.plan.options) as scene:
                yield CloseUp(doubt, scene.read(doubt.window))

    def _patches(self) -> Iterator[tuple[Tile, Patch]]:
        for files, grid in self.plan.pairs:
            with open_scene(files, self.plan.options) as scene:
                for tile in self.tiling.tiles(grid.height, grid.width):
                    yield tile, scene.read(tile.window)

    def _map_pair(self, files: PairFiles, grid: Grid, seen: Iterable[TilePrediction]) -> None:
        overview = Overview(files.name, grid)
        finder = RegionFinder(PixelAreas(grid), grid.height, grid.width, self.config.min_area)
        with writing_maps(self._map_paths(files, grid), grid, self.predictor.legend) as writer:
            for strip in strips(map(overview.add_images, seen), grid, self.predictor, self.config.uncertainty):
                writer.write(strip)
                overview.add_maps(strip)
                regions = finder.add(strip)
                self.findings.add_uncertain_regions(uncertain_regions(regions, self.polygons.count + 1, files, grid))
                self.polygons.add(regions, grid, files.name)
        self.findings.add_pair(overview, finder.areas, finder.uncertainty)

    def _map_paths(self, files: PairFiles, grid: Grid) -> list[Path]:
        is_picture = (
            files.dates[0][0].suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp") and grid.transform.is_identity
        )
        suffix = ".png" if is_picture else ".tif"
        return [
            self.folder / name / f"{files.name}{suffix}" if files.name else self.folder / f"{name}{suffix}"
            for name in MAPS
        ]
