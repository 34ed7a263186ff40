"""Scoring a level classifier, and choosing its cut-off as a screen."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from scd.data.dataset import DatasetFiles
from scd.data.loader import scoring_batches
from scd.data.pairs import Pair, unique_names
from scd.data.splits.levels import level_limits, level_names, levels_of
from scd.data.survey.facts import PairFacts
from scd.devices.process_group import ALONE, ProcessGroup
from scd.errors import UserError
from scd.evaluation.selection import Selection
from scd.inference.level_predictor import LevelPredictor
from scd.metadata import Levels
from scd.metrics.breakdown import level_scores
from scd.outputs.run_folder import LEVELS_TASK, RESULTS_VERSION


def training_levels(facts: Sequence[PairFacts], count: int) -> Levels:
    """Up to `count` levels that hold about as many of the training pairs each."""
    if not (limits := level_limits([one.object_count for one in facts], count)):
        raise UserError("All training pairs have the same number of changed objects, so there are no levels to tell.")
    return Levels(limits, _usual_side(facts))


@dataclass(frozen=True)
class LevelResults:
    """Each pair's name, true and predicted level, chance of change, and truly changed pixels."""

    names: list[str]
    true: list[int]
    predicted: np.ndarray
    chances: np.ndarray
    changed: np.ndarray

    @classmethod
    def predict(
        cls,
        predictor: LevelPredictor,
        dataset: DatasetFiles,
        pairs: Sequence[Pair],
        workers: int | None = None,
        group: ProcessGroup = ALONE,
    ) -> LevelResults:
        """`pairs` must have been checked."""
        runtime, facts = predictor.runtime, [dataset.facts[pair] for pair in pairs]
        if not predictor.levels.hold_for(side := _usual_side(facts)):
            raise UserError(
                f"Its levels count the objects in {predictor.levels.side} px pairs, and these have {side} px. "
                f"Larger ones can be cut with data.window={predictor.levels.side}."
            )
        if dataset.reader.change_only:
            raise UserError(
                "It knows only change, and this dataset's objects are told apart by class. Use data=binary."
            )
        found, by_class = np.zeros((2, len(pairs))), dataset.legend.num_classes > 1
        for positions, batch in scoring_batches(dataset, pairs, runtime.batch_pixels, runtime.device, workers, group):
            found[:, positions] = predictor(batch.image1, batch.image2, batch.nodata, batch.change, by_class)
        predicted, chances = np.sum(group.gather(found), 0)
        true = levels_of([one.object_count for one in facts], predictor.levels.limits)
        changed = np.array([one.pixels_with_change(1) for one in facts])
        return cls(unique_names(pairs), true, predicted.astype(int), chances, changed)

    def scores(self, levels: Levels) -> dict[str, Any]:
        """Accuracy, macro F1 and the confusion matrix."""
        return level_scores(self.true, self.predicted.tolist(), len(levels.limits) + 1)

    def cut_off(self, kept: float) -> float:
        """It skips as many unchanged pairs as keeping this share of the changed pixels allows, and is no higher.

        Without any changed pixels, it passes everything.
        """
        order = np.argsort(self.chances, kind="stable")
        changed = self.changed[order]
        allowed = np.searchsorted(np.cumsum(changed), (1 - kept) * changed.sum())
        if not (unchanged := np.flatnonzero(changed[:allowed] == 0)).size:
            return 0.0
        # Between two pairs, so that rounding on another device moves neither across it.
        return float(self.chances[order][unchanged[-1] : unchanged[-1] + 2].mean())

    def metrics(self, predictor: LevelPredictor, levels: Levels, selection: Selection) -> dict[str, Any]:
        """What `metrics.json` holds."""
        passed, trained = self.chances >= levels.cut_off, predictor.description.provenance
        return {
            "version": RESULTS_VERSION,
            "task": LEVELS_TASK,
            "split": selection.split,
            "pairs": len(selection.pairs),
            "trained_on": selection.trained_on,
            "left_out": [pair.name for pair in selection.left_out],
            "limits": levels.limits,
            "levels": level_names(levels.limits),
            **self.scores(levels),
            "screen": {
                "cut_off": levels.cut_off,
                "skipped": float(1 - passed.mean()),
                "kept": float(self.changed[passed].sum() / self.changed.sum()) if self.changed.any() else None,
            },
            "runtime": str(predictor.runtime),
            "epoch": trained and trained.epoch,
            "seed": trained and trained.seed,
            "settings": trained.settings if trained else {},
            "origin": trained.origin if trained else {},
        }


def _usual_side(facts: Sequence[PairFacts]) -> int:
    return round(float(np.median([one.height * one.width for one in facts])) ** 0.5)
