"""Random changes to a training sample. Its dates and maps move together, and each date has its own colours."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from scd.config import AugmentConfig
from scd.data.normalisation import Normalisation
from scd.data.sample import Sample
from scd.data.transforms import TARGETS, A, Transforms, compose
from scd.legend import UNKNOWN
from scd.raster.images import rescaled
from scd.raster.orientation import ORIENTATIONS


class _TurnAndFlip(A.DualTransform):
    """`A.D4`, through OpenCV."""

    def get_params(self) -> dict[str, Any]:
        return {"orientation": self.py_random.choice(ORIENTATIONS)}

    def apply(self, array: np.ndarray, **params: Any) -> np.ndarray:
        return params["orientation"].apply(array)


class Augmenter:
    """Crops, turns, the user's transforms, swapped dates and colour jitter, in that order."""

    def __init__(self, config: AugmentConfig, normalisation: Normalisation) -> None:
        self.config, self.normalisation = config, normalisation
        steps = [A.RandomCrop(config.crop, config.crop)] if config.crop else []
        if config.turns_and_flips:
            steps.append(_TurnAndFlip(p=1))
        self.steps, self.transforms = compose(steps), Transforms(config.transforms)

    def __call__(self, sample: Sample[np.ndarray], seed: Sequence[int]) -> Sample[np.ndarray]:
        """The result depends on `seed` alone, not on the worker or the order of calls."""
        config, generator = self.config, np.random.default_rng(seed)
        if config.crop:
            sample = pad(sample, config.crop, config.crop)
        self.steps.set_random_state(generator, random.Random(str(seed)))
        result = self.steps(**dict(zip(TARGETS, sample, strict=True)))
        sample = Sample(*(result[target] for target in TARGETS))
        if config.transforms:
            sample = self.transforms(sample, np.random.default_rng([*seed, 3]))
        image1, image2, label1, label2, change, nodata = sample
        if generator.random() < 0.5 and config.swap_dates:
            image1, image2, label1, label2 = image2, image1, label2, label1
        if config.colour_jitter:
            image1, image2 = self._jitter(image1, 0, generator), self._jitter(image2, 1, generator)
        return Sample(image1, image2, label1, label2, change, nodata)

    def draw(
        self, read: Callable[[int], Sample[np.ndarray]], position: int, count: int, seed: Sequence[int]
    ) -> Sample[np.ndarray]:
        """One of `count` samples, augmented, and perhaps with a rectangle of another pasted in (CutMix)."""
        sample, generator = self(read(position), seed), np.random.default_rng([*seed, 1])
        if generator.random() >= self.config.mix:
            return sample
        other = self(read(int(generator.integers(count))), [*seed, 2])
        room = np.minimum(sample.change.shape, other.change.shape)
        size = (room * generator.uniform(0.3, 1, 2)).astype(int)
        rows, columns = (
            slice(start, start + length)
            for start, length in zip(generator.integers(room - size + 1), size, strict=True)
        )
        sample = Sample(*(array.copy() for array in sample))
        for ours, theirs in zip(sample, other, strict=True):
            ours[rows, columns] = theirs[rows, columns]
        return sample

    def _jitter(self, image: np.ndarray, date: int, generator: np.random.Generator) -> np.ndarray:
        """Contrast and brightness, of all bands together and half as much of each alone.

        In units of the bands' spread, and unclipped, since albumentations' colour transforms assume RGB in 0..1.
        """
        mean, std = self.normalisation.mean[date], self.normalisation.std[date]
        draws = generator.uniform(-1, 1, (2, 1)) + generator.uniform(-0.5, 0.5, (2, len(mean)))
        contrast, brightness = self.config.colour_jitter * draws
        return rescaled(image, 1 + contrast, brightness * std - contrast * mean)


def pad(sample: Sample[np.ndarray], height: int, width: int) -> Sample[np.ndarray]:
    """Grow to at least this size. What is added is no-data, and so in no loss."""
    extra = [(0, max(0, wanted - length)) for wanted, length in zip((height, width), sample.change.shape, strict=True)]
    if not (extra[0][1] or extra[1][1]):
        return sample
    images = [np.pad(image, [*extra, (0, 0)]) for image in sample[:2]]
    return Sample(*images, *(np.pad(ids, extra, constant_values=UNKNOWN) for ids in sample[2:]))
