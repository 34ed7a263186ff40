"""Random changes to a training sample. Its dates and maps move together, and each date has its own colours."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import cv2
import numpy as np

from scd.config import AugmentConfig
from scd.data.cropping import random_window, warped, window_on
from scd.data.normalisation import Normalisation
from scd.data.sample import Sample
from scd.data.transforms import TARGETS, A, Transforms, compose
from scd.legend import UNKNOWN
from scd.raster.grid import Window
from scd.raster.images import rescaled
from scd.raster.orientation import ORIENTATIONS, pixel_bytes


class _TurnAndFlip(A.DualTransform):
    """`A.D4`, through OpenCV."""

    def get_params(self) -> dict[str, Any]:
        return {"orientation": self.py_random.choice(ORIENTATIONS)}

    def apply(self, array: np.ndarray, **params: Any) -> np.ndarray:
        return params["orientation"].apply(array)


class Augmenter:
    """Crops, warps, turns, the user's transforms, swaps dates and jitters, in that order. `config` has no `auto`.

    With `on_labels`, every crop holds a labelled pixel.
    """

    def __init__(self, config: AugmentConfig, normalisation: Normalisation, on_labels: bool = False) -> None:
        self.config: Any = config
        self.normalisation, self.on_labels = normalisation, on_labels
        steps = [A.RandomCrop(config.crop, config.crop)] if config.crop else []
        if config.turns_and_flips:
            steps.append(_TurnAndFlip(p=1))
        self.steps, self.transforms = compose(steps), Transforms(config.transforms)

    def with_final_crop(self) -> Augmenter:
        if not (crop := self.config.final_crop):
            return self
        return Augmenter(self.config.model_copy(update={"crop": crop}), self.normalisation, self.on_labels)

    def __call__(self, sample: Sample[np.ndarray], seed: Sequence[int], on_change: bool = False) -> Sample[np.ndarray]:
        """The result depends on `seed` alone, not on the worker or the order of calls."""
        config, generator = self.config, np.random.default_rng(seed)
        window = window_on(sample.change == 1, config.crop, generator) if on_change and config.crop else None
        if self.on_labels and config.crop and not window:
            window = window_on(np.minimum.reduce(sample[2:5]) != UNKNOWN, config.crop, generator)
        if config.warp and generator.random() < config.warp:
            sample = warped(sample, window or random_window(sample.change, config.crop, generator), generator)
        elif window:
            sample = Sample(*(array[window.slices] for array in sample))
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
        if config.colour_jitter or config.brightness_jitter:
            image1, image2 = self._jitter(image1, 0, generator), self._jitter(image2, 1, generator)
        return Sample(image1, image2, label1, label2, change, nodata)

    def draw(
        self,
        read: Callable[[int], Sample[np.ndarray]],
        position: int,
        count: int,
        seed: Sequence[int],
        with_change: Sequence[int] = (),
    ) -> Sample[np.ndarray]:
        """One of `count` samples, augmented, and perhaps with parts of others pasted in.

        A crop on change comes from one of the positions `with_change`, in place of `position`.
        """
        config, generator, placing = self.config, np.random.default_rng([*seed, 1]), np.random.default_rng([*seed, 4])

        def cropped(own: int, chance: float, *more_seed: int) -> Sample[np.ndarray]:
            on_change = bool(with_change) and placing.random() < chance
            return self(
                read(with_change[int(placing.integers(len(with_change)))] if on_change else own),
                [*seed, *more_seed] if more_seed else seed,
                on_change,
            )

        sample = cropped(position, config.on_change)
        if generator.random() < config.mix:  # CutMix.
            other = cropped(int(generator.integers(count)), config.on_change, 2)
            room = np.minimum(sample.change.shape, other.change.shape)
            size = (room * generator.uniform(0.3, 1, 2)).astype(int)
            where = np.zeros(room, np.uint8)
            where[Window(*generator.integers(room - size + 1), *size).slices] = 1
            sample = _pasted(other, sample, where)
        for layer in range(config.patchwork):
            other = cropped(int(placing.integers(count)), config.on_change, 6, layer)
            sample = _pasted(other, sample, _patches(sample, other, placing))
        if with_change and generator.random() < config.paste:
            other = cropped(position, 1, 5)
            height, width = np.minimum(sample.change.shape, other.change.shape)
            # With some of their surroundings, or the edge of what is pasted would give the change away.
            objects = cv2.dilate((other.change[:height, :width] == 1).view(np.uint8), np.ones((9, 9), np.uint8))
            sample = _pasted(other, sample, objects)
        return sample

    def _jitter(self, image: np.ndarray, date: int, generator: np.random.Generator) -> np.ndarray:
        """Contrast and brightness, of all bands together and half as much of each alone.

        In units of the bands' spread, and unclipped, since albumentations' colour transforms assume RGB in 0..1.
        """
        mean, std, jitter = self.normalisation.mean[date], self.normalisation.std[date], self.config.colour_jitter
        draws = generator.uniform(-1, 1, (2, 1)) + generator.uniform(-0.5, 0.5, (2, len(mean)))
        contrast, brightness = jitter * draws[0], (jitter + self.config.brightness_jitter) * draws[1]
        return rescaled(image, 1 + contrast, brightness * std - contrast * mean)


def _patches(below: Sample[np.ndarray], above: Sample[np.ndarray], generator: np.random.Generator) -> np.ndarray:
    """A uint8 mask of random blobs. Where they cut through samples, a network gets to see a boundary."""
    height, width = np.minimum(below.change.shape, above.change.shape)
    cells = int(generator.integers(3, 10))
    noise = cv2.resize(generator.standard_normal((cells, cells)), (width, height), interpolation=cv2.INTER_CUBIC)
    return (noise > 0).view(np.uint8)


def _pasted(source: Sample[np.ndarray], target: Sample[np.ndarray], where: np.ndarray) -> Sample[np.ndarray]:
    """`where` is a uint8 mask for the upper left corner that both have."""
    corner, result = np.s_[: where.shape[0], : where.shape[1]], []
    for ours, theirs in zip(target, source, strict=True):
        result.append(ours := ours.astype(np.result_type(ours, theirs), "C"))
        pixels = pixel_bytes(theirs[corner].astype(ours.dtype, copy=False))
        whole = f"V{pixels.shape[2]}"  # One copy for each pixel, not one for each band.
        np.copyto(pixel_bytes(ours).view(whole)[corner][..., 0], pixels.view(whole)[..., 0], where=where.view(bool))
    return Sample(*result)


def pad(sample: Sample[np.ndarray], height: int, width: int) -> Sample[np.ndarray]:
    """Grow to at least this size. What is added is no-data, and so in no loss."""
    extra = [(0, max(0, wanted - length)) for wanted, length in zip((height, width), sample.change.shape, strict=True)]
    if not (extra[0][1] or extra[1][1]):
        return sample
    images = [np.pad(image, [*extra, (0, 0)]) for image in sample[:2]]
    return Sample(*images, *(np.pad(ids, extra, constant_values=UNKNOWN) for ids in sample[2:]))
