"""One training run, from its config to its finished folder."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from scd.checkpoint import load_checkpoint
from scd.config import TrainConfig
from scd.data.splits.lists import write_lists
from scd.data.synthetic import SYNTHETIC_FOLDER
from scd.devices.process_group import ProcessGroup
from scd.devices.runtime import Runtime
from scd.evaluation.results import Results, gather_results
from scd.evaluation.scoring import score_model, validate
from scd.evaluation.selection import Selection, reported_split
from scd.inference.predictor import Predictor
from scd.outputs.run_folder import BEST, LISTS, LOG, RESULTS
from scd.reporting.figures import preview_predictions
from scd.reporting.results import report_results
from scd.reporting.tracker import Tracker
from scd.terminal import say
from scd.training.change_task import ChangeTask, prepare_task
from scd.training.job import run_job
from scd.training.loop import Loop
from scd.training.threshold import THRESHOLDS, best_threshold

_OUTPUTS = (BEST, LISTS, SYNTHETIC_FOLDER, *RESULTS)


def train(config: TrainConfig) -> dict[str, Any]:
    """Returns what the run's `metrics.json` holds. That file is written last, and marks a finished run."""
    return run_job(config, _OUTPUTS, _train)


def _train(config: TrainConfig, folder: Path, runtime: Runtime, group: ProcessGroup) -> dict[str, Any]:
    setup = prepare_task(config, folder, runtime, group)
    group.on_main(lambda: write_lists(setup.splits, setup.dataset.pairs, folder / LISTS))
    _introduce(setup)
    loop = Loop(setup, Tracker())
    with loop.tracked():
        loop.run()
        if config.trainer.tune_threshold:
            _tune_threshold(setup, runtime)
        results = _score_best(setup, runtime)
        loop.tracker.log_results(results.metrics, results.tally.examples, results.legend)
    if config.preview:
        preview_predictions(results.tally.examples, results.legend)
    group.on_main(lambda: report_results(folder, results))
    say(f"Weights: {folder / BEST} (epoch {results.metrics['epoch']})")
    return results.metrics


def _introduce(setup: ChangeTask) -> None:
    sizes = ", ".join(f"{len(pairs)} {split}" for split, pairs in setup.splits.items())
    millions = sum(parameter.numel() for parameter in setup.trainer.model.parameters()) / 1e6
    processes = f", in {setup.group.size} processes" if setup.group.size > 1 else ""
    say(f"Training {setup.config.model['name']} ({millions:.1f} M parameters) on {setup.trainer.runtime}{processes}")
    say(f"Pairs: {sizes}. Classes: {', '.join(setup.dataset.legend.names[1:])}.\nRun: {setup.folder}")


def _tune_threshold(setup: ChangeTask, runtime: Runtime) -> None:
    best, workers = load_checkpoint(setup.folder / BEST), setup.config.trainer.workers
    counts = validate(Predictor([best], runtime), setup.dataset, setup.splits["val"], workers, setup.group, THRESHOLDS)
    best = replace(best, description=replace(best.description, threshold=best_threshold(counts)))
    setup.group.on_main(lambda: best.save(setup.folder / BEST))
    say(f"Change threshold, chosen on val: {best.description.threshold}")


def _score_best(setup: ChangeTask, runtime: Runtime) -> Results:
    """As `evaluate` would: chosen on val, and scored on test if there is one."""
    best, split = load_checkpoint(setup.folder / BEST), reported_split(setup.splits) or "val"
    predictor, pairs = Predictor([best], runtime), setup.splits[split]
    tally = score_model(predictor, setup.dataset, pairs, setup.config.trainer.workers, setup.group)
    context = predictor.context | {"left_out_of_train": [pair.name for pair in setup.left_out]}
    history = [json.loads(line) for line in (setup.folder / LOG).read_bytes().splitlines()]
    return gather_results(setup.dataset, Selection(split, pairs, 0), tally, setup.conditions, context, history)
