"""What one reading of a pair tells: all that splitting, normalising and auditing need."""

from dataclasses import dataclass

import cv2
import numpy as np

from scd.data.pairs import Pair
from scd.data.reader import Reader
from scd.data.survey.fingerprint import fingerprint
from scd.legend import UNKNOWN
from scd.raster.run_length import find_runs, label_regions


@dataclass(frozen=True, slots=True)
class PairFacts:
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


def survey_pair(pair: Pair, reader: Reader) -> PairFacts:
    sample, (source1, source2) = reader.with_sources(pair)
    height, width = sample.change.shape
    missing = cv2.countNonZero(sample.nodata)
    mask = ~sample.nodata if missing else None
    return PairFacts(
        fingerprint(source1.pixels, source2.pixels, pair.key),
        height,
        width,
        (_format(sample.image1), _format(sample.image2)),
        np.array([_moments(sample.image1, mask), _moments(sample.image2, mask)]),
        height * width - missing,
        *outcomes_and_objects(sample.label1, sample.label2, sample.change),
    )


def _format(image: np.ndarray) -> str:
    return f"{image.shape[2]} band{'s' if image.shape[2] > 1 else ''} of {image.dtype}"


def _moments(image: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
    groups = [cv2.meanStdDev(image[..., band : band + 4], mask=mask) for band in range(0, image.shape[2], 4)]
    mean, std = np.concatenate(groups, axis=1)[..., 0]
    return np.array([mean, std**2])


def outcomes_and_objects(label1: np.ndarray, label2: np.ndarray, change: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """As `PairFacts` holds them."""
    codes = cv2.merge([label1, label2, change, change]).view("<u4")[..., 0]
    starts, lengths = find_runs(codes)
    distinct, kinds = np.unique(codes.ravel()[starts], return_inverse=True)
    outcomes = distinct.view(np.uint8).reshape(-1, 4).astype(np.int64)
    outcomes[:, 3] = np.bincount(kinds, lengths)
    changed = outcomes[kinds, 2] == 1
    sizes = np.bincount(label_regions(codes, starts[changed]), lengths[changed])
    return outcomes, np.bincount(np.log2(sizes).astype(int))
