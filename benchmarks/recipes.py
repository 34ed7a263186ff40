"""How soon `pyramid_small` learns, against the time of the baseline's ten epochs on the same --dataset."""

import json

import numpy as np
import torch

from benchmarks import baseline
from benchmarks.measure import Bench, apart, median_seconds, open_dataset, report, run_module

_SHORT = [
    *("model.downscale=1", "augment=published", "augment.crop=128", "augment.swap_dates=true", "augment.mix=0.5"),
    *("augment.colour_jitter=0.1", "optim=pyramid", "optim.encoder_share=0.25"),
    *("model.width=48", "model.self_attention=true", "model.cross_attention=true"),
    *("trainer.epochs=16", "trainer.batch_size=4", "trainer.freeze_norms=0.4"),
]
_SCHEDULES = {"short": (_SHORT, range(3)), "default": ([], range(1))}


def recipes(bench: Bench) -> None:
    if not bench.dataset:
        print("  skipped: give --dataset")
        return
    dataset = open_dataset(bench.dataset)
    pixels = sum(dataset.reader(pair).change.size for pair in dataset.splits()["train"])
    theirs = 10 * pixels / 512**2 * apart(_baseline_seconds_a_pair, bench.pairs[0])
    for name, (settings, seeds) in _SCHEDULES.items():
        for seed in seeds:
            out = bench.scratch / f"{name}-{seed}"
            arguments = ["model=pyramid_small", f"data.root={bench.dataset}", *settings, f"seed={seed}", f"out={out}"]
            seconds = run_module(["scd", "train", *arguments]).seconds
            score = 100 * json.loads((out / "metrics.json").read_text())["SeK"]
            report(f"the {name} schedule, seed {seed}, to SeK {score:.2f}", seconds, theirs, "s")


def _baseline_seconds_a_pair(pair: list[np.ndarray], batch_size: int = 8) -> float:
    images = [baseline.normalise(pair[date], date).float().repeat(batch_size, 1, 1, 1) for date in (0, 1)]
    labels = [torch.from_numpy(ids).long().repeat(batch_size, 1, 1) for ids in pair[2:]]
    network = baseline.Network()
    return median_seconds(lambda: baseline.loss(network(*images), *labels).backward(), 1) / batch_size
