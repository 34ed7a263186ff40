"""Weights & Biases. Offline, everything stays inside the run folder."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from scd.config import TrackerConfig
from scd.data.examples import Example
from scd.errors import UserError, first_line
from scd.legend import UNKNOWN, Legend
from scd.metrics import HEADLINE_SCORES
from scd.reporting.pictures import display_image

# Otherwise wandb sends crash reports, also when offline. It reads this as it is imported.
os.environ["WANDB_ERROR_REPORTING"] = "false"
import wandb

TRACKER_FOLDER = "wandb"


def flat_scores(scores: dict[str, Any], prefix: str) -> dict[str, float | None]:
    """The scores that make curves and columns."""
    flat = {name: scores[name] for name in (*HEADLINE_SCORES, "Score")}
    flat |= {f"change_{name}": value for name, value in scores["change"].items()}
    flat |= {f"from_to_{name}": scores["from_to"][name] for name in ("SeK", "F_scd")}
    flat |= {f"IoU/{name}": row["IoU"] for name, row in scores["per_class"].items()}
    return {f"{prefix}/{name}": value for name, value in flat.items()}


class Tracker:
    """With no run, it records nothing."""

    def __init__(self, run: Any = None) -> None:
        self.run = run

    def log_epoch(self, record: dict[str, Any]) -> None:
        if self.run:
            self.run.log({key: value for key, value in record.items() if value is not None})

    def log_results(self, metrics: dict[str, Any], examples: Sequence[Example], legend: Legend) -> None:
        """The chosen checkpoint's scores, confusion matrix and sample masks."""
        if not self.run:
            return
        scores = flat_scores(metrics, "best") | {
            "best/split": metrics["split"],
            "best/epoch": metrics["epoch"],
        }
        self.run.summary.update({key: value for key, value in scores.items() if value is not None})
        self.run.log({"confusion": _confusion_chart(metrics["confusion"], legend), "samples": _masks(examples, legend)})


@contextmanager
def tracking(settings: TrackerConfig, folder: Path, config: dict[str, Any]) -> Iterator[Tracker]:
    if settings.mode == "disabled":
        yield Tracker()
        return
    with _staging_in(folder.absolute() / TRACKER_FOLDER), _start(settings, folder, config) as run:
        run.define_metric("epoch")
        for curves in ("train/*", "val/*"):
            run.define_metric(curves, step_metric="epoch")
        yield Tracker(run)


def _start(settings: TrackerConfig, folder: Path, config: dict[str, Any]) -> Any:
    try:
        return wandb.init(
            mode=settings.mode,
            project=settings.project,
            entity=settings.entity,
            group=settings.group,
            name=settings.name or folder.resolve().name,
            id=secrets.token_hex(4),  # Never a WANDB_RUN_ID, which a whole sweep would share.
            dir=folder,
            config=config,
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=settings.mode == "offline", save_code=False),
        )
    except wandb.errors.Error as error:
        raise UserError(
            f"W&B could not start: {first_line(error)}\n"
            "For tracker.mode=online, run `wandb login` first. Or stay offline, and `wandb sync` later."
        ) from error


@contextmanager
def _staging_in(folder: Path) -> Iterator[None]:
    """Tables and masks wait for `wandb sync` in a folder that only the environment can choose."""
    previous = os.environ.get("WANDB_DATA_DIR")
    os.environ["WANDB_DATA_DIR"] = str(folder)
    try:
        yield
    finally:
        del os.environ["WANDB_DATA_DIR"]
        if previous is not None:
            os.environ["WANDB_DATA_DIR"] = previous


def _confusion_chart(matrix: list[list[int]], legend: Legend) -> Any:
    """W&B's own chart, from counts. `wandb.plot.confusion_matrix` would want every pixel."""
    columns = ["Actual", "Predicted", "nPredictions"]
    cells = [
        [true, predicted, count]
        for true, row in zip(legend.names, matrix, strict=True)
        for predicted, count in zip(legend.names, row, strict=True)
    ]
    table = wandb.Table(columns=list(columns), data=cells)
    return wandb.plot_table("wandb/confusion_matrix/v1", table, {name: name for name in columns}, {"title": "Pixels"})


def _masks(examples: Sequence[Example], legend: Legend) -> list[Any]:
    labels = dict(enumerate(legend.names)) | {UNKNOWN: "unlabelled"}
    return [
        wandb.Image(
            display_image(example.sample[date], example.sample.nodata),
            caption=f"{example.name}, {when}",
            masks={
                "truth": {"mask_data": example.truth[date], "class_labels": labels},
                "prediction": {"mask_data": example.predicted[date], "class_labels": labels},
            },
        )
        for example in examples
        for date, when in enumerate(("before", "after"))
    ]
