"""Training a level classifier, or making one of a change network, and giving either its cut-off as a screen."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from scd.checkpoint import Checkpoint, load_checkpoint
from scd.config import TrainConfig
from scd.data.dataset import DatasetFiles
from scd.devices.process_group import ProcessGroup
from scd.devices.runtime import Runtime
from scd.errors import UserError
from scd.evaluation.compatibility import check_images, open_as_trained
from scd.evaluation.level_results import LevelResults, training_levels
from scd.evaluation.selection import Selection, select_pairs
from scd.inference.level_predictor import LevelPredictor
from scd.inference.networks import check_makes_maps
from scd.models.building import build_model, is_level_classifier, without_pretraining
from scd.outputs.run_folder import BEST
from scd.reporting.levels import report_levels
from scd.terminal import say
from scd.training.change_task import ChangeTask
from scd.training.task import Record

# Of val's changed pixels, the share that lies in the pairs which a screen passes. A change network may lose more,
# since most of what it misses would be missed by the network behind it too.
_KEPT_BY_CLASSIFIER, _KEPT_BY_COUNTING = 0.98, 0.95


class LevelTask(ChangeTask):
    """The loop's `Task` for a level classifier."""

    def validate(self, epoch: int, stop: Callable[[], bool]) -> Record:
        predictor = LevelPredictor(Checkpoint(self.description, self.trainer.result), self.trainer.runtime)
        pairs, workers = self.splits["val"], self.config.trainer.workers
        scores = LevelResults.predict(predictor, self.dataset, pairs, workers, self.group).scores(predictor.levels)
        return {f"val/{name}": scores[name] for name in ("accuracy", "macro_F1")}

    def selection_score(self, record: Record) -> float:
        return record["val/macro_F1"]


def fit_counting(config: TrainConfig, folder: Path, runtime: Runtime, group: ProcessGroup) -> dict[str, Any]:
    """`model=counting`: the network of `init` stays as it is, and gains levels and a cut-off."""
    if not config.init:
        raise UserError("model=counting counts the objects that a change network finds. Give one as init=FILE.")
    source = load_checkpoint(config.init)
    check_makes_maps(description := source.description)
    dataset = open_as_trained(config.data, description)
    training, val, reported = (select_pairs(dataset, split, description.provenance) for split in ("train", "val", None))
    check_images(description, dataset, val.pairs)
    levels = training_levels([dataset.facts[pair] for pair in training.pairs], config.data.levels)
    # A second view would double its cost, and a screen is there to be cheap.
    spec = description.model | ({"half_turn": False} if "half_turn" in description.model else {})
    model = build_model(without_pretraining(spec), description.legend.num_classes, description.normalisation.bands)
    model.load_state_dict(source.model.state_dict())
    counter = Checkpoint(replace(description, model=spec, levels=levels), model.eval())
    return finish_classifier(counter, dataset, val, reported, folder, runtime, group)


def finish_classifier(
    best: Checkpoint,
    dataset: DatasetFiles,
    val: Selection,
    reported: Selection,
    folder: Path,
    runtime: Runtime,
    group: ProcessGroup,
) -> dict[str, Any]:
    """Choose its cut-off, save it as `best.pt`, and report on it. Returns what `metrics.json` holds."""
    predictor = LevelPredictor(best, runtime)
    on_val = LevelResults.predict(predictor, dataset, val.pairs, group=group)
    kept = _KEPT_BY_CLASSIFIER if is_level_classifier(best.description.model) else _KEPT_BY_COUNTING
    levels = replace(predictor.levels, cut_off=on_val.cut_off(kept))
    group.on_main(lambda: replace(best, description=replace(best.description, levels=levels)).save(folder / BEST))
    results = on_val if reported == val else LevelResults.predict(predictor, dataset, reported.pairs, group=group)
    metrics = results.metrics(predictor, levels, reported)
    metrics |= {"select_by": "macro_F1", "val_score": on_val.scores(levels)["macro_F1"]}
    group.on_main(lambda: report_levels(folder, results, metrics))
    say(f"Weights: {folder / BEST}")
    return metrics
