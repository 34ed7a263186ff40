"""Finding finished runs, and making sure that they can be paired."""

import json
import os
import re
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from scd.data.synthetic import SYNTHETIC_FOLDER
from scd.errors import UserError, first_line, join_truncated
from scd.metrics.breakdown import PairCounts
from scd.outputs.run_folder import CONFIG, COUNTS, LISTS, MAP_FOLDERS, METRICS, RESULTS_VERSION, TRACKER, saved_config

_NEVER_HOLD_RUNS = {TRACKER, LISTS, SYNTHETIC_FOLDER, *MAP_FOLDERS}


@dataclass(frozen=True)
class Run:
    """A training run or an evaluation. Its pairs are in the order of their fingerprints, whatever their names."""

    folder: Path
    name: str
    metrics: dict[str, Any]
    fingerprints: np.ndarray
    margins: np.ndarray
    objects: np.ndarray


def find_runs(root: Path) -> tuple[list[Run], list[str]]:
    """The finished runs under `root`, in folder order, and the names of unfinished training runs."""
    if not root.is_dir():
        raise UserError(f"runs: {root} is not a folder.")
    finished, unfinished = [], []
    for parent, subfolders, files in os.walk(root, followlinks=True):
        folder = Path(parent)
        name = str(folder.relative_to(root)) if folder != root else root.name
        is_job = CONFIG in files or METRICS in files
        subfolders[:] = sorted(set(subfolders) - (_NEVER_HOLD_RUNS if is_job else set()), key=_natural_order)
        if METRICS in files and (COUNTS in files or CONFIG in files):
            finished.append(_load(folder, name))
        elif CONFIG in files and {"trainer", "model"} <= saved_config(folder).keys():
            unfinished.append(name)
    if not finished:
        raise UserError(
            f"runs: {root} holds no finished run" + (f", only {join_truncated(unfinished)}." if unfinished else ".")
        )
    return finished, unfinished


def check_can_be_paired(runs: list[Run]) -> None:
    """Raise unless all runs were scored on the same pairs, labels and classes, and by one protocol."""
    first = runs[0]
    for run in runs[1:]:
        if cause := _difference(first, run):
            raise UserError(
                f"{first.name} and {run.name} cannot be paired: they were scored {cause}. "
                "Score all checkpoints alike with `scd evaluate`, and compare those folders."
            )


def _difference(one: Run, other: Run) -> str | None:
    if not np.array_equal(one.fingerprints, other.fingerprints):
        shared = len(np.intersect1d(one.fingerprints, other.fingerprints))
        sides = " and ".join(f"{run.metrics['pairs']} of {run.metrics['split']}" for run in (one, other))
        return f"on different pairs ({sides}, {shared} in common)"
    if one.metrics["classes"][1:] != other.metrics["classes"][1:]:
        return "with different classes"
    if not np.array_equal(one.margins[:, 1], other.margins[:, 1]):
        return "against different labels or no-data"
    if bool(one.metrics["flips"]) != bool(other.metrics["flips"]):
        return "by different protocols, one with flip averaging and one without"
    return None


def _load(folder: Path, name: str) -> Run:
    try:
        metrics = json.loads((folder / METRICS).read_bytes())
        counts = PairCounts.load(folder / COUNTS)
        version = metrics["version"]
    except (OSError, ValueError, KeyError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{folder}: its {METRICS} or {COUNTS} is missing or damaged ({first_line(error)}).") from error
    if version != RESULTS_VERSION:
        raise UserError(f"{folder}: its format is version {version}, and this scd reads {RESULTS_VERSION}.")
    order = np.lexsort((*counts.margins[:, 1].T, counts.fingerprints))
    return Run(folder, name, metrics, counts.fingerprints[order], counts.margins[order], counts.objects[order, 0])


def _natural_order(name: str) -> list[str]:
    """2 before 10."""
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]
