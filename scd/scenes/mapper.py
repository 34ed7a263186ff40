"""A plan's pairs through a network or IR-MAD, and out as rasters and polygons."""

from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path

from scd.config import PredictConfig
from scd.errors import UserError
from scd.inference.workers import in_parallel
from scd.raster.grid import Grid
from scd.raster.pixel_area import PixelAreas
from scd.raster.writing import MAPS, writing_maps
from scd.scenes.findings import Findings
from scd.scenes.inputs import PairFiles
from scd.scenes.mapping_unit import without_small_regions
from scd.scenes.methods import Method, ReadTile, TilePrediction
from scd.scenes.overview import CloseUp, Overview, uncertain_regions
from scd.scenes.plan import Plan, PlannedPair
from scd.scenes.polygons import PolygonWriter
from scd.scenes.regions import RegionFinder
from scd.scenes.streaming import in_batches, strips
from scd.scenes.tiling import Tiling
from scd.scenes.zones import ZoneAreas, Zones
from scd.terminal import say, track


class Mapper:
    """Writes into `folder`, and keeps its `findings` for the report."""

    def __init__(self, config: PredictConfig, method: Method, plan: Plan, zones: Zones | None, folder: Path) -> None:
        self.config, self.method, self.plan, self.folder = config, method, plan, folder
        self.tiling, self.legend = Tiling(config.tile, config.overlap), method.decoding.legend
        self.findings = Findings(self.legend, "hectares" if plan.crs else "pixels", ZoneAreas(zones) if zones else None)
        self.polygons = PolygonWriter(folder, plan.crs, self.legend, self.findings.unit, config.geojson)

    def run(self) -> None:
        """The tiles of all pairs form one stream, so that small pairs keep every core busy too."""
        counts = [sum(1 for _ in self.tiling.tiles(pair.grid.height, pair.grid.width)) for pair in self.plan.pairs]
        say(f"Predicting {self.plan} on {self.method.context['runtime']}")
        method = self.method
        with (
            closing(self._tiles()) as tiles,
            closing(
                in_parallel(method, in_batches(tiles, method.batch_pixels), method.runtime, method.ahead)
            ) as batches,
            closing(track(chain.from_iterable(batches), "Predicting", sum(counts))) as seen,
        ):
            for pair, count in zip(self.plan.pairs, counts, strict=True):
                self._map_pair(pair, islice(seen, count))
        if not self.findings.summary()["mapped"]:
            raise UserError(
                "Every pixel is no-data, fill or masked, so there is no map. Check nodata, mask, mask_kind and aoi."
            )
        self.polygons.flush()

    def close_ups(self) -> Iterator[CloseUp]:
        for doubt in self.findings.doubts:
            with self.plan.open(next(pair for pair in self.plan.pairs if pair.files is doubt.files)) as scene:
                yield CloseUp(doubt, scene.read(doubt.window))

    def _tiles(self) -> Generator[ReadTile]:
        for pair in self.plan.pairs:
            with self.plan.open(pair) as scene:
                for tile in self.tiling.tiles(pair.grid.height, pair.grid.width):
                    yield ReadTile(pair, tile, scene.read(tile.window))

    def _map_pair(self, pair: PlannedPair, seen: Iterable[TilePrediction]) -> None:
        files, grid = pair.files, pair.grid
        overview, pixel_areas = Overview(files.name, grid, is_alone=len(self.plan.pairs) == 1), PixelAreas(grid)
        finder = RegionFinder(pixel_areas, grid.height, grid.width)
        mapped = strips(map(overview.add_images, seen), grid, self.method, self.config.uncertainty)
        if self.config.min_area:
            mapped = without_small_regions(mapped, pixel_areas, grid.height, self.config.min_area)
        if self.findings.zones:
            mapped = self.findings.zones.counting(mapped, grid)
        with writing_maps(self._map_paths(files, grid), grid, self.legend) as writer:
            for strip in mapped:
                writer.write(strip)
                overview.add_maps(strip)
                for regions in finder.add(strip):
                    self.findings.add_uncertain_regions(
                        uncertain_regions(regions, self.polygons.count + 1, files, grid)
                    )
                    overview.add_regions(regions, self.polygons.count + 1)
                    self.polygons.add(regions, grid, files.name)
        self.findings.add_pair(overview, finder.areas, finder.uncertainty, pair.shift)

    def _map_paths(self, files: PairFiles, grid: Grid) -> list[Path]:
        is_picture = files.path.suffix.lower() in (".png", ".jpg", ".jpeg", ".bmp") and grid.transform.is_identity
        suffix = ".png" if is_picture else ".tif"
        return [
            self.folder / name / f"{files.name}{suffix}" if files.name else self.folder / f"{name}{suffix}"
            for name in MAPS
        ]
