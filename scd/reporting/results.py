"""The closing report, the same for a training run and an evaluation."""

from pathlib import Path
from typing import Any

import numpy as np

from scd.data.splits.levels import level_names
from scd.evaluation.results import Results
from scd.metrics.scores import class_scores, deciding_score, main_score, plain, summary_scores
from scd.outputs.run_folder import COUNTS, METRICS, PAIRS, PICTURE, REPORT
from scd.outputs.writing import write_json
from scd.reporting.figures import save_predictions
from scd.reporting.formats import write_csv
from scd.reporting.pages import write_page
from scd.reporting.pictures import panels
from scd.reporting.plots import plot_curves, plot_reliability
from scd.reporting.tables import print_scores, why_no_interval
from scd.terminal import say

_COMMONEST_CHANGES = 40


def report_results(folder: Path, results: Results, stage: Path | None = None) -> None:
    """Print the scores, and write every file of results: into `stage` if they are to move to `folder` later."""
    metrics, target = results.metrics, stage or folder
    say(f"\nScores on {metrics['split']}, {metrics['pairs']} pairs, in percent", "bold")
    print_scores(metrics)
    results.tally.counts.save(target / COUNTS)
    _write_pairs(target / PAIRS, results)
    save_predictions(target / PICTURE, results.tally.examples, results.legend)
    _write_report(target / REPORT, folder.resolve().name, results)
    write_json(target / METRICS, metrics)  # Last, since it marks the folder as finished.
    say(f"Report:  {folder / REPORT}\nScores:  {folder / METRICS}\nPicture: {folder / PICTURE}")


def _write_pairs(path: Path, results: Results) -> None:
    counts = results.tally.counts
    scores = summary_scores(counts.margins)
    rows = (
        [
            name,
            *plain({score: values[index] for score, values in scores.items()}).values(),
            *counts.objects[index].tolist(),
            *results.levels[index],
            *(values[index] for values in results.conditions.values()),
        ]
        for index, name in enumerate(counts.names.tolist())
    )
    write_csv(
        path, ["name", *scores, "objects", "predicted_objects", "level", "predicted_level", *results.conditions], rows
    )


def _write_report(path: Path, name: str, results: Results) -> None:
    metrics, legend = results.metrics, results.legend
    write_page(
        path,
        "report",
        legend,
        name=name,
        metrics=metrics,
        no_interval=None if metrics["intervals"][main_score(legend.num_classes)] else why_no_interval(metrics),
        curves=plot_curves(results.history, metrics["epoch"]) if results.history else None,
        reliability=metrics["uncertainty"] and plot_reliability(metrics["uncertainty"]),
        changes=_changes(results),
        levels=level_names(metrics["levels"]["limits"]),
        ranked_by=deciding_score(legend.num_classes),
        extremes={
            title: [(score, example.name, panels(example, legend)) for score, example in ranked]
            for title, ranked in results.tally.extremes.items()
        },
    )


def _changes(results: Results) -> list[dict[str, Any]]:
    """The commonest from-to changes, true or predicted, with their scores."""
    margins = results.tally.confusion.from_to.numpy()[:, 1:]
    names, scores, sizes = results.legend.names[1:], class_scores(*margins), margins[1:].max(0)
    return [
        {
            "before": names[kind // len(names)],
            "after": names[kind % len(names)],
            "true": int(margins[1, kind]),
            "predicted": int(margins[2, kind]),
            **plain({score: values[kind] for score, values in scores.items()}),
        }
        for kind in np.argsort(-sizes, kind="stable")[:_COMMONEST_CHANGES]
        if sizes[kind]
    ]
