"""Weights & Biases. Offline, everything stays inside the run folder."""

import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import numpy as np

from scd.config import TrackerConfig
from scd.data.examples import Example
from scd.errors import UserError, first_line
from scd.host import environment
from scd.legend import UNKNOWN, Legend
from scd.metrics.scores import named_scores
from scd.outputs.run_folder import TRACKER
from scd.outputs.writing import write_text
from scd.reporting.pictures import display_image
from scd.terminal import say

# Otherwise wandb sends crash reports, also when offline. It reads this on import, and its service as it starts.
_NO_REPORTS = {"WANDB_ERROR_REPORTING": "false"}
with environment(**_NO_REPORTS):
    import wandb

_LAST_EPOCH = "last_epoch"


def flat_scores(scores: dict[str, Any], prefix: str) -> dict[str, float | None]:
    """The scores that make curves and columns."""
    return {f"{prefix}/{name}": value for name, value in named_scores(scores).items()}


class Tracker:
    """Outside `tracking`, it records nothing."""

    run: Any = None
    # A run that is resumed has its first epochs already, if it is online or was synced.
    known_epochs = 0

    def log_epoch(self, record: dict[str, Any]) -> None:
        if self.run and record["epoch"] > self.known_epochs:
            try:
                self.run.log({key: value for key, value in record.items() if value is not None})
                write_text(Path(self.run.dir).parent / _LAST_EPOCH, str(record["epoch"]))
            except Exception as error:
                say(f"W&B has stopped, and training goes on without it: {first_line(error)}", "yellow")
                self.run = None

    def log_results(self, metrics: dict[str, Any], examples: Sequence[Example], legend: Legend) -> None:
        """The chosen checkpoint's scores, confusion matrix and sample masks."""
        if not self.run:
            return
        scores = flat_scores(metrics, "best") | {f"best/{key}": metrics.get(key) for key in ("split", "epoch")}
        self.run.summary.update({key: value for key, value in scores.items() if value is not None})
        self.run.log({"confusion": _confusion_chart(metrics["confusion"], legend), "samples": _masks(examples, legend)})

    def log_levels(self, metrics: dict[str, Any]) -> None:
        """A level classifier's scores."""
        if self.run:
            self.run.summary.update({f"best/{key}": metrics[key] for key in ("accuracy", "macro_F1", "split", "epoch")})

    def log_picture(self, name: str, path: Path, caption: str) -> None:
        if self.run:
            self.run.log({name: wandb.Image(str(path), caption=caption)})

    def log_table(self, name: str, header: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
        if self.run:
            self.run.log({name: wandb.Table(columns=list(header), data=[list(row) for row in rows])})


@contextmanager
def tracking(tracker: Tracker, settings: TrackerConfig, folder: Path, config: dict[str, Any]) -> Iterator[None]:
    """One W&B run for the folder, however often its job is cut and resumed."""
    if settings.mode == "disabled":
        yield
        return
    folder = folder.absolute()  # W&B's helper process keeps the working folder that it started in.
    # An offline record cannot be appended to, and a killed one ends anywhere. Unless it was synced, it is logged anew.
    synced = [0]
    for record in (folder / TRACKER).glob("offline-run-*"):
        if not any(record.glob("*.synced")):
            shutil.rmtree(record, ignore_errors=True)
        elif (record / _LAST_EPOCH).exists():
            synced.append(int((record / _LAST_EPOCH).read_text()))
    # Tables and masks wait for `wandb sync` in a folder that only the environment can choose.
    with environment(WANDB_DATA_DIR=str(folder / TRACKER), **_NO_REPORTS):
        run = _start(settings, folder, config)
        run.define_metric("epoch")
        for curves in ("train/*", "val/*"):
            run.define_metric(curves, step_metric="epoch")
        tracker.run, tracker.known_epochs = run, run.summary.get("epoch", 0) if run.resumed else max(synced)
        # Not `with run`, which prints a traceback also for a user's mistake or Ctrl-C.
        try:
            yield
        except BaseException:
            _finish(run, exit_code=1)
            raise
        _finish(run, exit_code=0)


def _finish(run: Any, exit_code: int) -> None:
    """A scheduler's SIGTERM also ends W&B's helper process. That must not spoil a job's own ending."""
    try:
        run.finish(exit_code)
    except Exception as error:  # Its service raises errors outside `wandb.errors` too.
        say(f"W&B's record could not be closed: {first_line(error)}", "yellow")
        with suppress(Exception):
            wandb.teardown()


def _run_id(folder: Path) -> str:
    """Never a WANDB_RUN_ID, which a whole sweep would share."""
    path = folder / TRACKER / "id"
    if not path.exists():
        path.parent.mkdir(exist_ok=True)
        write_text(path, secrets.token_hex(4))
    return path.read_text()


def _start(settings: TrackerConfig, folder: Path, config: dict[str, Any]) -> Any:
    try:
        return wandb.init(
            mode=settings.mode,
            project=settings.project,
            entity=settings.entity,
            group=settings.group,
            name=settings.name or folder.resolve().name,
            id=_run_id(folder),
            resume="allow" if settings.mode == "online" else None,
            dir=folder,
            config=config,
            reinit="create_new",
            settings=wandb.Settings(console="off", silent=settings.mode == "offline", save_code=False),
        )
    except Exception as error:  # Its service raises errors outside `wandb.errors` too.
        raise UserError(
            f"W&B could not start: {first_line(error)}\n"
            "For tracker.mode=online, run `wandb login` first. Or stay offline, and `wandb sync` later."
        ) from error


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
    size = np.max([example.sample.change.shape for example in examples], 0, initial=1)

    def padded(array: np.ndarray, value: int) -> np.ndarray:
        """W&B shows a list of pictures properly only if they have one size."""
        widths = [(0, wanted - own) for wanted, own in zip(size, array.shape, strict=False)]
        return np.pad(array, [*widths, (0, 0)][: array.ndim], constant_values=value)

    return [
        wandb.Image(
            padded(display_image(example.sample[date], example.sample.nodata), 0),
            caption=f"{example.name}, {when}",
            masks={
                "truth": {"mask_data": padded(example.truth[date], UNKNOWN), "class_labels": labels},
                "prediction": {"mask_data": padded(example.predicted[date], UNKNOWN), "class_labels": labels},
            },
        )
        for example in examples
        for date, when in enumerate(("before", "after"))
    ]
