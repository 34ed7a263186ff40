"""Several scenes of one date as one, so that ground which two of them show counts once."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import shapely

from scd.errors import UserError
from scd.raster.alignment import finest_grid
from scd.raster.files import RasterFile
from scd.raster.geometry import outline_in
from scd.raster.grid import Grid, Window
from scd.raster.images import BandStack, Image, ImageOptions
from scd.raster.nodata import is_black, union

_OPEN_SCENES = 64


class Mosaic:
    """On the first scene's pixels. Each pixel comes from the first scene that has data there."""

    def __init__(self, scenes: Sequence[Sequence[Path]], options: ImageOptions, date: int) -> None:
        self._scenes, self._options, self._date = scenes, options, date
        self._open: dict[int, BandStack] = {}
        first = self._stack(0)
        self.path, self.count, self.colours, self.is_scaled = first.path, first.count, first.colours, first.is_scaled
        self.files: list[RasterFile] = []
        lattice, outlines = finest_grid(first.grids), []
        for index in range(len(scenes)):
            stack = self._stack(index)
            if (len(stack.colours), stack.is_scaled) != (len(first.colours), first.is_scaled) or (
                not first.is_scaled and stack.files[0].dtype != first.files[0].dtype
            ):
                raise UserError(f"{stack.path}: its bands, type or scale are not those of {first.path}, of its date.")
            self.files.append(stack.files[0])
            outlines.append(outline_in(lattice, finest_grid(stack.grids), clip=False))
        left, top, right, bottom = shapely.total_bounds(outlines)
        row, column = math.floor(top + 0.1), math.floor(left + 0.1)
        self.grids = [lattice.part(Window(row, column, math.ceil(bottom - 0.1) - row, math.ceil(right - 0.1) - column))]
        self._lattice, self._outlines = lattice, shapely.STRtree(outlines)

    def read(self, grid: Grid) -> Image:
        touched = sorted(self._outlines.query(outline_in(self._lattice, grid, clip=False), "intersects").tolist()) or [
            0
        ]
        pixels, missing = None, np.ones((grid.height, grid.width), bool)
        nodata = np.full(missing.shape, 255, np.uint8)
        for index in touched:
            image = self._stack(index).read(grid)
            lacking = union([image.nodata, image.fill])
            found = missing if lacking is None else missing & (lacking == 0)
            pixels = image.pixels.copy() if pixels is None else np.where(found[..., None], image.pixels, pixels)
            nodata[found] = 0
            # Black may be a collar that another scene has ground for.
            if not (missing := (nodata > 0) | (is_black(pixels) > 0)).any():
                break
        assert pixels is not None
        return Image(pixels, nodata, None, [])

    def close(self) -> None:
        while self._open:
            self._close_oldest()

    def _stack(self, index: int) -> BandStack:
        if index not in self._open:
            if len(self._open) >= _OPEN_SCENES:
                self._close_oldest()
            files = [RasterFile(path, self._options.allow_network) for path in self._scenes[index]]
            self._open[index] = BandStack(files, self._options, self._date)
        return self._open[index]

    def _close_oldest(self) -> None:
        for file in self._open.pop(next(iter(self._open))).files:
            file.close()
