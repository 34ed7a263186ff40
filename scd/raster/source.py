"""One raster file, read on a grid that need not be its own."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import rasterio
from rasterio.crs import CRS
from rasterio.enums import MaskFlags, Resampling
from rasterio.warp import reproject

from scd.errors import UserError
from scd.raster.files import EXTENSIONS, Grid, Raster, Window, faults_of, grid_of, open_raster, read_window
from scd.raster.grids import offset_in, outline_in, whole_pixels
from scd.raster.images import Image, ImageDecoder

# A tile would otherwise need more of a much finer file than fits in memory.
_MAX_PIXELS = 6144**2


@contextmanager
def open_source(path: Path) -> Iterator["Source"]:
    with faults_of(path, sidecars=True):
        file = open_raster(path) if path.suffix.lower() in EXTENSIONS else rasterio.open(path)
    with file:
        if not file.count:
            raise UserError(f"{path}: it holds several rasters. Pick one with `gdal_translate -of VRT`.")
        if not file.crs and (file.gcps[0] or file.rpcs):
            raise UserError(f"{path}: it is placed by control points, and not yet on a grid. Run `gdalwarp` on it.")
        yield Source(path, file)


class Source:
    def __init__(self, path: Path, file: Any) -> None:
        self.path, self.file, self.grid = path, file, grid_of(file)
        # GDAL reads a picture's world file, but not the projection that a GIS saves beside it.
        if not file.crs and (projection := path.with_suffix(".prj")).is_file():
            try:
                self.grid = replace(self.grid, crs=CRS.from_wkt(projection.read_text("utf-8-sig")))
            except ValueError as error:
                raise UserError(f"{projection}: not a projection in WKT ({error}).") from error
        if self.grid.is_on_ground and self.grid.crs.is_geographic and max(map(abs, file.bounds[1::2])) > 91:
            raise UserError(f"{path}: it claims to be in degrees, but its coordinates are not. Correct its projection.")
        self.has_mask = file.mask_flag_enums[0] == [MaskFlags.per_dataset]

    def raster(self, window: Window) -> Raster:
        """A window of its own grid."""
        with faults_of(self.path, sidecars=True):
            return read_window(self.path, self.file, window)

    def image(self, grid: Grid, decoder: ImageDecoder) -> Image:
        """The chosen bands. Where it must be warped, they are bilinear, and no-data spoils no neighbour."""
        if window := offset_in(self.grid, grid):
            return self._decoded(window, decoder)
        window = self._covering(grid) or Window(0, 0, 1, 1)
        image = self._decoded(window, decoder)
        pixels = image.pixels.astype(np.float32)
        if image.nodata is not None:
            pixels[image.nodata > 0] = np.nan
        warped = self._warp(pixels, window, grid, Resampling.bilinear, np.nan)
        return Image(warped, np.isnan(warped[..., 0]) * np.uint8(255))

    def flags(self, grid: Grid) -> np.ndarray:
        """(H, W) bool: where any of the file's pixels has data other than 0 in its first band."""
        if window := offset_in(self.grid, grid):
            return self._flags(window)
        window = self._covering(grid) or Window(0, 0, 1, 1)
        flags = self._flags(window)[..., None].view(np.uint8)
        return self._warp(flags, window, grid, Resampling.max, 0)[..., 0] != 0

    def _flags(self, window: Window) -> np.ndarray:
        values = self.raster(window).pixels[..., 0]
        return (np.nan_to_num(values) != 0) & (values != self.file.nodata)

    def _decoded(self, window: Window, decoder: ImageDecoder) -> Image:
        image = decoder(self.raster(window))
        nodata = image.nodata
        if self.has_mask:
            with faults_of(self.path, sidecars=True):
                masked = (self.file.read_masks(1, window=window.ranges) == 0) * np.uint8(255)
            nodata = masked if nodata is None else masked | nodata
        return Image(decoder.select(image.pixels), nodata)

    def _covering(self, grid: Grid) -> Window | None:
        outline = outline_in(self.grid, grid)
        # Room for the bilinear kernel, which grows as the file is finer.
        reach = 2 + np.sqrt(outline.area / (grid.height * grid.width))
        window = whole_pixels(outline.buffer(reach), self.grid)
        if window and window.height * window.width > _MAX_PIXELS:
            raise UserError(f"{self.path}: its pixels are over ten times finer than the map's. Run `gdalwarp -tr`.")
        return window

    def _warp(self, pixels: np.ndarray, window: Window, grid: Grid, method: Resampling, empty: float) -> np.ndarray:
        warped = np.full((pixels.shape[2], grid.height, grid.width), empty, pixels.dtype)
        reproject(
            np.ascontiguousarray(pixels.transpose(2, 0, 1)),
            warped,
            src_transform=self.grid.part(window).transform,
            src_crs=self.grid.crs,
            src_nodata=empty,
            dst_transform=grid.transform,
            dst_crs=grid.crs,
            dst_nodata=empty,
            resampling=method,
        )
        return np.ascontiguousarray(warped.transpose(1, 2, 0))
