"""Whether scenes are like the checkpoint's training data. A network fails silently on what is not."""

from dataclasses import dataclass

import cv2
import numpy as np

from scd.checkpoint import CheckpointMetadata
from scd.errors import UserError
from scd.raster.images import rescaled
from scd.raster.pixel_area import pixel_size
from scd.scenes.inputs import PairFiles
from scd.scenes.scene import Patch, Scene

_SIZE_FACTOR = 2.5
_BRIGHTER, _DARKER, _SPREADS_OFF = 4, 8, 5
_SOLID = np.ones((32, 32), np.uint8)
_OVERRIDE = "To go on all the same, pass strict=false."


def check_pixel_size(scene: Scene, trained: float | None, is_chosen: bool) -> None:
    """Unless the user has chosen the map's pixel size, a coarse second date counts too."""
    if not (trained and (size := pixel_size(scene.grid))):
        return
    finest_after = size if is_chosen else min(pixel_size(source.grid) or size for source in scene.dates[1])
    for own, sources in zip((size, max(size, finest_after)), scene.dates, strict=True):
        if not 1 / _SIZE_FACTOR <= own / trained <= _SIZE_FACTOR:
            raise UserError(
                f"{sources[0].path}: its pixels cover {own:.3g} m, and the training data's {trained:.3g} m. "
                f"Resample with pixel_size={trained:.3g}, or train on imagery like this. {_OVERRIDE}"
            )


def check_for_fill(patches: list[Patch], files: PairFiles) -> None:
    """A black border at one date only would be mapped as change."""
    for patch in patches:
        black = [~image.any(2) & (patch.nodata == 0) for image in patch[:2]]
        for date, paths in enumerate(files.dates):
            if cv2.erode((black[date] & ~black[1 - date]).view(np.uint8), _SOLID, borderValue=0).any():
                raise UserError(
                    f"{paths[0]}: a part of it is 0 in every band, where the other date has imagery. "
                    f"If that means no data, pass nodata=0. {_OVERRIDE}"
                )


def sample_values(patches: list[Patch]) -> list[np.ndarray]:
    """Each date's (pixels, bands), without no-data and black borders."""
    samples = [np.concatenate([patch[date][patch.nodata == 0][::3] for patch in patches]) for date in (0, 1)]
    return [values[values.any(1)].astype(np.float32) for values in samples]


def check_values(samples: list[np.ndarray], description: CheckpointMetadata, names: list[str]) -> None:
    normalisation = description.normalisation
    for values, mean, std, name in zip(samples, normalisation.mean, normalisation.std, names, strict=True):
        if not len(values):
            continue
        low, middle, high = np.percentile(values, (2, 50, 98), axis=0)
        level = np.abs([low, high]).max() / (np.abs(mean) + 2 * np.array(std)).max()
        if not 1 / _DARKER <= level <= _BRIGHTER or (np.abs(middle - mean) > _SPREADS_OFF * np.array(std)).any():
            raise UserError(
                f"{name}: most of its values lie from {low.min():.4g} to {high.max():.4g}, but the training data's "
                f"were {np.mean(mean):.4g} ± {np.mean(std):.4g}. Declare any fill value with nodata=VALUE, convert the "
                f"images, or pass match_values=true to give each band the training data's mean and spread. {_OVERRIDE}"
            )


@dataclass(frozen=True)
class ValueMatch:
    """A gain and an offset by date and band, which give scenes the training data's mean and spread."""

    gains: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, samples: list[np.ndarray], description: CheckpointMetadata) -> "ValueMatch":
        if not all(len(values) for values in samples):
            raise UserError("match_values: the sampled parts of the scenes hold no data. Narrow them down with aoi=.")
        mean, std = (np.array([measure(values, 0, float) for values in samples]) for measure in (np.mean, np.std))
        gains = description.normalisation.std / np.where(std > 0, std, 1)
        return cls(gains.astype(np.float32), (description.normalisation.mean - gains * mean).astype(np.float32))

    def __call__(self, patch: Patch) -> Patch:
        first, second = (rescaled(patch[date], self.gains[date], self.offsets[date]) for date in (0, 1))
        return Patch(first, second, patch.nodata)
