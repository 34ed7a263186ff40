"""Two dates and their masks on one grid: the first date's, over the ground that both cover."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial, reduce
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np
import shapely
from affine import Affine
from rasterio.enums import ColorInterp
from rasterio.features import geometry_mask

from scd.errors import UserError
from scd.outputs.run_folder import as_text
from scd.raster.files import MAX_SCENE_SIDE, Grid, Window
from scd.raster.grids import offset_in, outline_in, to_pixels, whole_pixels
from scd.raster.images import ImageDecoder, alpha_holds_data
from scd.raster.pixel_area import pixel_size
from scd.raster.source import Source, open_source
from scd.scenes.inputs import Area, PairFiles

_PROBE_SIDE = 128


class OutsideArea(UserError):
    """A fault of two scenes, but not of one pair among many."""


class Patch(NamedTuple):
    """As in a `Sample`: (H, W, bands) images in their files' values, and (H, W) uint8, 255 at no-data."""

    image1: np.ndarray
    image2: np.ndarray
    nodata: np.ndarray


@dataclass(frozen=True)
class SceneOptions:
    """`bands` is the user's choice and `trained_bands` the checkpoint's, which takes `band_count` of them."""

    band_count: int
    bands: list[int] | None
    trained_bands: list[int] | None
    nodata: float | None
    pixel_size: float | None
    aoi: Area | None
    masked: list[Area]


@contextmanager
def open_scene(files: PairFiles, options: SceneOptions) -> Iterator["Scene"]:
    with ExitStack() as held:
        before, after, masks = (
            [held.enter_context(open_source(path)) for path in paths] for paths in (*files.dates, files.masks)
        )
        yield Scene((before, after), masks, options)


class Scene:
    def __init__(self, dates: Sequence[list[Source]], masks: list[Source], options: SceneOptions) -> None:
        self.dates, self.masks = dates, masks
        images = [*dates[0], *dates[1]]
        _place_loose_files([*images, *masks], options)
        self.grid = _common_grid(_finest(dates[0], options.pixel_size), images, options.aoi)
        self._parts = [_choose_bands(date, options) for date in dates]
        self._aoi = options.aoi and to_pixels(options.aoi.shape, options.aoi.crs, self.grid)
        self._masked = [to_pixels(area.shape, area.crs, self.grid) for area in options.masked if area.shape]
        for mask in masks:
            if not whole_pixels(outline_in(images[0].grid, mask.grid), images[0].grid):
                raise UserError(f"mask: {mask.path} does not overlap {images[0].path}.")

    @property
    def row_bytes(self) -> int:
        files = (source.file for sources in (*self.dates, self.masks) for source in sources)
        return sum(file.width * file.count * np.dtype(file.dtypes[0]).itemsize for file in files)

    def read(self, window: Window) -> Patch:
        grid = self.grid.part(window)
        nodata, images = np.zeros((window.height, window.width), np.uint8), []
        for parts in self._parts:
            pieces = [source.image(grid, decoder) for source, decoder in parts]
            images.append(np.dstack([piece.pixels for piece in pieces]) if len(pieces) > 1 else pieces[0].pixels)
            for piece in pieces:
                if piece.nodata is not None:
                    nodata |= piece.nodata
        for mask in self.masks:
            nodata[mask.flags(grid)] = 255
        for shape in self._masked:
            nodata[_covered(shape, window)] = 255
        if self._aoi:
            nodata[~_covered(self._aoi, window)] = 255
        return Patch(images[0], images[1], nodata)


def probes(grid: Grid) -> list[Window]:
    """Up to nine small windows, spread over a grid, or all of a small one."""
    spans = [
        [(0, length)]
        if length <= 4 * _PROBE_SIDE
        else [(length * sixth // 6 - _PROBE_SIDE // 2, _PROBE_SIDE) for sixth in (1, 3, 5)]
        for length in (grid.height, grid.width)
    ]
    return [Window(row, column, height, width) for row, height in spans[0] for column, width in spans[1]]


def _covered(shape: shapely.Geometry, window: Window) -> np.ndarray:
    row, column, height, width = window
    near = shapely.clip_by_rect(shape, column - 1, row - 1, column + width + 1, row + height + 1)
    if near.is_empty:
        return np.zeros((height, width), bool)
    return geometry_mask([near], (height, width), Affine.translation(column, row), invert=True)


def _place_loose_files(sources: list[Source], options: SceneOptions) -> None:
    """If any file has no projection, none can be warped. They must then lie pixel on pixel."""
    if (loose := next((source for source in sources if not source.grid.is_on_ground), None)) is None:
        return
    model = max(sources, key=lambda source: (source.grid.is_on_ground, not source.grid.transform.is_identity))
    for source in sources:
        is_placed = not source.grid.transform.is_identity
        same_size = (source.grid.height, source.grid.width) == (model.grid.height, model.grid.width)
        own = source.grid if source.grid.is_on_ground else replace(source.grid, crs=model.grid.crs)
        if not same_size or (is_placed and not offset_in(model.grid, own)):
            raise UserError(
                f"{source.path} differs from {model.path} in size or position, "
                f"and they cannot be warped to one grid, since {loose.path} has no projection."
            )
        source.grid = model.grid
    if not model.grid.is_on_ground and (options.aoi or options.masked or options.pixel_size):
        raise UserError(f"{loose.path} has no projection, which aoi, pixel_size and a mask of polygons need.")


def _finest(sources: list[Source], metres: float | None) -> Grid:
    grid = min((source.grid for source in sources), key=lambda grid: -grid.height * grid.width)
    if metres is None or abs((factor := metres / (pixel_size(grid) or metres)) - 1) < 0.01:
        return grid
    height, width = (max(1, round(length / factor)) for length in (grid.height, grid.width))
    return Grid(height, width, grid.crs, grid.transform @ Affine.scale(grid.width / width, grid.height / height))


def _common_grid(grid: Grid, sources: list[Source], aoi: Area | None) -> Grid:
    overlap = reduce(shapely.intersection, (outline_in(grid, source.grid) for source in sources))
    if not (window := whole_pixels(overlap, grid)):
        raise UserError(f"{sources[0].path} and {sources[-1].path} do not overlap. Check their projections.")
    if aoi and not (window := whole_pixels(overlap & to_pixels(aoi.shape, aoi.crs, grid), grid)):
        raise OutsideArea(f"{aoi.source} lies outside the overlap of {sources[0].path} and {sources[-1].path}.")
    if max(window.height, window.width) > MAX_SCENE_SIDE:
        raise UserError(f"The map would be {window.width} x {window.height} px. The limit is {MAX_SCENE_SIDE} a side.")
    return grid.part(window)


def _choose_bands(sources: list[Source], options: SceneOptions) -> list[tuple[Source, ImageDecoder]]:
    """What to read for a date, in order. Several files' bands are numbered as if they were stacked."""
    stack = [
        (part, band)
        for part, count in map(partial(_open_bands, options.nodata), sources)
        for band in range(1, count + 1)
    ]
    every, wanted = list(range(1, len(stack) + 1)), options.band_count
    is_ready = len(sources) > 1 and len(stack) == wanted
    chosen = options.bands or (None if is_ready else options.trained_bands) or every
    if len(chosen) != wanted or max(chosen) > len(stack):
        raise UserError(
            f"{sources[0].path}: this date has {len(stack)} bands, and the checkpoint takes {wanted}"
            + ("" if chosen is every else f", here chosen as {as_text(chosen)}")
            + f". Choose them in the training data's order, as in bands={as_text(list(range(1, wanted + 1)))}"
        )
    parts = []
    for (source, decoder), entries in groupby((stack[number - 1] for number in chosen), itemgetter(0)):
        bands = [band for _, band in entries]
        parts.append((source, decoder if bands == every else replace(decoder, bands=bands)))
    return parts


def _open_bands(nodata: float | None, source: Source) -> tuple[tuple[Source, ImageDecoder], int]:
    """A file with its decoder, and how many bands that gives."""
    roles = source.file.colorinterp
    has_alpha = roles[-1] == ColorInterp.alpha
    is_data = has_alpha and alpha_holds_data(map(source.raster, probes(source.grid)))
    count = 3 if roles[0] == ColorInterp.palette else len(roles) - (has_alpha and not is_data)
    return (source, ImageDecoder(None, nodata, is_data)), count
