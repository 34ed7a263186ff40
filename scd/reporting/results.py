"""The closing report, the same for a training run and an evaluation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from scd.data.examples import Example
from scd.files import write_json
from scd.legend import Legend
from scd.reporting.figures import save_predictions
from scd.reporting.tables import print_scores
from scd.terminal import say

METRICS_FILE = "metrics.json"
PICTURE_FILE = "predictions.png"
RESULTS_VERSION = 1


def report_results(
    folder: Path, scores: dict[str, Any], context: dict[str, Any], examples: Sequence[Example], legend: Legend
) -> dict[str, Any]:
    """Show and save the scores. `context` says what was scored and how. Returns what `metrics.json` holds."""
    metrics = {"version": RESULTS_VERSION, **context, **scores, "classes": list(legend.names)}
    write_json(folder / METRICS_FILE, metrics)
    say(f"\nScores on {context['split']}, {context['pairs']} pairs, in percent", "bold")
    print_scores(scores)
    save_predictions(folder / PICTURE_FILE, examples, legend)
    say(f"Scores:  {folder / METRICS_FILE}\nPicture: {folder / PICTURE_FILE}")
    return metrics
