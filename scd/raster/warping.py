"""Reading a file on a grid that need not be its own."""

from collections.abc import Callable

import numpy as np
from rasterio.enums import Resampling
from rasterio.warp import reproject

from scd.errors import UserError
from scd.raster.files import Raster, RasterFile
from scd.raster.geometry import outline_in, whole_pixels
from scd.raster.grid import Grid, Window
from scd.raster.opening import reading_settings

# A tile would otherwise need more of a much finer file than fits in memory.
_MAX_PIXELS = 6144**2

# (H, W, bands) pixels, and (H, W) uint8 with 255 where they are missing, or None if none is.
Masked = tuple[np.ndarray, np.ndarray | None]


def read_on(grid: Grid, file: RasterFile, read: Callable[[Window], Masked], method: str) -> Masked:
    """`read` gives windows of the file's own grid. `method` is bilinear, nearest or max. No-data stays in place."""
    if window := file.grid.window_of(grid):
        return _read_aligned(window, file, read)
    window = _covering(file, grid) or Window(0, 0, 1, 1)
    pixels, nodata = read(window)
    source = pixels.transpose(2, 0, 1).astype(np.result_type(pixels, np.float32), "C")
    if nodata is not None:
        source[:, nodata > 0] = np.nan
    warped = np.full((len(source), grid.height, grid.width), np.nan, source.dtype)
    with reading_settings():
        reproject(
            source,
            warped,
            src_transform=file.grid.part(window).transform,
            src_crs=file.grid.crs,
            src_nodata=np.nan,
            dst_transform=grid.transform,
            dst_crs=grid.crs,
            dst_nodata=np.nan,
            resampling=Resampling[method],
        )
    missing = np.isnan(warped[0])
    warped[:, missing] = 0
    values = warped if pixels.dtype.kind == "f" else warped.round()
    return values.transpose(1, 2, 0).astype(pixels.dtype, "C"), missing * np.uint8(255)


def raster_on(grid: Grid, file: RasterFile) -> Raster:
    """Stored values, such as labels, which are never blended."""

    def read(window: Window) -> Masked:
        raster = file.read(window)
        return raster.pixels, None if raster.masked is None else raster.masked * np.uint8(255)

    pixels, missing = read_on(grid, file, read, "nearest")
    return Raster(file, pixels, None if missing is None else missing > 0)


def _read_aligned(window: Window, file: RasterFile, read: Callable[[Window], Masked]) -> Masked:
    if (inside := window.overlap(file.grid.whole)) == window:
        return read(window)
    part, missing = read(inside or Window(0, 0, 1, 1))
    pixels, nodata = np.zeros((*window[2:], part.shape[2]), part.dtype), np.full(window[2:], 255, np.uint8)
    if inside:
        place = inside.moved(-window.row, -window.column).slices
        pixels[place], nodata[place] = part, 0 if missing is None else missing
    return pixels, nodata


def _covering(file: RasterFile, grid: Grid) -> Window | None:
    outline = outline_in(file.grid, grid)
    # Room for the bilinear kernel, which grows as the file is finer.
    reach = 2 + np.sqrt(outline.area / (grid.height * grid.width))
    window = whole_pixels(outline.buffer(reach), file.grid)
    if window and window.height * window.width > _MAX_PIXELS:
        raise UserError(f"{file.path}: its pixels are over ten times finer than the map's. Run `gdalwarp -tr`.")
    return window
