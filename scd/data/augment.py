"""Random changes to a training sample, the same for its two dates and all its maps."""

import os
import random
from collections.abc import Sequence
from typing import Any

import numpy as np

from scd.config import AugmentConfig
from scd.data.orientation import ORIENTATIONS
from scd.data.reader import Sample
from scd.legend import UNKNOWN

# Otherwise importing it asks the network for a newer version.
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"
import albumentations as A

_TARGETS = ("image", "image2", "mask", "label2", "change", "nodata")


class _TurnAndFlip(A.DualTransform):
    """`A.D4`, through OpenCV."""

    def get_params(self) -> dict[str, Any]:
        return {"orientation": self.py_random.choice(ORIENTATIONS)}

    def apply(self, array: np.ndarray, **params: Any) -> np.ndarray:
        return params["orientation"].apply(array)


class Augmenter:
    def __init__(self, config: AugmentConfig) -> None:
        self.crop = config.crop
        steps = [A.RandomCrop(config.crop, config.crop)] if config.crop else []
        if config.turns_and_flips:
            steps.append(_TurnAndFlip(p=1))
        targets = {"image2": "image", "label2": "mask", "change": "mask", "nodata": "mask"}
        self.steps = A.Compose(steps, additional_targets=targets, strict=True, is_check_shapes=False)

    def __call__(self, sample: Sample[np.ndarray], seed: Sequence[int]) -> Sample[np.ndarray]:
        """The result depends on `seed` alone, not on the worker or the order of calls."""
        if self.crop:
            sample = pad(sample, self.crop, self.crop)
        self.steps.set_random_state(np.random.default_rng(seed), random.Random(str(seed)))
        result = self.steps(**dict(zip(_TARGETS, sample, strict=True)))
        return Sample(*(result[target] for target in _TARGETS))


def pad(sample: Sample[np.ndarray], height: int, width: int) -> Sample[np.ndarray]:
    """Grow to at least this size. What is added is no-data, and so in no loss."""
    extra = [(0, max(0, wanted - length)) for wanted, length in zip((height, width), sample.change.shape, strict=True)]
    if not (extra[0][1] or extra[1][1]):
        return sample
    images = [np.pad(image, [*extra, (0, 0)]) for image in sample[:2]]
    return Sample(*images, *(np.pad(ids, extra, constant_values=UNKNOWN) for ids in sample[2:]))
