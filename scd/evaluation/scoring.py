"""Counting a network's or a folder's predictions against the truth."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from pathlib import Path

import numpy as np
from torch import Tensor

from scd.data.dataset import DatasetFiles
from scd.data.examples import Example
from scd.data.loader import scoring_batches
from scd.data.pairs import Pair
from scd.data.sample import Sample
from scd.data.survey.cache import read_each
from scd.devices.process_group import ALONE, ProcessGroup
from scd.errors import DataFaults
from scd.evaluation.prediction_folder import PredictionFolder
from scd.evaluation.tally import Tally
from scd.inference.predictor import Predictor
from scd.inference.uncertainty import MEASURES, uncertainty
from scd.legend import UNKNOWN, Legend
from scd.metrics.confusion import Confusion
from scd.models.output import ChangeProbabilities
from scd.outputs.run_folder import MAP_FOLDERS
from scd.raster.writing import write_map
from scd.terminal import progress_bar


def validate(
    predictor: Predictor,
    dataset: DatasetFiles,
    pairs: Sequence[Pair],
    workers: int | None,
    group: ProcessGroup,
    thresholds: Sequence[float],
    stop: Callable[[], bool] = bool,
) -> list[Confusion]:
    """The totals alone, at each threshold, without leaving the device. Ends early, and incomplete, on `stop`."""
    classes = dataset.legend.num_classes
    confusions = [Confusion(classes, predictor.runtime.device) for _ in thresholds]
    for _, batch, probabilities in _predictions(predictor, dataset, pairs, workers, group):
        truth = batch.truth()
        anywhere = predictor.decode(probabilities, batch.nodata, min(thresholds))
        for threshold, confusion in zip(thresholds, confusions, strict=True):
            changed = probabilities.is_changed(threshold)
            confusion.update(*truth, anywhere.label1 * changed, anywhere.label2 * changed)
        if stop():
            break
    parts = group.gather([Confusion(classes).add(confusion) for confusion in confusions])
    return [reduce(Confusion.add, same_threshold) for same_threshold in zip(*parts, strict=True)]


def score_model(
    predictor: Predictor,
    dataset: DatasetFiles,
    pairs: Sequence[Pair],
    workers: int | None = None,
    group: ProcessGroup = ALONE,
    maps: Path | None = None,
) -> Tally:
    """Pair by pair. `pairs` must have been checked. With `maps`, the predictions are saved in that folder."""
    tally = Tally.start(dataset, pairs)
    names = tally.counts.names.tolist()
    for position, example, probabilities in predicted_examples(predictor, dataset, pairs, names, workers, group):
        tally.count(position, example)
        doubts = {one: uncertainty(probabilities, predictor.threshold, predictor.views, one) for one in MEASURES}
        tally.count_uncertainty(position, example, {one: values[0].cpu().numpy() for one, values in doubts.items()})
        if maps:
            _save_maps(maps, example, dataset.legend)
    tally, *others = group.gather(tally)
    for other in others:
        tally.add(other)
    return tally


def predicted_examples(
    predictor: Predictor,
    dataset: DatasetFiles,
    pairs: Sequence[Pair],
    names: Sequence[str],
    workers: int | None = None,
    group: ProcessGroup = ALONE,
) -> Iterator[tuple[int, Example, ChangeProbabilities]]:
    """This process's pairs, each with its position, and its probabilities as a batch of one."""
    for positions, batch, probabilities in _predictions(predictor, dataset, pairs, workers, group):
        predicted = predictor.decode(probabilities, batch.nodata)
        for index, position in enumerate(positions):
            sample = Sample(*(tensor[index].cpu().numpy().copy() for tensor in batch))
            maps = [ids[index].cpu().numpy().copy() for ids in predicted[:2]]
            first, second = (None if date is None else date[index, None] for date in probabilities[:2])
            own = ChangeProbabilities(first, second, probabilities.change[index, None])
            yield position, Example.of(names[position], sample, maps), own


def score_folder(folder: PredictionFolder, dataset: DatasetFiles, pairs: Sequence[Pair]) -> Tally:
    """`pairs` must have been checked."""
    tally = Tally.start(dataset, pairs)
    names = dict(zip(pairs, tally.counts.names.tolist(), strict=True))

    def read(pair: Pair) -> Example:
        return folder.example(pair, names[pair])

    faults: list[str] = []
    for position, (_, example) in enumerate(read_each(read, pairs, "Scoring", faults)):
        tally.count(position, example)
    if faults:
        raise DataFaults(faults)
    return tally


def _predictions(
    predictor: Predictor, dataset: DatasetFiles, pairs: Sequence[Pair], workers: int | None, group: ProcessGroup
) -> Iterator[tuple[list[int], Sample[Tensor], ChangeProbabilities]]:
    """This process's batches, each with its pairs' positions."""
    device = predictor.runtime.device
    predictor.use_legend(dataset.legend)
    with progress_bar() as bar:
        task = bar.add_task("Scoring", total=len(pairs))
        for positions, batch in scoring_batches(dataset, pairs, predictor.runtime.batch_pixels, device, workers, group):
            probabilities = predictor.probabilities(batch.image1, batch.image2, batch.nodata)
            if dataset.legend.num_classes == 1:  # Any network can be scored on change alone.
                probabilities = probabilities.without_classes()
            yield positions, batch, probabilities
            bar.update(task, completed=positions[-1] + 1)


def _save_maps(folder: Path, example: Example, legend: Legend) -> None:
    first, second = example.predicted
    prediction = first, second, np.where(first == UNKNOWN, first, first > 0)
    black_and_white = np.zeros((256, 3), np.uint8)
    black_and_white[1], black_and_white[UNKNOWN] = 255, 128
    palettes = legend.palette, legend.palette, black_and_white
    for subfolder, ids, palette in zip(MAP_FOLDERS, prediction, palettes, strict=True):
        write_map(folder / subfolder / f"{example.name}.png", ids, palette)
