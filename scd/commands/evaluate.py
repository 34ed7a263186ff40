"""Scoring a checkpoint, or a folder of predictions, into an output folder."""

from pathlib import Path
from typing import Any

from scd.config import EvaluateConfig
from scd.data.conditions import read_conditions
from scd.data.dataset import DatasetFiles
from scd.errors import UserError, join_truncated
from scd.evaluation.compatibility import check_images, open_as_trained
from scd.evaluation.prediction_folder import PredictionFolder
from scd.evaluation.results import Results, gather_results
from scd.evaluation.scoring import score_folder, score_model
from scd.evaluation.selection import Selection, select_pairs
from scd.inference.predictor import Predictor
from scd.outputs.run_folder import MAP_FOLDERS, METRICS, RESULTS
from scd.outputs.writing import output_folder
from scd.reporting.results import report_results
from scd.terminal import say


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns what `metrics.json` holds."""
    if (config.checkpoint is None) == (config.predictions is None):
        raise UserError("Give one of checkpoint=FILE and predictions=DIR.")
    if config.predictions and (config.flips or config.save_maps or config.threshold):
        raise UserError("flips, threshold and save_maps need checkpoint=FILE, not predictions=DIR.")
    outputs = (*RESULTS, *(MAP_FOLDERS if config.save_maps else ()))
    with output_folder(config.out, Path("evaluations"), config.plain(), outputs, keep_if=[METRICS]) as folder:
        results = _score_checkpoint(config, folder) if config.checkpoint else _score_folder(config)
        report_results(folder, results)
    if config.save_maps:
        say(f"Maps:    {join_truncated(folder / name for name in MAP_FOLDERS)}")
    return results.metrics


def _score_folder(config: EvaluateConfig) -> Results:
    assert config.predictions
    dataset = DatasetFiles(config.data)
    conditions = read_conditions(config.conditions, dataset.pairs)
    selection = select_pairs(dataset, config.split, None)
    predictions = PredictionFolder(config.predictions, dataset, selection.pairs, config.prediction_order)
    tally = score_folder(predictions, dataset, selection.pairs)
    context = {"flips": None, "seed": None, "settings": {"predictions": str(config.predictions)}}
    return gather_results(dataset, selection, tally, conditions, context, history=[])


def _score_checkpoint(config: EvaluateConfig, folder: Path) -> Results:
    assert config.checkpoint
    predictor = Predictor.load(config.checkpoint, config.device, config.precision, config.flips, config.threshold)
    description, provenance = predictor.description, predictor.description.provenance
    dataset = open_as_trained(config.data, description)
    conditions = read_conditions(config.conditions, dataset.pairs)
    selection = select_pairs(dataset, config.split, provenance)
    check_images(description, dataset, selection)
    _say_what_is_held_out(selection)
    tally = score_model(predictor, dataset, selection.pairs, maps=folder if config.save_maps else None)
    context = predictor.context
    if provenance is None:
        context["settings"]["checkpoint"] = config.plain()["checkpoint"]
    return gather_results(dataset, selection, tally, conditions, context, provenance.history if provenance else [])


def _say_what_is_held_out(selection: Selection) -> None:
    if selection.trained_on is None:
        say("Imported weights do not say what they were trained on, so these pairs may not be held out.", "yellow")
    elif selection.left_out:
        names = ", ".join(pair.name for pair in selection.left_out)
        say(f"Left out {len(selection.left_out)} pairs that the checkpoint was trained on: {names}", "yellow")
    elif selection.trained_on:
        share = f"{selection.trained_on} of these {len(selection.pairs)} pairs"
        say(f"The checkpoint was trained on {share}: this is not a held-out score.", "yellow")
