"""Batches of samples, for training and for scoring."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from scd.data.augment import Augmenter, pad
from scd.data.dataset import Dataset
from scd.data.pairs import Pair
from scd.data.reader import PairReader, Sample
from scd.data.survey import usable_cores

# BatchNorm cannot train on one value a channel, which a smaller batch of one pair could come to.
_MIN_TRAINING_SIDE = 64


class _Samples(torch.utils.data.Dataset):
    """Indexed by (seed, epoch, draw, position), so that no worker holds any random state."""

    def __init__(self, pairs: Sequence[Pair], reader: PairReader, augment: Callable | None = None) -> None:
        self.pairs, self.reader, self.augment = pairs, reader, augment

    def __getitem__(self, index: tuple[int, ...]) -> Sample[np.ndarray]:
        sample = self.reader(self.pairs[index[-1]])
        return self.augment(sample, index) if self.augment else sample


class _Draws(torch.utils.data.Sampler):
    def __init__(self, count: int, weights: np.ndarray | None, seed: int) -> None:
        self.count, self.weights, self.seed, self.epoch = count, weights, seed, 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator[tuple[int, ...]]:
        generator = np.random.default_rng([self.seed, self.epoch])
        positions = generator.choice(self.count, self.count, replace=self.weights is not None, p=self.weights)
        return ((self.seed, self.epoch, draw, position) for draw, position in enumerate(positions.tolist()))


class TrainingBatches:
    """An epoch's batches follow from the seed and the epoch's number. Pairs of unequal size are padded."""

    def __init__(
        self,
        pairs: Sequence[Pair],
        reader: PairReader,
        augment: Augmenter,
        weights: np.ndarray | None,
        *,
        batch_size: int,
        seed: int,
        device: torch.device,
        workers: int | None,
    ) -> None:
        self.device = device
        self.draws = _Draws(len(pairs), weights, seed)
        options = _worker_options(device, workers)
        self.loader = DataLoader(
            _Samples(pairs, reader, augment),
            batch_size,
            sampler=self.draws,
            collate_fn=_pad_and_stack,
            persistent_workers=options["num_workers"] > 0,
            **options,
        )

    def __len__(self) -> int:
        return len(self.loader)

    def epoch(self, number: int) -> Iterator[Sample[Tensor]]:
        self.draws.epoch = number
        return _on_device(self.loader, self.device)


def scoring_batches(
    dataset: Dataset, pairs: Sequence[Pair], pixels: int, device: torch.device, workers: int | None
) -> Iterator[Sample[Tensor]]:
    """The checked `pairs` in order, unpadded, in batches of about `pixels` pixels."""
    sizes = [(dataset.facts[pair].height, dataset.facts[pair].width) for pair in pairs]
    batches = []
    for (height, width), group in groupby(range(len(pairs)), sizes.__getitem__):
        indices, step = [(position,) for position in group], max(1, pixels // (height * width))
        batches += [indices[start : start + step] for start in range(0, len(indices), step)]
    loader = DataLoader(
        _Samples(pairs, dataset.reader),
        batch_sampler=batches,
        collate_fn=_stack,
        **_worker_options(device, workers),
    )
    return _on_device(loader, device)


def _worker_options(device: torch.device, workers: int | None) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    if workers is None:
        # On the CPU, reading is under 1% of a step, and a worker would take a core from the network.
        workers = min(8, usable_cores() - 1) if on_gpu else 0
    # With its own generator, a loader leaves the global one to the network.
    return {"num_workers": workers, "pin_memory": on_gpu, "generator": torch.Generator()}


def _stack(samples: list[Sample[np.ndarray]]) -> Sample[Tensor]:
    return Sample(*(torch.from_numpy(np.stack(arrays)) for arrays in zip(*samples, strict=True)))


def _pad_and_stack(samples: list[Sample[np.ndarray]]) -> Sample[Tensor]:
    height, width = np.max([sample.change.shape for sample in samples], axis=0)
    if len(samples) == 1:
        height = max(height, _MIN_TRAINING_SIDE)
    return _stack([pad(sample, height, width) for sample in samples])


def _on_device(loader: DataLoader, device: torch.device) -> Iterator[Sample[Tensor]]:
    for batch in loader:
        yield Sample(*(tensor.to(device, non_blocking=True) for tensor in batch))
