"""One training run, from its config to its finished folder."""

import json
import math
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from rich.progress import Progress, TaskID
from torch import Tensor

from scd.checkpoint import Checkpoint, Description, Provenance, load_checkpoint
from scd.config import TrainConfig
from scd.data.augment import Augmenter
from scd.data.dataset import Dataset
from scd.data.lists import LISTS_FOLDER, write_lists
from scd.data.loader import TrainingBatches
from scd.data.normalisation import Normalisation
from scd.data.reader import Sample
from scd.data.sampling import sampling_weights
from scd.data.synthetic import SYNTHETIC_FOLDER, with_synthetic_pairs
from scd.errors import UserError
from scd.files import output_folder
from scd.inference.predictor import Predictor
from scd.inference.scoring import Scored, score_model
from scd.inference.selection import reported_split
from scd.losses import SemanticChangeLoss
from scd.models import build_model
from scd.reporting.figures import preview_predictions
from scd.reporting.results import METRICS_FILE, PICTURE_FILE, report_results
from scd.reporting.tables import print_epoch
from scd.reporting.tracker import TRACKER_FOLDER, Tracker, flat_scores, tracking
from scd.runtime import Runtime
from scd.terminal import progress_bar, say
from scd.training.splits import training_splits
from scd.training.trainer import Trainer

_LOG, _BEST, _LAST = "metrics.jsonl", "best.pt", "last.pt"
_OUTPUTS = (_LOG, _BEST, _LAST, METRICS_FILE, PICTURE_FILE, LISTS_FOLDER, SYNTHETIC_FOLDER, TRACKER_FOLDER)


def train(config: TrainConfig) -> dict[str, Any]:
    """Returns what the run's `metrics.json` holds."""
    runtime = Runtime.choose(config.trainer.device, config.trainer.precision)
    with output_folder(config.out, Path("runs"), config.plain(), _OUTPUTS, keep_if=_LAST) as folder:
        run = Run(config, runtime, folder)
        with tracking(config.tracker, folder, config.plain()) as tracker:
            return run.report(*run.fit(tracker), tracker)


class Run:
    def __init__(self, config: TrainConfig, runtime: Runtime, folder: Path) -> None:
        self.config, self.runtime, self.folder = config, runtime, folder
        self.dataset = Dataset(with_synthetic_pairs(config.data, folder))
        self.splits, self.left_out = training_splits(self.dataset)
        write_lists(self.splits, self.dataset.pairs, folder / LISTS_FOLDER)
        facts = [self.dataset.facts[pair] for pair in self.splits["train"]]
        self.normalisation = Normalisation.measure(facts)
        self.batches = TrainingBatches(
            self.splits["train"],
            self.dataset.reader,
            Augmenter(config.augment),
            sampling_weights(facts, config.data.sampling),
            batch_size=config.trainer.batch_size,
            seed=config.seed,
            device=runtime.device,
            workers=config.trainer.workers,
        )
        torch.manual_seed(config.seed)
        model = build_model(config.model, self.dataset.legend.num_classes, self.normalisation.bands)
        self.steps = config.trainer.epochs * len(self.batches)
        loss = SemanticChangeLoss(**config.loss.plain())
        self.trainer = Trainer(model, self.normalisation, loss, config.optim, self.steps, runtime)

    def fit(self, tracker: Tracker) -> tuple[int, Scored]:
        """Train every epoch. Returns the best one, and its validation."""
        sizes = ", ".join(f"{len(pairs)} {split}" for split, pairs in self.splits.items())
        parameters = sum(parameter.numel() for parameter in self.trainer.model.parameters())
        say(f"Training {self.config.model['name']} ({parameters / 1e6:.1f} M parameters) on {self.runtime}")
        say(f"Pairs: {sizes}. Classes: {', '.join(self.dataset.legend.names[1:])}. Run: {self.folder}")
        best: tuple[int, Scored] | None = None
        with progress_bar() as bar:
            task = bar.add_task("Training", total=self.steps)
            for epoch in range(1, self.config.trainer.epochs + 1):
                start, rate = time.perf_counter(), self.trainer.schedule.get_last_lr()[0]
                losses = self.trainer.train_epoch(self._batches(epoch, bar, task))
                if not math.isfinite(losses["loss"]):
                    raise UserError(f"The loss was not finite in epoch {epoch}. Try a lower optim.lr.")
                checkpoint = self._checkpoint(epoch)
                validation = self._score(checkpoint, "val")
                if is_best := best is None or self._merit(validation) > self._merit(best[1]):
                    best = epoch, validation
                    checkpoint.save(self.folder / _BEST)
                checkpoint.save(self.folder / _LAST)
                record = {
                    "epoch": epoch,
                    "seconds": time.perf_counter() - start,
                    **{f"train/{name}": value for name, value in (losses | {"lr": rate}).items()},
                    **flat_scores(validation.scores, "val"),
                }
                with (self.folder / _LOG).open("a", encoding="utf-8") as log:
                    print(json.dumps(record, ensure_ascii=False), file=log)
                tracker.log_epoch(record)
                print_epoch(record, is_best)
        assert best is not None
        return best

    def report(self, epoch: int, validation: Scored, tracker: Tracker) -> dict[str, Any]:
        """Score `best.pt` as `evaluate` would: on test if there is one."""
        split = reported_split(self.splits) or "val"
        scored = validation if split == "val" else self._score(load_checkpoint(self.folder / _BEST), split)
        context = {
            "split": split,
            "pairs": len(self.splits[split]),
            "trained_on": 0,
            "left_out_of_train": [pair.name for pair in self.left_out],
            "epoch": epoch,
            "runtime": str(self.runtime),
        }
        if self.config.preview:
            preview_predictions(scored.examples, self.dataset.legend)
        metrics = report_results(self.folder, scored.scores, context, scored.examples, self.dataset.legend)
        tracker.log_results(metrics, scored.examples, self.dataset.legend)
        say(f"Weights: {self.folder / _BEST} (epoch {epoch})")
        return metrics

    def _batches(self, epoch: int, bar: Progress, task: TaskID) -> Iterator[Sample[Tensor]]:
        bar.update(task, description=f"Epoch {epoch}/{self.config.trainer.epochs}")
        for batch in self.batches.epoch(epoch):
            yield batch
            bar.advance(task)

    def _checkpoint(self, epoch: int) -> Checkpoint:
        facts, data = self.dataset.facts, self.dataset.config
        provenance = Provenance(
            {split: {pair.key: facts[pair].fingerprint for pair in pairs} for split, pairs in self.splits.items()},
            drawn=self.dataset.draws_splits or bool(data.lists),
            epoch=epoch,
            device=self.runtime.device.type,
            precision=self.config.trainer.precision,
        )
        spec = {key: value for key, value in self.config.model.items() if key != "pretrained"}
        formats = facts[self.splits["train"][0]].formats
        description = Description(spec, self.dataset.legend, self.normalisation, formats, data.reading, provenance)
        return Checkpoint(description, self.trainer.model)

    def _score(self, checkpoint: Checkpoint, split: str) -> Scored:
        predictor = Predictor(checkpoint, self.runtime)
        return score_model(predictor, self.dataset, self.splits[split], self.config.trainer.workers)

    def _merit(self, scored: Scored) -> float:
        is_binary = self.dataset.legend.num_classes == 1
        merit = scored.scores["change"]["F1"] if is_binary else scored.scores["F_scd"]
        return -math.inf if merit is None else merit
