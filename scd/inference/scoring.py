"""Counting a network's or a folder's predictions against the truth."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from scd.data.dataset import Dataset
from scd.data.examples import Example, choose_examples
from scd.data.loader import scoring_batches
from scd.data.pairs import Pair, unique_names
from scd.data.predictions import PredictionFolder
from scd.data.rasters import write_map
from scd.data.reader import Sample, scored_form
from scd.data.survey import read_each
from scd.errors import DataFaults
from scd.inference.predictor import Prediction, Predictor
from scd.legend import UNKNOWN, Legend
from scd.metrics import Confusion, compute_scores
from scd.terminal import track

MAP_FOLDERS = ("label1", "label2", "change")
_EXAMPLES = 6


@dataclass(frozen=True)
class Scored:
    scores: dict[str, Any]
    examples: list[Example]


def score_model(
    predictor: Predictor,
    dataset: Dataset,
    pairs: Sequence[Pair],
    workers: int | None = None,
    maps: Path | None = None,
) -> Scored:
    """`pairs` must have been checked. With `maps`, the predictions are saved in that folder."""
    legend, device = dataset.legend, predictor.runtime.device
    confusion = Confusion(legend.num_classes, device)
    shown = choose_examples(pairs, dataset.facts, _EXAMPLES)
    examples = []
    batches = scoring_batches(dataset, pairs, predictor.batch_pixels, device, workers)
    named_pairs = track(zip(pairs, unique_names(pairs), strict=True), "Scoring", len(pairs))
    for batch in batches:
        predicted = predictor(batch.image1, batch.image2, batch.nodata)
        if legend.num_classes == 1:  # Any network can be scored on change alone.
            predicted = Prediction(predicted.change, predicted.change, predicted.change)
        truth = scored_form(batch.label1, batch.change), scored_form(batch.label2, batch.change)
        confusion.update(*truth, predicted.label1, predicted.label2)
        for index in range(len(batch.change)):
            pair, name = next(named_pairs)
            if maps or pair in shown:
                prediction = Prediction(*(ids[index].cpu().numpy().copy() for ids in predicted))
                if maps:
                    _save_maps(maps, name, prediction, legend)
                if pair in shown:
                    sample = Sample(*(tensor[index].cpu().numpy().copy() for tensor in batch))
                    examples.append(Example.of(name, sample, prediction[:2]))
    next(named_pairs, None)  # Closes the progress bar.
    return Scored(compute_scores(confusion, legend.names), examples)


def score_folder(folder: PredictionFolder, dataset: Dataset, pairs: Sequence[Pair]) -> Scored:
    """`pairs` must have been checked."""

    def read(pair: Pair) -> tuple[Sample[np.ndarray], list[np.ndarray]]:
        sample = dataset.reader(pair)
        return sample, folder.read(pair, sample.change.shape)

    confusion = Confusion(dataset.legend.num_classes)
    shown = choose_examples(pairs, dataset.facts, _EXAMPLES)
    examples = []
    faults: list[str] = []
    for pair, (sample, predicted) in read_each(read, pairs, "Scoring", faults):
        example = Example.of(pair.name, sample, predicted)
        confusion.update(*map(torch.from_numpy, (*example.truth, *predicted)))
        if pair in shown:
            examples.append(example)
    if faults:
        raise DataFaults(faults)
    return Scored(compute_scores(confusion, dataset.legend.names), examples)


def _save_maps(folder: Path, name: str, prediction: Prediction[np.ndarray], legend: Legend) -> None:
    black_and_white = np.zeros((256, 3), np.uint8)
    black_and_white[1], black_and_white[UNKNOWN] = 255, 128
    palettes = legend.palette, legend.palette, black_and_white
    for subfolder, ids, palette in zip(MAP_FOLDERS, prediction, palettes, strict=True):
        write_map(folder / subfolder / f"{name}.png", ids, palette)
