"""The epochs of a run. `last.pt` is the one record of how far it has come: all else is rebuilt from it."""

import json
import math
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, dataclass, field

from rich.progress import Progress

from scd.data.loader import Step
from scd.errors import Interrupted, UserError, join_truncated
from scd.outputs.run_folder import BEST, LAST, LOG
from scd.outputs.writing import write_text
from scd.reporting.tables import print_epoch
from scd.reporting.tracker import Tracker, tracking
from scd.terminal import progress_bar, say
from scd.training.signals import StopRequest, deferred_stop
from scd.training.task import Record, Task

_SECONDS_BETWEEN_SAVES = 600


@dataclass
class _EpochSoFar:
    steps: int = 0
    seconds: float = 0
    rate: float = 0
    loss_sums: dict[str, float] = field(default_factory=dict)


class Loop:
    """Trains a task epoch by epoch, saves it, and stops on a signal, a budget or a lack of progress."""

    def __init__(self, task: Task, tracker: Tracker) -> None:
        self.task, self.tracker, self.trainer = task, tracker, task.trainer
        self.group, self.limits = task.trainer.group, task.trainer.config.trainer
        self.history: list[Record] = []
        self.epoch = _EpochSoFar()
        if resumed := task.resumed:
            self.trainer.load_state_dict(resumed.training["trainer"], resumed.weights)
            self.history, self.epoch = list(resumed.history), _EpochSoFar(**resumed.training["epoch"])
            say(f"Resuming after {len(self.history)} epochs and {self.epoch.steps} steps")
            self.group.on_main(self._write_log)

    @contextmanager
    def tracked(self) -> Iterator[None]:
        config = self.trainer.config
        with ExitStack() as held:
            self.group.on_main(
                lambda: held.enter_context(tracking(self.tracker, config.tracker, self.task.folder, config.plain()))
            )
            yield

    def run(self) -> None:
        self.clock = self.saved_at = time.perf_counter()
        for epoch in range(1, len(self.history) + 1):
            self._announce(epoch)
        with deferred_stop() as stop, progress_bar() as bar:
            bar.add_task("Training", total=self.trainer.total_steps, completed=self.trainer.steps)
            while len(self.history) < self.task.batches.epochs:
                if reason := self._reason_to_end():
                    say(f"Stopped after epoch {len(self.history)}: {reason}.")
                    break
                self._train_epoch(stop, bar)
                self._close_epoch(stop)
            self._stop_if_asked(stop)

    def _train_epoch(self, stop: StopRequest, bar: Progress) -> None:
        number = len(self.history) + 1
        self.trainer.time_spent = self.group.gather(self._time_spent(self.epoch.seconds))[0]
        self.epoch.rate = self.epoch.rate or self.trainer.rate
        for pairs, batches in self._steps_left(number):
            bar.update(
                bar.task_ids[0], description=f"Epoch {number}/{self.task.batches.epochs}", completed=self.trainer.steps
            )
            losses = self.trainer.compute_gradients(batches)
            if broken := [name for name, loss in losses.items() if not math.isfinite(loss)]:
                raise UserError(
                    f"The loss ({', '.join(broken)}) is not finite in epoch {number}, step {self.epoch.steps + 1}, on "
                    f"the batch of {join_truncated((pair.files[0] for pair in pairs), 64)}. Check these pairs for "
                    "extreme values, or try a lower optim.lr or trainer.clip_norm=1."
                )
            self.trainer.apply_gradients()
            self.epoch.steps += 1
            self.epoch.loss_sums = {name: self.epoch.loss_sums.get(name, 0) + loss for name, loss in losses.items()}
            self._stop_if_asked(stop)
            if stop.wants_save:
                stop.wants_save, self.saved_at = False, -math.inf
            # The main process's clock decides for all.
            self.trainer.time_spent, is_due = self.group.on_main(self._look_at_clock)
            if self.trainer.time_spent >= 1:
                return
            if is_due:
                self.group.on_main(self._save_last)

    def _steps_left(self, epoch: int) -> Iterator[Step]:
        """The final crops cannot be planned ahead: `trainer.max_minutes` may bring them forward."""
        for step in self.task.batches.steps(epoch, self.epoch.steps):
            if self.task.batches.is_final(self.trainer.position):
                yield from self.task.batches.steps(epoch, self.epoch.steps, final=True)
                return
            yield step

    def _close_epoch(self, stop: StopRequest) -> None:
        self.group.share_buffers(self.trainer.result)
        validation = self.task.validate(len(self.history) + 1, stop.__bool__)
        self._stop_if_asked(stop)
        self._look_at_clock()
        losses = {name: total / self.epoch.steps for name, total in self.epoch.loss_sums.items()}
        training = {"loss": sum(losses.values()), **losses, "lr": self.epoch.rate}
        record = {
            "epoch": len(self.history) + 1,
            "seconds": self.group.gather(self.epoch.seconds)[0],
            **{f"train/{name}": value for name, value in training.items()},
            **validation,
        }
        self.history.append(record)
        self.epoch = _EpochSoFar()
        self.group.on_main(self._save_epoch)
        self._announce(len(self.history))

    def _stop_if_asked(self, stop: StopRequest) -> None:
        if number := max(self.group.gather(stop.number)):
            self._look_at_clock()
            self.group.on_main(self._save_last)
            raise Interrupted(number, self.task.folder)

    def _reason_to_end(self) -> str | None:
        patience, best = self.limits.patience, self._best_epoch(len(self.history))
        if patience and best and len(self.history) - best >= patience:
            return f"no better validation score in {patience} epochs (trainer.patience)"
        return "the time is up (trainer.max_minutes)" if self._time_spent(0) >= 1 else None

    def _time_spent(self, more_seconds: float) -> float:
        """As a share of `trainer.max_minutes`, or 0 without that."""
        budget = self.limits.max_minutes or math.inf
        return (sum(record["seconds"] for record in self.history) + more_seconds) / (60 * budget)

    def _look_at_clock(self) -> tuple[float, bool]:
        """Add the time since the last look to the epoch. How much of the budget is spent, and is a save due?"""
        now = time.perf_counter()
        self.epoch.seconds += now - self.clock
        self.clock = now
        return self._time_spent(self.epoch.seconds), now - self.saved_at > _SECONDS_BETWEEN_SAVES

    def _best_epoch(self, until: int) -> int | None:
        """The first of the best, if the task has a best."""
        scores = [score for record in self.history[:until] if (score := self.task.selection_score(record)) is not None]
        return scores.index(max(scores)) + 1 if scores else None

    def _announce(self, epoch: int) -> None:
        self.tracker.log_epoch(self.history[epoch - 1])
        print_epoch(self.history[epoch - 1], is_best=self._best_epoch(epoch) == epoch)

    def _save_epoch(self) -> None:
        # `best.pt` first: cut between the two, a run repeats this epoch rather than lose its best.
        if self._best_epoch(len(self.history)) == len(self.history):
            self.task.save(BEST, self.history, None)
        self._save_last()
        self._write_log()

    def _save_last(self) -> None:
        self.task.save(LAST, self.history, {"trainer": self.trainer.state_dict(), "epoch": asdict(self.epoch)})
        self.saved_at = time.perf_counter()

    def _write_log(self) -> None:
        write_text(
            self.task.folder / LOG, "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in self.history)
        )
