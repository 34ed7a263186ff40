"""Which files of a folder are rasters, and which are the sidecars that belong to them."""

import os
import time
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

from rasterio.drivers import raster_driver_extensions

# These hold all their pixels in one file, and cannot name another.
PLAIN_DRIVERS = {
    ".png": "PNG",
    ".tif": "GTiff",
    ".tiff": "GTiff",
    ".jpg": "JPEG",
    ".jpeg": "JPEG",
    ".bmp": "BMP",
    ".jp2": "JP2OpenJPEG",
}
# GDAL has drivers for these too, but beside images they are notes, headers and shapes.
_MOSTLY_OTHER = {"xml", "hdr", "pdf", "kml", "kmz", "gpkg", "sqlite", "map", "lbl", "dat", "err", "xyz", "rda", "gen"}
EXTENSIONS = {f".{extension}" for extension in {*raster_driver_extensions(), "h5", "tga"} - _MOSTLY_OTHER}
# ENVI's pixels may have any name. Its header tells them from other files.
_RAW_EXTENSIONS = {"", ".dat", ".bsq", ".bip", ".bin", ".raw", ".envi"}
_SETTLING_NANOSECONDS = 2e9


def raster_stem(folder: str, name: str) -> str | None:
    """The name without its extension, or None if the file is not a raster."""
    stem, extension = os.path.splitext(name)  # noqa: PTH122 - a Path for each file would double a listing's time.
    if extension.lower() in EXTENSIONS:
        return stem
    if extension.lower() in _RAW_EXTENSIONS:
        headers = {f"{stem}.hdr".casefold(), f"{name}.hdr".casefold()}
        return stem if any(other.casefold() in headers for other in sidecars(f"{folder}{os.sep}{name}")) else None
    return None


def sidecars(file: str) -> list[str]:
    """The names of the files beside it that share its stem: headers, masks, world files, `.aux.xml` and the like."""
    folder, name = os.path.split(file)
    try:
        changed = os.stat(folder or ".").st_mtime_ns  # noqa: PTH116
    except OSError:
        return []
    # A folder's time may not yet tell of a file that was added just now.
    is_settled = abs(time.time_ns() - changed) > _SETTLING_NANOSECONDS
    by_stem = (_families if is_settled else _families.__wrapped__)(folder or ".", changed)
    return [other for other in by_stem.get(_stem(name), ()) if other != name]


def stamp(file: str) -> list[tuple[int, ...]]:
    """What changes whenever a raster or one of its sidecars does."""
    folder, states = os.path.dirname(file), list[tuple[int, ...]]()  # noqa: PTH120
    for path in (file, *(os.path.join(folder, name) for name in sidecars(file))):  # noqa: PTH118
        with suppress(OSError):
            state = os.stat(path)  # noqa: PTH116 - a Path for each file would double a repeated check.
            states.append((state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    return states


@lru_cache(maxsize=64)
def _families(folder: str, changed: int) -> dict[str, list[str]]:
    """The names that can be sidecars, by each stem that they could belong to."""
    families = defaultdict(list)
    for name in sorted(os.listdir(folder)):  # noqa: PTH208
        if name[name.rfind(".") :].lower() not in PLAIN_DRIVERS:
            stem = _stem(name)
            for own in {stem, _stem(stem), _stem(_stem(stem))}:  # As in a.tif.aux.xml.
                families[own].append(name)
    return dict(families)


def _stem(name: str) -> str:
    return (name.rpartition(".")[0] or name).casefold()
