"""Image files to arrays and back. Every failure names its file."""

import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import rasterio
from affine import Affine
from PIL import Image, PngImagePlugin
from rasterio.enums import ColorInterp
from rasterio.errors import NotGeoreferencedWarning, RasterioError

from scd.config import MAX_WINDOW
from scd.errors import UserError, first_line

EXTENSIONS = {".png", ".tif", ".tiff", ".jpg", ".jpeg", ".bmp", ".jp2"}
MAX_BANDS = 512
MAX_SCENE_SIDE = 100_000
# These formats decode from their first row for every window.
MAX_SEQUENTIAL_SIDE = 4096

# Left free to choose, GDAL would also open a virtual raster named .tif, and follow it to any file or URL.
_DRIVERS = ["PNG", "GTiff", "JPEG", "BMP", "JP2OpenJPEG"]
_GDAL_OPTIONS = {
    "GDAL_ERROR_ON_LIBJPEG_WARNING": "TRUE",  # Or a truncated JPEG ends in grey.
}
# Left alone, each open lists the whole folder in search of sidecars. TRUE asks for them by name instead.
_FOR_DATASETS = {"GDAL_DISABLE_READDIR_ON_OPEN": "EMPTY_DIR", "GDAL_CACHEMAX": 256 * 2**20}
_WITH_SIDECARS = {"GDAL_DISABLE_READDIR_ON_OPEN": "TRUE"}
warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module=r"scd\.")


class Window(NamedTuple):
    row: int
    column: int
    height: int
    width: int

    @property
    def ranges(self) -> tuple[tuple[int, int], tuple[int, int]]:
        return (self.row, self.row + self.height), (self.column, self.column + self.width)


@dataclass(frozen=True)
class Grid:
    """A whole file's size and, if it has one, its place on the ground."""

    height: int
    width: int
    crs: Any
    transform: Any

    @property
    def is_on_ground(self) -> bool:
        return bool(self.crs and (self.crs.is_geographic or self.crs.is_projected) and not self.transform.is_identity)

    def part(self, window: Window) -> "Grid":
        return Grid(*window[2:], self.crs, self.transform @ Affine.translation(window.column, window.row))

    def mismatch(self, other: "Grid") -> str | None:
        if (self.height, self.width) != (other.height, other.width):
            return f"its size is {self.width} x {self.height} px, not {other.width} x {other.height}"
        if not (self.crs and other.crs):
            return None
        if self.crs != other.crs:
            return f"its projection is {self.crs.to_string():.40}, not {other.crs.to_string():.40}"
        if self.transform != other.transform:
            corners = np.array([[0, self.width], [0, self.height], [1, 1]])
            there = np.reshape(np.array(other.transform), (3, 3))
            here = np.reshape(np.array(self.transform), (3, 3))
            if (shift := np.abs(np.linalg.pinv(there) @ here @ corners - corners).max()) > 0.5:
                return f"it lies {shift:.1f} px off on the ground, not in place"
        return None


@dataclass(frozen=True)
class Raster:
    """`pixels` is (H, W, bands). `palette` maps a single band's values to RGBA."""

    path: Path
    pixels: np.ndarray
    grid: Grid
    nodata: float | None
    palette: dict[int, tuple[int, ...]] | None
    last_band_is_alpha: bool

    def rgb(self) -> np.ndarray:
        """The colours of a file with a palette."""
        colours = np.array(list((self.palette or {}).values()), np.uint8)[:, :3]
        return colours.take(self.pixels[..., 0], axis=0, mode="clip")


def read_grid(path: Path) -> Grid:
    with faults_of(path), open_raster(path) as file:
        return grid_of(file)


def read_raster(path: Path, window: Window | None = None) -> Raster:
    with faults_of(path):
        if window is None:
            with open_raster(path) as file:
                if max(file.shape) > MAX_WINDOW:
                    size = f"{file.width} x {file.height} px"
                    raise UserError(f"{path}: {size} is too large to read whole. Set data.window=512.")
                return read_window(path, file, Window(0, 0, file.height, file.width))
        owner = (os.getpid(), threading.get_ident(), path.stat().st_mtime_ns)
        return read_window(path, _open_scene(path, owner), window)


def write_map(path: Path, ids: np.ndarray, palette: np.ndarray) -> None:
    """A PNG whose values are `ids`, and which shows in the palette's colours."""
    image = Image.fromarray(ids)
    image.putpalette(palette.tobytes())
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path, "PNG", compress_level=3)


@contextmanager
def faults_of(path: Path, sidecars: bool = False) -> Iterator[None]:
    try:
        with rasterio.Env(**_GDAL_OPTIONS, **(_WITH_SIDECARS if sidecars else _FOR_DATASETS)):
            yield
    except (RasterioError, OSError, SyntaxError) as error:
        if not path.exists():
            raise UserError(f"{path}: the file is missing.") from error
        cause = first_line(error.__cause__ or error) if path.stat().st_size else "it is empty"
        raise UserError(f"{path}: truncated, damaged or not an image ({cause}). Copy it again.") from error


def open_raster(path: Path) -> Any:
    file = rasterio.DatasetReader(path.absolute(), driver=_DRIVERS)
    limit = MAX_SCENE_SIDE if file.driver in ("GTiff", "JP2OpenJPEG") else MAX_SEQUENTIAL_SIDE
    if max(file.shape) > limit or file.count > MAX_BANDS:
        raise UserError(
            f"{path}: {file.width} x {file.height} px with {file.count} bands is past the limit of {MAX_BANDS} "
            f"bands and {MAX_SCENE_SIDE} px a side for TIFF, {MAX_SEQUENTIAL_SIDE} px for PNG, JPEG and BMP."
        )
    if file.driver == "PNG":
        # GDAL's quick decoder returns garbage for a truncated PNG. Checking the chunks' sums takes 3% longer.
        with PngImagePlugin.PngImageFile(path) as image:
            image.verify()
    return file


@lru_cache(maxsize=64)
def _open_scene(path: Path, owner: tuple[int, ...]) -> Any:
    """Kept open, for one thread at a time, so that neighbouring windows share decoded blocks."""
    return open_raster(path)


def grid_of(file: Any) -> Grid:
    return Grid(file.height, file.width, file.crs, file.transform)


def read_window(path: Path, file: Any, window: Window) -> Raster:
    row, column, height, width = window
    if row + height > file.height or column + width > file.width:
        raise UserError(f"{path}: its size, {file.width} x {file.height} px, is less than its pair's.")
    if "complex" in file.dtypes[0]:
        raise UserError(f"{path}: its pixels are complex numbers. Save their magnitude instead.")
    pixels = np.empty((height, width, file.count), np.result_type(*set(file.dtypes)))
    if len(set(file.dtypes)) == 1:
        file.read(out=pixels.transpose(2, 0, 1), window=window.ranges)
    else:
        for band in range(file.count):
            pixels[..., band] = file.read(band + 1, window=window.ranges)
    roles = file.colorinterp
    palette = file.colormap(1) if roles[0] == ColorInterp.palette else None
    if file.count == 1 and palette is None and file.tags(1, "IMAGE_STRUCTURE").get("NBITS") == "1":
        palette = {0: (0, 0, 0, 255), 1: (255, 255, 255, 255)}
    return Raster(path, pixels, grid_of(file), file.nodata, palette, roles[-1] == ColorInterp.alpha)
