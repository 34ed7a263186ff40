"""Batches of samples, for training and for scoring."""

import math
import os
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby, islice, takewhile
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from scd.config import TrainerConfig
from scd.data.augment import Augmenter, pad
from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair, in_groups
from scd.data.reader import PairReader
from scd.data.sample import Sample
from scd.data.survey.cache import usable_cores
from scd.devices.process_group import ProcessGroup
from scd.legend import UNKNOWN

# BatchNorm cannot train on one value a channel, which a smaller batch of one pair could come to.
_MIN_TRAINING_SIDE = 64
_KEPT_BYTES = 2**31
# Forked workers share what was read before them, start at once, and do not run a user's script again.
_FORKS = sys.platform == "linux"

# A step's pairs in all processes, and this process's batches.
Step = tuple[list[Pair], list[Sample[Tensor]]]


class _SampleRequest(NamedTuple):
    """With its own seed for augmentation, so that no worker holds any random state."""

    position: int
    seed: tuple[int, ...]
    is_final: bool
    counts: bool = True


class _Samples(torch.utils.data.Dataset):
    """Keeps the first `memory` bytes of samples that it reads. Decoding a file costs more than a part of it."""

    def __init__(
        self, pairs: Sequence[Pair], reader: PairReader, augment: Augmenter, with_change: Sequence[int], memory: int
    ) -> None:
        self.pairs, self.reader, self.with_change = pairs, reader, with_change
        self.augment, self.final_augment = augment, augment.with_final_crop()
        self._kept: dict[int, Sample[np.ndarray]] = {}
        self._room = memory

    def fill(self, threads: int) -> None:
        """Read ahead all that will be kept."""
        positions = takewhile(lambda _: self._room > 0, range(len(self.pairs)))
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(self.read, positions, buffersize=threads))

    def read(self, position: int) -> Sample[np.ndarray]:
        if (sample := self._kept.get(position)) is None:
            sample = self.reader(self.pairs[position])
            if self._room > 0:
                self._kept[position] = sample
                size = sum({id(array): array.nbytes for array in sample}.values())
                self._room -= size
        return sample

    def __getitem__(self, draw: _SampleRequest) -> Sample[np.ndarray]:
        augment = self.final_augment if draw.is_final else self.augment
        sample = augment.draw(self.read, draw.position, len(self.pairs), draw.seed, self.with_change)
        if draw.counts:
            return sample
        unknown = np.full_like(sample.change, UNKNOWN)
        return sample._replace(label1=unknown, label2=unknown, change=unknown)


class TrainingBatches:
    """An epoch's batches follow from the seed and its number, however many processes share them.

    An epoch draws each pair once, or with `trainer.steps`, is its equal share of those. `with_change` are the
    positions of the pairs that have any.
    """

    def __init__(
        self,
        pairs: Sequence[Pair],
        reader: PairReader,
        augment: Augmenter,
        weights: np.ndarray | None,
        config: TrainerConfig,
        seed: int,
        device: torch.device,
        group: ProcessGroup,
        with_change: Sequence[int] = (),
    ) -> None:
        self.pairs, self.weights, self.config, self.augment = pairs, weights, config, augment.config
        self.seed, self.device, self.group = seed, device, group
        assert isinstance(config.epochs, int) and not isinstance(config.steps, str)
        self.epochs = min(config.epochs, config.steps or config.epochs)
        self.total_steps = config.steps or self.epochs * math.ceil(len(pairs) / (config.batch_size * config.accumulate))
        self._plan: list[list[_SampleRequest]] = []
        workers = _worker_count(device, config.workers, group)
        copies = group.size * (1 if _FORKS else max(1, workers))
        reads_parts = augment.config.crop or pairs[0].window
        samples = _Samples(pairs, reader, augment, with_change, _KEPT_BYTES // copies if reads_parts else 0)
        if workers and _FORKS:
            samples.fill(workers)
        self._loader = DataLoader(
            samples,
            batch_sampler=self._plan,
            collate_fn=_pad_and_stack,
            num_workers=workers,
            persistent_workers=workers > 0,
            multiprocessing_context="fork" if workers and _FORKS else None,
            worker_init_fn=_leave_signals_to_the_run,
            pin_memory=device.type == "cuda",
        )

    def is_final(self, position: float) -> bool:
        """Whether the schedule takes `augment.final_crop` after this many steps."""
        return bool(self.augment.final_crop) and position >= (1 - self.augment.final_share) * self.total_steps

    def steps(self, epoch: int, start: int = 0, final: bool = False) -> Iterator[Step]:
        """Each step from `start` on. `final` steps take `augment.final_crop`, and the first half of each batch."""
        count, size = len(self.pairs), self.config.batch_size
        generator = np.random.default_rng([self.seed, epoch])
        wanted = count
        if self.config.steps:
            wanted = (
                (self.total_steps * epoch // self.epochs - self.total_steps * (epoch - 1) // self.epochs)
                * size
                * self.config.accumulate
            )
        passes = (
            generator.choice(count, count, self.weights is not None, self.weights) for _ in range(-(-wanted // count))
        )
        positions = np.concatenate(list(passes))[:wanted].tolist()
        draws = [_SampleRequest(position, (self.seed, epoch, index), final) for index, position in enumerate(positions)]
        kept = math.ceil(size / 2) if final else size
        steps = in_groups([batch[:kept] for batch in in_groups(draws, size)], self.config.accumulate)[start:]
        self._plan[:] = [self._share(batch) for step in steps for batch in step]
        batches = (_on_device(batch, self.device) for batch in self._loader)
        for step in steps:
            yield [self.pairs[draw.position] for batch in step for draw in batch], list(islice(batches, len(step)))

    def _share(self, batch: list[_SampleRequest]) -> list[_SampleRequest]:
        """Every process must take every step. One that a short last batch leaves out gets an unlabelled pair."""
        return batch[self.group.rank :: self.group.size] or [batch[0]._replace(counts=False)]


def scoring_batches(
    dataset: DatasetFiles,
    pairs: Sequence[Pair],
    pixels: int,
    device: torch.device,
    workers: int | None,
    group: ProcessGroup,
) -> Iterator[tuple[list[int], Sample[Tensor]]]:
    """This process's batches of about `pixels` pixels, with their positions. Nothing is padded or repeated."""
    sizes = [(dataset.facts[pair].height, dataset.facts[pair].width) for pair in pairs]
    plan = [
        batch
        for (height, width), positions in groupby(range(len(pairs)), sizes.__getitem__)
        for batch in in_groups(list(positions), max(1, pixels // (height * width)))
    ][group.rank :: group.size]

    def read(positions: list[int]) -> Sample[Tensor]:
        return _stack([dataset.reader(pairs[position]) for position in positions])

    # Threads start at once, where processes would take seconds in every epoch. Decoders release the interpreter's lock.
    threads = _worker_count(device, workers, group)
    with ThreadPoolExecutor(max(1, threads)) as pool:
        batches = pool.map(read, plan, buffersize=threads) if threads else map(read, plan)
        for positions, batch in zip(plan, batches, strict=True):
            yield positions, _on_device(batch, device)


def _worker_count(device: torch.device, asked: int | None, group: ProcessGroup) -> int:
    if asked is not None:
        return asked
    # On the CPU, reading is about 2% of a run, and a worker would take a core from the network.
    if device.type != "cuda":
        return 0
    return min(8, (usable_cores() - 1) // min(group.size, torch.cuda.device_count()))


def _leave_signals_to_the_run(worker: int) -> None:
    """Ctrl-C and a scheduler signal every process, and a dead worker would end the run before it has saved."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform == "linux":
        signal.signal(signal.SIGUSR2, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        threading.Thread(target=_exit_when_the_run_says_so, daemon=True).start()


def _exit_when_the_run_says_so() -> None:
    while signal.sigwaitinfo([signal.SIGTERM]).si_pid != os.getppid():
        pass
    os._exit(0)


def _stack(samples: list[Sample[np.ndarray]]) -> Sample[Tensor]:
    return Sample(*(torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True)))


def _pad_and_stack(samples: list[Sample[np.ndarray]]) -> Sample[Tensor]:
    height, width = np.max([sample.change.shape for sample in samples], axis=0)
    if len(samples) == 1:
        height = max(height, _MIN_TRAINING_SIDE)
    return _stack([pad(sample, height, width) for sample in samples])


def _on_device(batch: Sample[Tensor], device: torch.device) -> Sample[Tensor]:
    return Sample(*(tensor.to(device, non_blocking=device.type == "cuda") for tensor in batch))
