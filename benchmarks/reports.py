"""What logging, reports and comparisons cost beside the network."""

import json
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from typing import Any
from unittest.mock import patch

import numpy as np

import scd
from benchmarks.data import link_pairs
from benchmarks.measure import Bench, run_module
from scd.commands import train as run
from scd.data import loader
from scd.inference import predictor
from scd.metrics.breakdown import PairCounts
from scd.training.trainer import Trainer

_TEST_PAIRS = 1694  # SECOND's.


class _Stopwatch:
    def __init__(self) -> None:
        self.seconds = 0.0

    def on(self, owner: Any, name: str) -> Any:
        work: Callable = getattr(owner, name)

        def timed(*arguments: Any, **options: Any) -> Any:
            start = time.perf_counter()
            result = work(*arguments, **options)
            self.seconds += time.perf_counter() - start
            return result

        return patch.object(owner, name, timed)


def full_run(bench: Bench) -> None:
    """Ten epochs of Bi-SRNet. After the set-up, all but loading, steps and predictions counts as overhead."""
    data = [f"data.root={bench.dataset}"]
    if bench.dataset is None:
        data = ["data=synthetic", "data.synthetic.pairs=216", "data.synthetic.size=256", "model.pretrained=false"]
    scd.tune_process()
    network, loading, setup, start = _Stopwatch(), _Stopwatch(), _Stopwatch(), time.perf_counter()
    with (
        network.on(Trainer, "compute_gradients"),
        network.on(Trainer, "apply_gradients"),
        network.on(predictor.Predictor, "__init__"),
        network.on(predictor.Predictor, "probabilities"),
        loading.on(loader._Samples, "__getitem__"),
        setup.on(run, "prepare_task"),
    ):
        metrics = scd.train(*data, "trainer.epochs=10", f"out={bench.scratch / 'run'}")
    total = time.perf_counter() - start
    rest = total - network.seconds - loading.seconds - setup.seconds
    print(f"  the run: {total:.0f} s, to SeK {100 * metrics['SeK']:.2f}; set-up: {setup.seconds:.1f} s")
    print(f"  reading and augmenting: {loading.seconds:.1f} s")
    print(f"  all else (scores, logging, checkpoints, reports): {rest:.1f} s, {100 * rest / (total - rest):.1f}% more")
    # The fast path against fp32, on the checkpoint that is at hand.
    root = bench.dataset or bench.scratch / "run/synthetic"
    scored = f"checkpoint={bench.scratch / 'run/best.pt'}", f"data.root={root}"
    for precision in ("auto", "fp32"):
        again = scd.evaluate(*scored, f"precision={precision}", f"out={bench.scratch / precision}")
        print(f"  evaluated on {again['runtime']}: SeK {100 * again['SeK']:.2f}")


def reports(bench: Bench) -> None:
    """Scoring a folder of predictions does all that evaluating a checkpoint does, except inference."""
    root = link_pairs(bench.write(bench.scratch / "originals", range(24)), bench.scratch / "data", 5 * _TEST_PAIRS)
    maps = bench.scratch / "maps"
    maps.mkdir()
    for ours, theirs in (("im1", "label2"), ("im2", "label1")):
        (maps / ours).symlink_to(root / "val" / theirs)
    for title, out in (("checking its files too", "first"), ("with the checks cached", "runs/0")):
        command = ["scd", "evaluate", f"predictions={maps}", f"data.root={root}", f"out={bench.scratch / out}"]
        print(f"  scd evaluate on {_TEST_PAIRS} pairs' predictions, {title}: {run_module(command).seconds:.1f} s")

    original = bench.scratch / "runs/0"
    metrics, counts = json.loads((original / "metrics.json").read_text()), PairCounts.load(original / "counts.npz")
    shutil.rmtree(original)
    random = np.random.default_rng(0)
    for number in range(100):
        (folder := bench.scratch / f"runs/{number}").mkdir()
        margins = counts.margins.copy()
        margins[:, 0, 1:] = margins[:, 0, 1:] * random.uniform(0.9, 1, (_TEST_PAIRS, 1))
        replace(counts, margins=margins).save(folder / "counts.npz")
        (folder / "metrics.json").write_text(json.dumps(metrics | {"seed": number % 5, "settings": {"v": number // 5}}))
    compared = run_module(["scd", "compare", f"runs={bench.scratch / 'runs'}", f"out={bench.scratch / 'comparison'}"])
    print(f"  scd compare on 100 such runs: {compared.seconds:.1f} s")
