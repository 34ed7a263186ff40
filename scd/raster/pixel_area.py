"""How much ground a pixel covers, on the WGS 84 ellipsoid, whatever the projection."""

import numpy as np
from rasterio.warp import transform
from scipy.interpolate import RectBivariateSpline

from scd.raster.files import Grid

_GEOCENTRIC = "EPSG:4978"
_NODES = 17


def pixel_size(grid: Grid) -> float | None:
    """The side in metres of a square like the central pixel, or None without a place on the ground."""
    if not grid.is_on_ground:
        return None
    return float(np.sqrt(_square_metres(grid, np.array([grid.height / 2]), np.array([grid.width / 2]))[0]))


class PixelAreas:
    """Hectares at any position of a grid, or 1 for each pixel if it has no place on the ground."""

    def __init__(self, grid: Grid) -> None:
        rows, columns = np.linspace(0, grid.height, _NODES), np.linspace(0, grid.width, _NODES)
        nodes = (axis.ravel() for axis in np.meshgrid(rows, columns, indexing="ij"))
        areas = _square_metres(grid, *nodes) / 1e4 if grid.is_on_ground else None
        self._spline = None if areas is None else RectBivariateSpline(rows, columns, areas.reshape(_NODES, _NODES))

    def of_runs(self, rows: np.ndarray, columns: np.ndarray, lengths: np.ndarray) -> np.ndarray:
        """Of runs of pixels that start at these positions."""
        return lengths * (1.0 if self._spline is None else self._spline.ev(rows + 0.5, columns + lengths / 2))


def _square_metres(grid: Grid, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """From a pixel's two diameters in space, where neither the poles nor the date line are special."""
    inward = np.clip(rows, 0.5, grid.height - 0.5), np.clip(columns, 0.5, grid.width - 0.5)
    down, across = np.array([[0.5, -0.5, 0, 0], [0, 0, 0.5, -0.5]])[..., None]
    x, y = grid.transform @ ((inward[1] + across).ravel(), (inward[0] + down).ravel())
    below, above, right, left = np.transpose(transform(grid.crs, _GEOCENTRIC, x, y, 0 * x)).reshape(4, -1, 3)
    return np.linalg.norm(np.cross(below - above, right - left), axis=1)
