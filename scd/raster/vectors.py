"""Files of polygons."""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyogrio
import shapely
from pyogrio.errors import DataLayerError, DataSourceError
from rasterio.crs import CRS

from scd.errors import UserError, first_line

_VECTOR_EXTENSIONS = {".gpkg", ".geojson", ".json", ".shp", ".zip", ".fgb", ".kml", ".kmz", ".gml"}


@dataclass(frozen=True)
class Area:
    """Polygons as one shape in `crs`. `source` names them in messages."""

    source: str
    shape: shapely.Geometry
    crs: Any


def is_vector(path: Path) -> bool:
    """Whether a file holds shapes, by its extension."""
    return path.suffix.lower() in _VECTOR_EXTENSIONS


def read_area(key: str, path: Path) -> Area:
    """All the polygons of a file, which the user gave as `key`."""
    try:
        with warnings.catch_warnings(action="ignore"):  # Of what is mended below, such as open rings.
            if len(layers := [name for name, kind in pyogrio.list_layers(path) if kind]) != 1:
                raise UserError(
                    f"{key}: {path} has {len(layers)} layers of shapes. Save the polygons as a file of one."
                )
            details, _, geometries, _ = pyogrio.raw.read(path, layer=layers[0], columns=[], force_2d=True)
    except (DataSourceError, DataLayerError) as error:
        raise UserError(f"{key}: {path} is not readable as a file of polygons ({first_line(error)})") from error
    with np.errstate(invalid="ignore"):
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


def append_polygons(path: Path, shapes: np.ndarray, crs: Any, columns: dict[str, np.ndarray], **options: Any) -> None:
    """Add to the layer `changes`, which is created if need be."""
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "'crs' was not provided")
            pyogrio.raw.write(
                path,
                shapely.to_wkb(shapes),
                list(columns.values()),
                list(columns),
                layer="changes",
                geometry_type="Polygon",
                crs=crs and crs.to_wkt(),
                append=path.exists(),
                **options,
            )
    except (DataSourceError, DataLayerError) as error:
        raise OSError(f"{path.name} could not be written. Is the disk full? ({error})") from error
