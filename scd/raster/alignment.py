"""Bringing a pair's files onto one grid: the first date's, over the ground that all cover."""

from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from pathlib import Path

import shapely
from affine import Affine

from scd.errors import UserError
from scd.raster.files import MAX_SCENE_SIDE, RasterFile
from scd.raster.geometry import outline_in, whole_pixels
from scd.raster.grid import Grid
from scd.raster.pixel_area import pixel_size


def place_loose_files(files: Sequence[RasterFile]) -> None:
    """If any file has no projection, none can be warped. They must then lie pixel on pixel, and share one grid."""
    if (loose := next((file for file in files if not file.grid.is_on_ground), None)) is None:
        return
    pinned = [file for file in files if file.control_points]
    if pinned and (len({file.control_points for file in pinned}) > 1 or any(file.grid.is_placed for file in files)):
        raise UserError(
            f"{pinned[0].path}: it is placed by control points, and not yet on a grid. Run `gdalwarp` on it."
        )
    sizes = [(file.grid.height, file.grid.width) for file in files]
    usual = [file for file, size in zip(files, sizes, strict=True) if size == max(sizes, key=sizes.count)]
    model = max(usual, key=lambda file: (file.grid.is_on_ground, file.grid.is_placed))
    for file in files:
        grid = file.grid if file.grid.is_on_ground else replace(file.grid, crs=model.grid.crs)
        if file not in usual:
            cause = f"its size is {grid.width} x {grid.height} px, not {model.grid.width} x {model.grid.height}"
        elif grid.is_placed and model.grid.window_of(grid) != grid.whole:
            cause = "it does not lie in the same place"
        else:
            file.grid = model.grid
            continue
        raise UserError(
            f"{file.path}: {cause} like {Path(*model.path.parts[-2:])}, and they cannot be warped to one grid, "
            f"since {loose.path.name} has no projection."
        )


def finest_grid(grids: Sequence[Grid], metres: float | None = None) -> Grid:
    """That of a date's bands with the most pixels, resampled to pixels of `metres` if given."""
    grid = max(grids, key=lambda grid: grid.height * grid.width)
    if metres is None or abs((factor := metres / (pixel_size(grid) or metres)) - 1) < 0.01:
        return grid
    height, width = (max(1, round(length / factor)) for length in (grid.height, grid.width))
    return Grid(height, width, grid.crs, grid.transform @ Affine.scale(grid.width / width, grid.height / height))


def common_grid(grid: Grid, others: Sequence[tuple[Path, Grid]], area: shapely.Geometry | None = None) -> Grid | None:
    """The part of `grid` that all the others cover, and an `area` in its pixels. None if only that area lies apart."""
    outlines = [(path, outline_in(grid, other)) for path, other in others if grid.window_of(other) != grid.whole]
    window, overlap = grid.whole, None
    for count, (path, _) in enumerate(outlines, 1):
        overlap = reduce(shapely.intersection, (outline for _, outline in outlines[:count]))
        if not (shared := whole_pixels(overlap, grid)):
            raise UserError(f"{others[0][0]} and {path} do not overlap. Check their projections.")
        window = shared
    if area is not None:
        if not (inside := whole_pixels(area if overlap is None else area & overlap, grid)):
            return None
        window = inside
    if max(window.height, window.width) > MAX_SCENE_SIDE:
        raise UserError(f"The map would be {window.width} x {window.height} px. The limit is {MAX_SCENE_SIDE} a side.")
    return grid.part(window)
