"""What one reading of a pair tells: all that splitting, normalising and auditing need."""

import sys
from dataclasses import dataclass

import cv2
import numpy as np
from affine import Affine
from xxhash import xxh3_64_digest, xxh3_64_hexdigest

from scd.data.pairs import Pair
from scd.data.reader import PairReader
from scd.data.survey.fingerprint import fingerprint
from scd.data.survey.sketch import sketch
from scd.legend import UNKNOWN
from scd.raster.grid import Grid, Window, horizontal_crs
from scd.raster.run_length import find_runs, label_regions

# The whole scene's projection as WKT, or "", and its six coefficients.
Place = tuple[str, tuple[float, ...]]


@dataclass(frozen=True, slots=True)
class PairFacts:
    """What is known of one pair without reading it again."""

    fingerprint: str
    height: int
    width: int
    # Of each date's file, such as "3 bands of uint8".
    formats: tuple[str, str]
    # (2 dates, 2, bands): the mean and variance of the `valid` pixels.
    moments: np.ndarray
    valid: int
    # (M, 4): each label1, label2 and change that occur together, and on how many pixels.
    outcomes: np.ndarray
    # Item i counts the connected regions of one from-to change that have 2**i to 2**(i + 1) - 1 pixels.
    objects: np.ndarray
    # Unlike the fingerprint, this changes with the labels, the order of the dates, and any turn.
    digest: str = ""
    # A thumbnail, by which recompressed copies are found.
    sketch: bytes = b""
    place: Place | None = None
    is_scaled: bool = False
    has_fill: bool = False

    @property
    def object_count(self) -> int:
        return int(self.objects.sum())

    @property
    def is_8_bit(self) -> bool:
        return all(date.endswith(" uint8") for date in self.formats)

    def pixels_with_change(self, value: int) -> int:
        return int(self.outcomes[self.outcomes[:, 2] == value, 3].sum())

    @property
    def has_labels(self) -> bool:
        return bool((self.outcomes[:, :3] != UNKNOWN).any())


def survey_pair(pair: Pair, reader: PairReader) -> PairFacts:
    """Read a pair, and keep what is to be known of it."""
    sample, images, files = reader.with_sources(pair)
    height, width = sample.change.shape
    missing = cv2.countNonZero(sample.nodata)
    mask = ~sample.nodata if missing else None
    stored = [image.stored[0] if len(image.stored) == 1 else _flattened(image.stored) for image in images]
    known_as = fingerprint(stored[0], stored[1], pair.key)
    outcomes, objects, labels = count_labels(sample.label1, sample.label2, sample.change)
    # A fingerprint is blind to the order of the dates and to their orientation. One row of each is not.
    rows = b"".join(image[len(image) // 2].tobytes() for image in sample[:2])
    grid = files.grid
    return PairFacts(
        known_as,
        height,
        width,
        (_format(sample.image1), _format(sample.image2)),
        np.array([_moments(sample.image1, mask), _moments(sample.image2, mask)]),
        height * width - missing,
        outcomes,
        objects,
        xxh3_64_hexdigest(known_as.encode() + labels + rows),
        b"" if pair.samples else sketch(sample),
        (sys.intern(grid.crs.to_wkt() if grid.crs else ""), tuple(grid.transform)[:6]) if grid.is_placed else None,
        any(stack.is_scaled for stack in files.dates) and reader.options.scaling == "declared",
        any(image.fill is not None for image in images) and missing > 0,
    )


def _flattened(stored: list[np.ndarray]) -> np.ndarray:
    """The bands of several files, as far as they have one size."""
    return np.dstack([array for array in stored if array.shape[:2] == stored[0].shape[:2]])


def grid_of(place: Place, window: Window) -> Grid:
    """Of a window of the scene that lies at `place`."""
    return Grid(0, 0, horizontal_crs(place[0]) if place[0] else None, Affine(*place[1])).part(window)


def _format(image: np.ndarray) -> str:
    return f"{image.shape[2]} band{'s' if image.shape[2] > 1 else ''} of {image.dtype}"


def _moments(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    groups = [cv2.meanStdDev(image[..., band : band + 4], mask=mask) for band in range(0, image.shape[2], 4)]
    mean, std = np.concatenate(groups, axis=1)[..., 0]
    return np.array([mean, std**2])


def count_objects(label1: np.ndarray, label2: np.ndarray, change: np.ndarray) -> int:
    """The connected regions of one from-to change, in (H, W) maps."""
    return int(count_labels(label1, label2, change)[1].sum())


def count_predicted_objects(label1: np.ndarray, label2: np.ndarray, true_change: np.ndarray) -> int:
    """Counted like the true ones, and so only where the truth is known."""
    before, after = (ids * ((ids != UNKNOWN) & (true_change != UNKNOWN)) for ids in (label1, label2))
    return count_objects(before, after, ((before | after) > 0).view(np.uint8))


def count_labels(label1: np.ndarray, label2: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray, bytes]:
    """`outcomes` and `objects` as `PairFacts` holds them, and a hash of the maps."""
    codes = cv2.merge([label1, label2, change, change]).view("<u4")[..., 0]
    starts, lengths = find_runs(codes)
    distinct, kinds = np.unique(codes.ravel()[starts], return_inverse=True)
    outcomes = distinct.view(np.uint8).reshape(-1, 4).astype(np.int64)
    outcomes[:, 3] = np.bincount(kinds, lengths)
    changed = outcomes[kinds, 2] == 1
    sizes = np.bincount(label_regions(codes, starts[changed]), lengths[changed])
    return (
        outcomes,
        np.bincount(np.log2(sizes).astype(int)),
        xxh3_64_digest(starts.tobytes() + codes.ravel()[starts].tobytes()),
    )
