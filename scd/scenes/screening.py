"""Sparing the network the tiles in which a level classifier sees no change."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from scd.checkpoint import load_checkpoint
from scd.errors import UserError
from scd.inference.level_predictor import LevelPredictor
from scd.inference.networks import image_difference
from scd.inference.predictor import Predictor
from scd.raster.dates import Patch
from scd.scenes.tiling import Tiling


class Screen:
    """It looks at a tile in parts of the size that it was trained on. `verdicts` say of each tile if it passed."""

    def __init__(self, path: Path, network: Predictor, tile: int) -> None:
        checkpoint = load_checkpoint(path)
        if not (levels := checkpoint.description.levels):
            raise UserError(
                f"screen: {path} is a change network, and has no cut-off. "
                f"Choose one for it with: scd train model=counting init={path} data.root=DIR"
            )
        if difference := image_difference(checkpoint.description, network.description):
            raise UserError(f"screen: it and the checkpoint take different {difference}.")
        if not levels.hold_for(min(tile, levels.side)):
            raise UserError(
                f"screen: its cut-off holds for parts of {levels.side} px. Pass tile={levels.side} or more."
            )
        self.classifier = LevelPredictor(checkpoint, network.runtime)
        self.verdicts: list[bool] = []

    def passes(self, patches: Sequence[Patch]) -> list[bool]:
        """Whether each of these tiles, all of one size, may hold change."""
        levels, upload = self.classifier.levels, self.classifier.runtime.upload
        windows = [part.window for part in Tiling(levels.side, 0).tiles(*patches[0].nodata.shape)]
        image1, image2, nodata = (
            upload(np.stack([array[window.slices] for array in arrays for window in windows]))
            for arrays in zip(*patches, strict=True)
        )
        chances = self.classifier.chances(image1, image2, nodata).reshape(len(patches), -1)
        verdicts = (chances >= levels.cut_off).any(1).tolist()
        self.verdicts.extend(verdicts)
        return verdicts

    def summary(self) -> dict[str, float]:
        """What `summary.json` says of it. Tiles without data are not counted."""
        counts = {"tiles": len(self.verdicts), "skipped": self.verdicts.count(False)}
        return counts | {"cut_off": self.classifier.levels.cut_off}
