"""How grids and shapes lie on one another."""

import math
from typing import Any

import numpy as np
import shapely
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.warp import transform, transform_bounds
from shapely import Geometry
from shapely.affinity import affine_transform, translate

from scd.raster.files import Grid, Window

LONGITUDE_LATITUDE = CRS.from_epsg(4326)
_SLACK = 1e-3  # Of a pixel.
_STEPS = 32
_WORLD_WIDE = 5e6  # Metres.


def offset_in(whole: Grid, part: Grid) -> Window | None:
    """Where `part` lies, if its pixels are some of `whole`'s own."""
    if whole.crs != part.crs:
        return None
    corners = np.array([[0, part.width, 0], [0, 0, part.height]])
    shifts = np.array(~whole.transform @ part.transform @ tuple(corners)) - corners
    column, row = (round(shift) for shift in shifts[:, 0])
    is_inside = 0 <= row <= whole.height - part.height and 0 <= column <= whole.width - part.width
    is_aligned = np.abs(shifts - [[column], [row]]).max() < _SLACK
    return Window(row, column, part.height, part.width) if is_inside and is_aligned else None


def outline_in(grid: Grid, other: Grid) -> Geometry:
    """The footprint of `other`, in the pixels of `grid`."""
    return to_pixels(to_ground(_frame(other), other), other.crs, grid)


def whole_pixels(shape: Geometry, grid: Grid) -> Window | None:
    """The least window of `grid` around a shape that is given in its pixels."""
    inside = shape & _frame(grid)
    if inside.is_empty:
        return None
    left, top = (math.floor(edge + _SLACK) for edge in inside.bounds[:2])
    right, bottom = (math.ceil(edge - _SLACK) for edge in inside.bounds[2:])
    return Window(top, left, bottom - top, right - left) if right > left and bottom > top else None


def to_ground(shapes: Any, grid: Grid) -> Any:
    return shapely.transform(shapes, lambda points: np.column_stack(grid.transform @ tuple(points.T)))


def to_pixels(shape: Geometry, crs: Any, grid: Grid) -> Geometry:
    """What of a shape lies on or near a grid. Empty if the grid's projection does not reach it."""
    try:
        if crs and (crs.is_geographic or (crs != grid.crs and _extent(shape) > _WORLD_WIDE)):
            shape = _near(shape, crs, grid)
        if crs != grid.crs and not shape.is_empty:
            centre = grid.transform @ (grid.width / 2, grid.height / 2)
            # Straight edges bend in another projection.
            shape = reprojected(shape.segmentize(_extent(shape) / _STEPS), crs, grid.crs, centre[0])
    except CPLE_BaseError:
        return shapely.Polygon()
    return shapely.make_valid(affine_transform(shape, (~grid.transform).to_shapely()))


def reprojected(shapes: Any, source: Any, target: Any, longitude: float | None = None) -> Any:
    """In degrees, shapes stay whole across the date line, on the side of `longitude` or else of their first point."""

    def move(points: np.ndarray) -> np.ndarray:
        x, y = np.array(transform(source, target, *points.T))
        if target.is_geographic and len(x):
            x -= 360 * np.round((x - (x[0] if longitude is None else longitude)) / 360)
        return np.column_stack([x, y])

    return shapes if source == target else shapely.transform(shapes, move)


def _near(shape: Geometry, crs: Any, grid: Grid) -> Geometry:
    """Cut down in its own projection, since a local one folds far places onto near ones."""
    left, bottom, right, top = transform_bounds(grid.crs, crs, *to_ground(_frame(grid), grid).bounds)
    if not crs.is_geographic:
        return shape & shapely.box(left, bottom, right, top).buffer((top - bottom) / _STEPS)
    around = shapely.box(left, bottom, right + 360 * (right < left), top).buffer((top - bottom) / _STEPS)
    parts = shapely.get_parts([translate(shape, turn) & around for turn in (-360, 0, 360)])
    return shapely.union_all(parts[shapely.area(parts) > 0])


def _frame(grid: Grid) -> Geometry:
    return shapely.box(0, 0, grid.width, grid.height)


def _extent(shape: Geometry) -> float:
    left, bottom, right, top = shape.bounds
    return max(right - left, top - bottom)
