"""Scenes through the network tile by tile, and out again as strips of finished maps."""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scd.config import Measure
from scd.inference.checks import without_outliers
from scd.inference.predictor import Predictor
from scd.inference.uncertainty import uncertainty
from scd.models.output import ChangeProbabilities
from scd.raster.dates import Patch
from scd.raster.grid import Grid
from scd.raster.nodata import is_black
from scd.raster.writing import MAPS, Strip
from scd.scenes.tiling import Blender, Tile


class TilePrediction(NamedTuple):
    """`probabilities` is (1 + 2K, H, W): of change, and of each date's classes if the network has any."""

    tile: Tile
    patch: Patch
    probabilities: Tensor


def predict_tile(
    predictor: Predictor, prepare: Callable[[Patch], Patch] | None, job: tuple[Tile, Patch]
) -> TilePrediction:
    """Run the network on one tile. `prepare` changes its values first."""
    tile, patch = job
    classes, device = predictor.legend.num_classes, predictor.runtime.device
    seen = without_outliers(prepare(patch) if prepare else patch, predictor.description)
    # Black at both dates is no ground. The network still sees it as black, as it did in training.
    patch = patch._replace(nodata=seen.nodata | (is_black(patch.image1) & is_black(patch.image2)))
    if patch.nodata.all():
        empty = torch.zeros(1 + 2 * classes * (classes > 1), *patch.nodata.shape, device=device)
        return TilePrediction(tile, patch, empty)
    batch = (torch.from_numpy(array)[None].to(device) for array in seen)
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
    labels = predictor.decode(probabilities, nodata)[:2]
    fractions = values[:, 0], uncertainty(probabilities, predictor.threshold, predictor.views, measure)
    return torch.cat([*labels, *((100 * fraction).add_(0.5).byte() | nodata for fraction in fractions)])
