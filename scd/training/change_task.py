"""All that a run needs before its first step. Every mistake in its input shows here."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from scd.checkpoint import Checkpoint, load_checkpoint
from scd.config import TrainConfig
from scd.data.augment import Augmenter
from scd.data.conditions import Conditions, read_conditions
from scd.data.dataset import DatasetFiles
from scd.data.loader import TrainingBatches
from scd.data.pairs import Pair
from scd.data.sampling import sampling_weights
from scd.data.splits.checked import training_splits
from scd.data.splits.drawing import Splits
from scd.data.splits.leaks import Seen, copies_of
from scd.data.synthetic import with_synthetic_pairs
from scd.data.unlabelled import say_if_pretrained_on
from scd.devices.process_group import ProcessGroup
from scd.devices.runtime import Runtime
from scd.errors import UserError
from scd.evaluation.level_results import training_levels
from scd.evaluation.scoring import validate
from scd.inference.networks import task_difference
from scd.inference.predictor import Predictor
from scd.metadata import CheckpointMetadata
from scd.metrics.scores import compute_scores, deciding_score, ranking_score
from scd.models import UNetSpec, build_model, is_level_classifier, with_unet_read
from scd.models.building import without_pretraining
from scd.models.contract import is_plugin_network
from scd.outputs.run_folder import LAST
from scd.outputs.writing import write_config
from scd.reporting.tracker import flat_scores
from scd.training.contract_check import check_round_trip
from scd.training.earlier_runs import open_for_training
from scd.training.finetune import load_starting_weights
from scd.training.metadata import choose_normalisation, network_metadata
from scd.training.objectives import ChangeObjective, LevelObjective
from scd.training.provenance import resumed_splits, run_provenance
from scd.training.recipe import fitted_recipe
from scd.training.spectral_teacher import training_reader
from scd.training.task import Progress, Record
from scd.training.trainer import Trainer


@dataclass(frozen=True)
class ChangeTask:
    """The loop's `Task` for `scd train`. `description` is of the network before any epoch."""

    config: TrainConfig
    folder: Path
    group: ProcessGroup
    dataset: DatasetFiles
    splits: Splits
    left_out: list[Pair]
    conditions: Conditions
    batches: TrainingBatches
    trainer: Trainer
    description: CheckpointMetadata
    resumed: Progress | None

    @property
    def select_by(self) -> str:
        """The name of the score that chooses the epoch and the threshold."""
        return deciding_score(self.dataset.legend.num_classes, self.config.trainer.select_by)

    def validate(self, epoch: int, stop: Callable[[], bool]) -> Record:
        if is_plugin_network(trained := self.trainer.model):  # Training may have changed state that is not saved.
            check_round_trip(Checkpoint(self.description, trained), trained)
        predictor = Predictor([Checkpoint(self.description, self.trainer.result)], self.trainer.runtime)
        pairs, workers = self.splits["val"], self.config.trainer.workers
        (confusion,) = validate(predictor, self.dataset, pairs, workers, self.group, [predictor.threshold], stop)
        return flat_scores(compute_scores(confusion, self.dataset.legend.names), "val")

    def selection_score(self, record: Record) -> float:
        """The value that chooses `best.pt`; higher is better."""
        score = record[f"val/{self.select_by}"]
        return ranking_score(score, record["val/OA"], has_change=record["val/change_recall"] is not None)

    def save(self, name: str, history: list[Record], training: dict[str, Any] | None) -> None:
        provenance = self.description.provenance and replace(self.description.provenance, history=history)
        Checkpoint(replace(self.description, provenance=provenance), self.trainer.result, training).save(
            self.folder / name
        )


def prepare_task(config: TrainConfig, folder: Path, runtime: Runtime, group: ProcessGroup) -> ChangeTask:
    """Open and check the data, and build the network and its trainer: anew, or as `last.pt` left them."""
    resumed = load_checkpoint(folder / LAST) if group.on_main((folder / LAST).exists) else None
    source = load_checkpoint(config.init, same_outputs=False) if config.init and not resumed else None
    teacher = Predictor.load(config.teacher, str(runtime.device), runtime.precision) if config.teacher else None

    dataset = open_for_training(config, group.on_main(lambda: with_synthetic_pairs(config.data, folder)))
    if resumed and not resumed.description.imagery:  # Before version 3, training read past these.
        dataset.read_with(
            replace(
                dataset.reader.options,
                bands=tuple(config.data.bands or ()) or None,
                colours=None,
                scaling="stored",
                find_fill=False,
            )
        )
    conditions = read_conditions(config.conditions, dataset.pairs)
    group.on_main(lambda: dataset.check(dataset.declared_pairs))  # First, so that the others find it cached.
    dataset.check(dataset.declared_pairs)
    if resumed and (provenance := resumed.description.provenance):
        splits, spec = resumed_splits(dataset, provenance), without_pretraining(resumed.description.model)
        left_out = _left_out(dataset, splits)
        description = replace(resumed.description, provenance=replace(provenance, device=runtime.device.type))
    else:
        ancestors = [own.seen for one in (source, teacher) if one and (own := one.description.provenance)]
        inherited = Seen(
            [trace for one in ancestors for trace in one.traces], [size for one in ancestors for size in one.windows]
        )
        splits, left_out = training_splits(dataset, inherited)
        facts = [dataset.facts[pair] for pair in splits["train"]]
        config = fitted_recipe(config, facts, dataset.legend.num_classes, source.description if source else None)
        if config.derived:
            group.on_main(lambda: write_config(folder, config.plain()))
        spec = with_unet_read(config.model)
        if isinstance(unet := spec.get("unet"), UNetSpec) and spec["pretrained"]:
            say_if_pretrained_on(dataset, splits, unet.fingerprints)
        swaps = config.augment.swap_dates
        normalisation = choose_normalisation(spec, facts, swaps)
        levels = training_levels(facts, config.data.levels) if is_level_classifier(spec) else None
        if levels and (config.augment.crop or config.augment.final_crop):
            raise UserError(
                "augment.crop: levels count the objects in whole pairs. Cut those with data.window instead."
            )
        spec |= {"levels": len(levels.limits) + 1} if levels else {}
        description = replace(
            network_metadata(spec, dataset, splits["train"], normalisation, swaps),
            provenance=run_provenance(config, dataset, splits, inherited, runtime),
            levels=levels,
        )
    if teacher:
        _check_teacher(teacher.description, description, config.augment.swap_dates)
        teacher.use_legend(dataset.legend)

    batches = TrainingBatches(
        splits["train"],
        training_reader(dataset, splits["train"]),
        Augmenter(config.augment, description.normalisation, dataset.has_samples),
        sampling_weights([dataset.facts[pair] for pair in splits["train"]], config.data.sampling),
        config.trainer,
        config.seed,
        runtime.device,
        group,
        [position for position, pair in enumerate(splits["train"]) if dataset.facts[pair].object_count],
    )
    model = _starting_model(
        without_pretraining(description.model) if source else spec, description, source, config.seed
    )
    if is_plugin_network(model):
        check_round_trip(Checkpoint(description, model), model)
    objective = (
        LevelObjective(model, description.normalisation, runtime, description.levels.limits)
        if description.levels
        else ChangeObjective(model, description.normalisation, runtime, group, config.loss, teacher)
    )
    trainer = Trainer(objective, config, batches.total_steps, group)
    return ChangeTask(
        config, folder, group, dataset, splits, left_out, conditions, batches, trainer, description, _progress(resumed)
    )


def _left_out(dataset: DatasetFiles, splits: Splits) -> list[Pair]:
    """As `training_splits` found them, when the run began."""
    held_out = [pair for split, pairs in splits.items() if split != "train" for pair in pairs]
    used = {*splits["train"], *held_out}
    return copies_of(dataset.facts, [pair for pair in dataset.splits().get("train", []) if pair not in used], held_out)


def _check_teacher(teacher: CheckpointMetadata, student: CheckpointMetadata, swaps_dates: bool) -> None:
    if student.levels:
        raise UserError("teacher: a level classifier learns from the labels alone. Leave it out.")
    if difference := task_difference(teacher, student):
        raise UserError(f"teacher: it and this run have different {difference}.")
    if swaps_dates and not (teacher.provenance and teacher.provenance.settings.get("augment.swap_dates")):
        raise UserError("teacher: it has never seen swapped dates, and would mislead. Set augment.swap_dates=false.")


def _progress(last: Checkpoint | None) -> Progress | None:
    if last and last.training and last.description.provenance:
        return Progress(last.description.provenance.history, last.training, last.model.state_dict())
    return None


def _starting_model(
    spec: dict[str, Any], description: CheckpointMetadata, source: Checkpoint | None, seed: int
) -> nn.Module:
    torch.manual_seed(seed)
    model = build_model(spec, description.legend.num_classes, description.normalisation.bands)
    if source:
        load_starting_weights(model, description.model, description.legend, source)
    return model
