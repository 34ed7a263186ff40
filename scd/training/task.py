"""What the loop needs of a job, be it training or pretraining."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from scd.data.loader import TrainingBatches
from scd.training.trainer import Trainer

Record = dict[str, Any]


class Progress(NamedTuple):
    """What `last.pt` holds: a record for each finished epoch, the loop's own state, and the result's weights."""

    history: list[Record]
    training: dict[str, Any]
    weights: dict[str, Tensor]


class Task(Protocol):
    """A job of the training loop: its batches and trainer, and how an epoch is judged and saved."""

    @property
    def folder(self) -> Path: ...

    @property
    def batches(self) -> TrainingBatches: ...

    @property
    def trainer(self) -> Trainer: ...

    @property
    def resumed(self) -> Progress | None: ...

    def validate(self, epoch: int, stop: Callable[[], bool]) -> Record:
        """Score the result after an epoch, in every process. Returns more entries for the epoch's record."""

    def selection_score(self, record: Record) -> float | None:
        """The value that chooses `best.pt`; higher is better. None if there is no choice."""

    def save(self, name: str, history: list[Record], training: dict[str, Any] | None) -> None: ...
