"""Scoring a checkpoint, or a folder of predictions, into an output folder."""

from pathlib import Path
from typing import Any

from scd.checkpoint import Description, load_checkpoint
from scd.config import EvaluateConfig
from scd.data.dataset import Dataset
from scd.data.predictions import PredictionFolder
from scd.errors import UserError, some
from scd.files import output_folder
from scd.inference.predictor import Predictor, runtime_for
from scd.inference.scoring import MAP_FOLDERS, Scored, score_folder, score_model
from scd.inference.selection import Selection, select_pairs
from scd.reporting.results import METRICS_FILE, PICTURE_FILE, report_results
from scd.terminal import say


def evaluate(config: EvaluateConfig) -> dict[str, Any]:
    """Returns what `metrics.json` holds."""
    if (config.checkpoint is None) == (config.predictions is None):
        raise UserError("Give one of checkpoint=FILE and predictions=DIR.")
    if config.predictions and (config.flips or config.save_maps):
        raise UserError("flips and save_maps need checkpoint=FILE, not predictions=DIR.")
    outputs = (METRICS_FILE, PICTURE_FILE, *(MAP_FOLDERS if config.save_maps else ()))
    with output_folder(config.out, Path("evaluations"), config.plain(), outputs, keep_if=METRICS_FILE) as folder:
        if config.checkpoint:
            return _evaluate_checkpoint(config, config.checkpoint, folder)
        assert config.predictions
        dataset = Dataset(config.data)
        selection = select_pairs(dataset, config.split, None)
        predictions = PredictionFolder(config.predictions, dataset, selection.pairs, config.prediction_order)
        return _report(folder, dataset, selection, score_folder(predictions, dataset, selection.pairs), {})


def _evaluate_checkpoint(config: EvaluateConfig, path: Path, folder: Path) -> dict[str, Any]:
    checkpoint = load_checkpoint(path)
    description, provenance = checkpoint.description, checkpoint.description.provenance
    runtime = runtime_for(checkpoint, config.device, config.precision)
    data = config.data.read_like(description.reading)
    asked = config.data.reading.plain()
    if taken := [
        f"data.{key}={value}" for key, value in data.reading.plain().items() if value not in (asked[key], "second")
    ]:
        say(f"As in training: {' '.join(taken)}")
    dataset = Dataset(data, description.legend if provenance and data.layout == description.reading.layout else None)
    _check_classes(description, dataset)
    selection = select_pairs(dataset, config.split, provenance)
    _check_images(description, dataset, selection)
    _say_what_is_held_out(selection)
    predictor = Predictor(checkpoint, runtime, config.flips)
    scored = score_model(predictor, dataset, selection.pairs, maps=folder if config.save_maps else None)
    context = {"epoch": provenance and provenance.epoch, "runtime": str(runtime), "flips": config.flips}
    metrics = _report(folder, dataset, selection, scored, context)
    if config.save_maps:
        say(f"Maps:    {some(folder / name for name in MAP_FOLDERS)}")
    return metrics


def _report(
    folder: Path, dataset: Dataset, selection: Selection, scored: Scored, context: dict[str, Any]
) -> dict[str, Any]:
    what = {
        "split": selection.split,
        "pairs": len(selection.pairs),
        "trained_on": selection.trained_on,
        "left_out": [pair.name for pair in selection.left_out],
    }
    return report_results(folder, scored.scores, what | context, scored.examples, dataset.legend)


def _check_classes(description: Description, dataset: Dataset) -> None:
    """Imported weights name no classes, so only their number can be checked."""
    known, wanted = description.legend.names[1:], dataset.legend.names[1:]
    same_names = [name.casefold() for name in known] == [name.casefold() for name in wanted]
    if not (same_names or len(wanted) == 1 or (description.provenance is None and len(known) == len(wanted))):
        raise UserError(
            f"The checkpoint's classes ({some(known, 12)}) are not the dataset's ({some(wanted, 12)}). "
            "If only their names or order differ, give data.classes=FILE that lists them as the checkpoint does."
        )


def _check_images(description: Description, dataset: Dataset, selection: Selection) -> None:
    found = dataset.facts[selection.pairs[0]].formats
    if found != description.formats:
        raise UserError(
            f"The checkpoint takes {' and '.join(dict.fromkeys(description.formats))}, but "
            f"{selection.pairs[0].files[0]} and its pair have {' and '.join(dict.fromkeys(found))}. "
            "Choose bands with data.bands=[1,2,3], or convert the images."
        )


def _say_what_is_held_out(selection: Selection) -> None:
    if selection.trained_on is None:
        say(
            "Imported weights do not say what they were trained on, so these pairs may not be held out.",
            "yellow",
        )
    elif selection.left_out:
        names = ", ".join(pair.name for pair in selection.left_out)
        say(f"Left out {len(selection.left_out)} pairs that the checkpoint was trained on: {names}", "yellow")
    elif selection.trained_on:
        share = f"{selection.trained_on} of these {len(selection.pairs)} pairs"
        say(f"The checkpoint was trained on {share}: this is not a held-out score.", "yellow")
