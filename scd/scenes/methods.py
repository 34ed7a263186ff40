"""The ways from a tile's pixels to probabilities of change: a network, or IR-MAD."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from scd.devices.runtime import Runtime
from scd.inference.checks import ValueMatch, without_outliers
from scd.inference.predictor import Predictor
from scd.legend import BINARY, Legend
from scd.raster.dates import Patch
from scd.raster.nodata import is_black
from scd.scenes.plan import PlannedPair
from scd.scenes.screening import Screen
from scd.scenes.tiling import Tile

_AHEAD = 4


class ReadTile(NamedTuple):
    """A tile of a pair, with its pixels."""

    pair: PlannedPair
    tile: Tile
    patch: Patch


class TilePrediction(NamedTuple):
    """`patch` has all the tile's no-data. `probabilities` is (1 + 2K, H, W): of change, and of each date's classes."""

    tile: Tile
    patch: Patch
    probabilities: Tensor


@dataclass(frozen=True)
class Decoding:
    """What turns probabilities into maps. `views` is how many they are the mean of."""

    legend: Legend
    threshold: float
    views: int = 1
    same_class_change: bool = True


class Method(Protocol):
    """`context` is what `summary.json` says of it, with its `method` and `runtime`.

    It takes `batch_pixels` at once, and each worker is given `ahead` batches in advance.
    """

    decoding: Decoding
    runtime: Runtime
    context: dict[str, Any]
    batch_pixels: int
    ahead: int

    def __call__(self, batch: Sequence[ReadTile]) -> list[TilePrediction]:
        """Predict tiles of one size."""


class NetworkMethod:
    """A checkpoint, an ensemble or an exported network. A tile that the `screen` holds back has no change."""

    def __init__(self, predictor: Predictor, value_match: ValueMatch | None, screen: Screen | None) -> None:
        self.screen = screen
        self.predictor, self.value_match, self.runtime = predictor, value_match, predictor.runtime
        same_class = predictor.description.same_class_change
        self.decoding = Decoding(predictor.legend, predictor.threshold, predictor.views, same_class)
        self.context = {"method": "network", **predictor.context}
        is_cpu = self.runtime.device.type == "cpu"
        self.batch_pixels = 0 if is_cpu else self.runtime.batch_pixels
        # A screen passes few tiles, and each worker must reach one of those while the first is still in the network.
        self.ahead = 4 * _AHEAD if screen and is_cpu else _AHEAD

    def __call__(self, batch: Sequence[ReadTile]) -> list[TilePrediction]:
        description, classes = self.predictor.description, self.predictor.legend.num_classes
        seen = [
            without_outliers(self.value_match(one.patch) if self.value_match else one.patch, description)
            for one in batch
        ]
        # The network still sees black as black, as it did in training.
        patches = [_without_black(one.patch._replace(nodata=own.nodata)) for one, own in zip(batch, seen, strict=True)]
        wanted = {index: seen[index] for index, patch in enumerate(patches) if not patch.nodata.all()}
        if wanted and self.screen:
            wanted = dict(compress(wanted.items(), self.screen.passes(list(wanted.values()))))
        found = dict(zip(wanted, self._probabilities(list(wanted.values())), strict=True)) if wanted else {}
        shape = 1 + 2 * classes * (classes > 1), *patches[0].nodata.shape
        return [
            TilePrediction(
                one.tile, patch, found[index] if index in found else torch.zeros(shape, device=self.runtime.device)
            )
            for index, (one, patch) in enumerate(zip(batch, patches, strict=True))
        ]

    def _probabilities(self, patches: Sequence[Patch]) -> Tensor:
        *dates, change = self.predictor.probabilities(
            *(self.runtime.upload(np.stack(arrays)) for arrays in zip(*patches, strict=True))
        )
        return torch.cat([values for values in (change, *dates) if values is not None], 1)


class IrmadMethod:
    """Each pair brings its own fit."""

    batch_pixels, ahead = 0, _AHEAD

    def __init__(self, threshold: float | None) -> None:
        self.decoding, self.runtime = Decoding(BINARY, threshold or 0.5), Runtime.choose("cpu", "fp32")
        self.context = {"method": "irmad", "runtime": "cpu, IR-MAD", "threshold": self.decoding.threshold}

    def __call__(self, batch: Sequence[ReadTile]) -> list[TilePrediction]:
        return [self._predict(pair, tile, _without_black(patch)) for pair, tile, patch in batch]

    def _predict(self, pair: PlannedPair, tile: Tile, patch: Patch) -> TilePrediction:
        if pair.irmad is None:  # It has next to no ground.
            return TilePrediction(tile, patch._replace(nodata=patch.nodata | 255), torch.zeros(1, *patch.nodata.shape))
        return TilePrediction(tile, patch, torch.from_numpy(pair.irmad.score(patch))[None])


def _without_black(patch: Patch) -> Patch:
    """Black at both dates is no ground."""
    return patch._replace(nodata=patch.nodata | (is_black(patch.image1) & is_black(patch.image2)))
