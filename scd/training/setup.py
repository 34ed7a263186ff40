"""All that a run needs before its first step. Every mistake in its input shows here."""

from dataclasses import dataclass
from pathlib import Path
from statistics import median

import torch
from torch import nn

from scd.checkpoint import Checkpoint, Description, Provenance, load_checkpoint
from scd.config import TrainConfig
from scd.data.augment import Augmenter
from scd.data.conditions import Conditions, read_conditions
from scd.data.dataset import Dataset
from scd.data.ground import pixel_size
from scd.data.loader import TrainingBatches
from scd.data.normalisation import Normalisation
from scd.data.pairs import Pair, spread
from scd.data.rasters import read_grid
from scd.data.sampling import sampling_weights
from scd.data.splits import Splits
from scd.data.synthetic import with_synthetic_pairs
from scd.errors import UserError
from scd.group import Group
from scd.inference.networks import task_difference
from scd.inference.predictor import Predictor
from scd.models import build_model
from scd.runs import LAST
from scd.runtime import Runtime
from scd.training.finetune import load_starting_weights
from scd.training.provenance import describe_origin, inheritance
from scd.training.splits import training_splits
from scd.training.trainer import Trainer


@dataclass(frozen=True)
class Setup:
    """`resumed` is the run's `last.pt`, if it has one. `description` is of the network before any epoch."""

    config: TrainConfig
    folder: Path
    group: Group
    dataset: Dataset
    splits: Splits
    left_out: list[Pair]
    conditions: Conditions
    batches: TrainingBatches
    trainer: Trainer
    description: Description
    resumed: Checkpoint | None


def set_up(config: TrainConfig, folder: Path, runtime: Runtime, group: Group) -> Setup:
    if config.trainer.batch_size < group.size:
        raise UserError(f"trainer.batch_size is shared among the {group.size} processes, and must be at least that.")
    resumed = load_checkpoint(folder / LAST) if group.on_main((folder / LAST).exists) else None
    source = load_checkpoint(config.init) if config.init and not resumed else None
    teacher = Predictor.load(config.teacher, str(runtime.device), runtime.precision) if config.teacher else None
    inherited = inheritance(resumed, [ancestor.description for ancestor in (source, teacher) if ancestor])

    dataset = Dataset(group.on_main(lambda: with_synthetic_pairs(config.data, folder)))
    conditions = read_conditions(config.conditions, dataset.pairs)
    group.on_main(lambda: dataset.check(dataset.declared_pairs))  # First, so that the others find it cached.
    splits, left_out = training_splits(dataset, *inherited)
    provenance = describe_origin(
        config, dataset, splits, inherited, runtime, resumed.description.provenance if resumed else None
    )
    description = _describe(config, dataset, splits["train"], provenance)
    if teacher and (difference := task_difference(teacher.description, description)):
        raise UserError(f"teacher: it and this run have different {difference}.")

    batches = TrainingBatches(
        splits["train"],
        dataset.reader,
        Augmenter(config.augment, description.normalisation),
        sampling_weights([dataset.facts[pair] for pair in splits["train"]], config.data.sampling),
        config.trainer,
        config.seed,
        runtime.device,
        group,
    )
    model = _starting_model(config, description, source, needs_pretrained=not (resumed or source))
    total_steps = config.trainer.epochs * batches.steps_per_epoch
    trainer = Trainer(model, description.normalisation, config, total_steps, runtime, group, teacher)
    return Setup(config, folder, group, dataset, splits, left_out, conditions, batches, trainer, description, resumed)


def _describe(config: TrainConfig, dataset: Dataset, training: list[Pair], provenance: Provenance) -> Description:
    facts = [dataset.facts[pair] for pair in training]
    spec = {key: value for key, value in config.model.items() if key != "pretrained"}
    if config.augment.swap_dates and len(set(facts[0].formats)) > 1:
        raise UserError(
            f"The dates have {' and '.join(facts[0].formats)}, so they cannot be swapped. Set augment.swap_dates=false."
        )
    normalisation = Normalisation.measure(facts, pooled=config.augment.swap_dates)
    sizes = [size for pair in spread(training, 5) if (size := pixel_size(read_grid(pair.paths[0])))]
    return Description(
        spec,
        dataset.legend,
        normalisation,
        facts[0].formats,
        dataset.config.reading,
        provenance,
        pixel_size=median(sizes) if sizes else None,
    )


def _starting_model(
    config: TrainConfig, description: Description, source: Checkpoint | None, needs_pretrained: bool
) -> nn.Module:
    torch.manual_seed(config.seed)
    spec = config.model if needs_pretrained else description.model
    model = build_model(spec, description.legend.num_classes, description.normalisation.bands)
    if source:
        load_starting_weights(model, spec, description.legend, source)
    return model
