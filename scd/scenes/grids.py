"""How grids and shapes lie on one another."""

import math
from typing import Any

import numpy as np
import shapely
from rasterio._err import CPLE_BaseError
from rasterio.crs import CRS
from rasterio.warp import transform
from shapely import Geometry
from shapely.affinity import affine_transform

from scd.data.rasters import Grid, Window

LONGITUDE_LATITUDE = CRS.from_epsg(4326)
_SLACK = 1e-3  # Of a pixel.
_STEPS = 32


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
    return to_pixels(to_ground(shapely.box(0, 0, other.width, other.height), other), other.crs, grid)


def whole_pixels(shape: Geometry, grid: Grid) -> Window | None:
    """The least window of `grid` around a shape that is given in its pixels."""
    inside = shape & shapely.box(0, 0, grid.width, grid.height)
    if inside.is_empty:
        return None
    left, top = (math.floor(edge + _SLACK) for edge in inside.bounds[:2])
    right, bottom = (math.ceil(edge - _SLACK) for edge in inside.bounds[2:])
    return Window(top, left, bottom - top, right - left) if right > left and bottom > top else None


def to_ground(shapes: Any, grid: Grid) -> Any:
    return shapely.transform(shapes, lambda points: np.column_stack(grid.transform @ tuple(points.T)))


def to_pixels(shape: Geometry, crs: Any, grid: Grid) -> Geometry:
    """Empty if the grid's projection does not reach the shape."""
    if crs != grid.crs:
        # Straight edges bend in another projection.
        left, bottom, right, top = shape.bounds
        try:
            shape = reprojected(shape.segmentize(max(right - left, top - bottom) / _STEPS), crs, grid.crs)
        except CPLE_BaseError:
            return shapely.Polygon()
    return shapely.make_valid(affine_transform(shape, (~grid.transform).to_shapely()))


def reprojected(shapes: Any, source: Any, target: Any) -> Any:
    if source == target:
        return shapes
    return shapely.transform(shapes, lambda points: np.transpose(transform(source, target, *points.T)).reshape(-1, 2))
