"""Scenes through the network tile by tile, and out again as strips of finished maps."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scd.config import Measure
from scd.inference.predictor import Predictor
from scd.inference.uncertainty import uncertainty
from scd.models.output import ChangeProbabilities
from scd.raster.files import Grid
from scd.scenes.maps import MAPS, Strip
from scd.scenes.scene import Patch
from scd.scenes.tiling import Blender, Tile


class TilePrediction(NamedTuple):
    """`probabilities` is (1 + 2K, H, W): of change, and of each date's classes if the network has any."""

    tile: Tile
    patch: Patch
    probabilities: Tensor


def predict_tile(
    predictor: Predictor, prepare: Callable[[Patch], Patch] | None, job: tuple[Tile, Patch]
) -> TilePrediction:
    tile, patch = job
    classes, device = predictor.legend.num_classes, predictor.runtime.device
    if patch.nodata.all():
        return TilePrediction(
            tile, patch, torch.zeros(1 + 2 * classes * (classes > 1), *patch.nodata.shape, device=device)
        )
    batch = (torch.from_numpy(array)[None].to(device) for array in (prepare(patch) if prepare else patch))
    *dates, change = predictor.probabilities(*batch)
    return TilePrediction(tile, patch, torch.cat([values[0] for values in (change, *dates) if values is not None]))


def strips(seen: Iterable[TilePrediction], grid: Grid, predictor: Predictor, measure: Measure) -> Iterator[Strip]:
    """`seen` are one scene's tiles, in order."""
    blender = Blender()
    for tile, patch, probabilities in seen:
        top, left, height, width = tile.block
        if left == 0:
            maps = np.empty((len(MAPS), height, grid.width), np.uint8)
        nodata = torch.from_numpy(patch.nodata[tile.block_slices]).to(probabilities.device)
        block = _decode_block(blender.add(tile, probabilities)[None], nodata[None], predictor, measure)
        maps[:, :, left : left + width] = block.cpu().numpy()
        if left + width == grid.width:
            yield Strip(top, maps)


def _decode_block(values: Tensor, nodata: Tensor, predictor: Predictor, measure: Measure) -> Tensor:
    first, second = values[:, 1:].chunk(2, 1) if values.shape[1] > 1 else (None, None)
    probabilities = ChangeProbabilities(first, second, values[:, :1])
    labels = probabilities.decode(predictor.threshold, nodata)[:2]
    fractions = values[:, 0], uncertainty(probabilities, predictor.threshold, predictor.views, measure)
    return torch.cat([*labels, *((100 * fraction).add_(0.5).byte() | nodata for fraction in fractions)])
