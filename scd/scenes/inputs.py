"""What `before`, `after`, `mask` and `aoi` name: the files of each pair, and the user's shapes."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from scd.config import PredictConfig, as_list
from scd.data.pairs import list_rasters
from scd.errors import DataFaults, UserError, first_line, join_truncated
from scd.raster.files import EXTENSIONS
from scd.raster.grids import LONGITUDE_LATITUDE

_VECTOR_EXTENSIONS = {".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".kml", ".kmz", ".gml"}
_SCENE_EXTENSIONS = EXTENSIONS | {".vrt", ".img", ".nc"}


@dataclass(frozen=True)
class PairFiles:
    """Each date is one file, or one file a band. Only the pairs of two folders have a `name`."""

    name: str
    dates: tuple[list[Path], list[Path]]
    masks: list[Path]


@dataclass(frozen=True)
class Area:
    source: str
    shape: shapely.Geometry
    crs: Any


def find_inputs(config: PredictConfig) -> list[PairFiles]:
    if config.before is None or config.after is None:
        raise UserError("Give before=PATH and after=PATH: two images, two scenes or two folders.")
    before, after, masks = as_list(config.before), as_list(config.after), as_list(config.mask or [])
    for key, paths in {"before": before, "after": after, "mask": masks}.items():
        if missing := [path for path in paths if not path.exists()]:
            raise UserError(f"{key}: {missing[0]} does not exist.")
    masks = [path for path in masks if not _is_vector(path)]
    if not any(path.is_dir() for path in (*before, *after, *masks)):
        return [PairFiles("", (before, after), masks)]
    if not all(path.is_dir() for path in (*before, *after)):
        raise UserError("With a folder as before, after or mask, both before and after must be folders.")
    faults: list[str] = []
    listings = {
        folder: list_rasters(folder, faults, deep=False, extensions=_SCENE_EXTENSIONS)
        for folder in (*before, *after, *masks)
        if folder.is_dir()
    }
    stems = {key: Path(file).stem for folder in (*after, *before) for key, file in listings[folder].items()}
    for folder, listing in listings.items():
        if lacking := [stem for key, stem in stems.items() if key not in listing]:
            faults.append(
                f"{folder}: it has no file named {join_truncated(lacking)}. A pair's files must share their name."
            )
    if faults or not stems:
        raise DataFaults(faults or f"{before[0]} holds no images.")

    def files(paths: list[Path], key: str) -> list[Path]:
        return [Path(listings[path][key]) if path in listings else path for path in paths]

    return [PairFiles(stems[key], (files(before, key), files(after, key)), files(masks, key)) for key in sorted(stems)]


def area_of_interest(config: PredictConfig) -> Area | None:
    if isinstance(config.aoi, Path):
        return _read_area("aoi", config.aoi)
    if config.aoi is None:
        return None
    west, south, east, north = config.aoi
    if not (-180 <= west < east <= 180 and -90 <= south < north <= 90):
        raise UserError("aoi: give [west,south,east,north] in degrees, or a file of polygons.")
    return Area("aoi", shapely.box(*config.aoi), LONGITUDE_LATITUDE)


def masked_areas(config: PredictConfig) -> list[Area]:
    return [_read_area("mask", path) for path in as_list(config.mask or []) if _is_vector(path)]


def _is_vector(path: Path) -> bool:
    return path.suffix.lower() in _VECTOR_EXTENSIONS


def _read_area(key: str, path: Path) -> Area:
    try:
        if len(layers := [name for name, kind in pyogrio.list_layers(path) if kind]) != 1:
            raise UserError(f"{key}: {path} has {len(layers)} layers of shapes. Save the polygons as a file of one.")
        details, _, geometries, _ = pyogrio.raw.read(path, layer=layers[0], columns=[], force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        raise UserError(f"{key}: {path} is not readable as a file of polygons ({first_line(error)})") from error
    shapes = shapely.from_wkb(geometries, on_invalid="fix")
    if not np.isfinite(shapely.get_coordinates(shapes)).all():
        raise UserError(f"{key}: {path} has coordinates that are not finite, as after a failed change of projection.")
    shapes = shapely.make_valid(shapes)
    polygons = shapes[shapely.area(shapes) > 0]
    if not len(polygons) and (len(shapes) or key == "aoi"):
        raise UserError(f"{key}: {path} holds no polygons.")
    if not details["crs"]:
        raise UserError(f"{key}: {path} does not say its projection. A shapefile needs its .prj file.")
    area = Area(f"{key}: {path}", shapely.union_all(polygons), CRS.from_user_input(details["crs"]))
    if area.crs.is_geographic and max(map(abs, area.shape.bounds)) > 360:
        raise UserError(f"{area.source} claims to be in degrees, but its coordinates are not. Save it as a GeoPackage.")
    return area
