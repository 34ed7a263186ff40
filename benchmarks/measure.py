"""Clocks, and the pairs that are timed."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image

from scd.cli.jobs import check_config, compose_config
from scd.cli.quoting import quote_text
from scd.data.dataset import DatasetFiles
from scd.data.synthetic import synthetic_pair
from scd.kernels.cpu_features import has_cpu_feature

FOLDERS = ("im1", "im2", "label1", "label2")

# A child's peak memory starts from its parent's, so a small process stands between the benchmark and it.
_REPORT_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


@dataclass
class Bench:
    scratch: Path
    source: Path | None
    dataset: Path | None
    checkpoint: Path | None

    @cached_property
    def pairs(self) -> list[list[np.ndarray]]:
        """A few pairs of 512 px, each as two images and two index maps."""
        if self.source is None:
            return [synthetic_pair(np.random.default_rng(seed), 512) for seed in range(6)]
        dataset = open_dataset(self.source)
        return [list(dataset.reader(pair)[:4]) for pair in dataset.pairs[:6]]

    def write(self, root: Path, numbers: range) -> Path:
        """Pairs with index labels, which the baseline can read too. Each is shifted, so that none is a copy."""
        for number in numbers:
            for folder, pixels in zip(FOLDERS, self.pairs[number % len(self.pairs)], strict=True):
                (root / folder).mkdir(parents=True, exist_ok=True)
                Image.fromarray(np.roll(pixels, 37 * number, axis=1)).save(root / folder / f"{number:05d}.png")
        return root


@dataclass
class Finished:
    seconds: float
    peak_megabytes: float
    lines: list[str]


def open_dataset(root: Path, *overrides: str) -> DatasetFiles:
    config = compose_config("inspect", [quote_text(f"data.root={root}"), *overrides])
    return DatasetFiles(check_config("inspect", config).data)


def median_seconds(work: Callable[[], object], repeats: int) -> float:
    """After one call to warm up."""
    times = []
    for _ in range(repeats + 1):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:])


def apart(measure: Callable[..., Any], *arguments: object) -> Any:
    """In a process of its own, so that our allocator settings do not reach the baseline."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measure, *arguments).result()


def run_module(arguments: Sequence[object], **environment: str) -> Finished:
    """`python -m ...` on the CPU, in a process of its own."""
    command = [sys.executable, "-c", _REPORT_PEAK, sys.executable, "-m", *map(str, arguments)]
    start = time.perf_counter()
    output = subprocess.check_output(command, env=os.environ | environment | {"CUDA_VISIBLE_DEVICES": ""}, text=True)
    *lines, peak = output.splitlines()
    return Finished(time.perf_counter() - start, int(peak) / (2**20 if sys.platform == "darwin" else 2**10), lines)


def report(title: str, ours: float, baseline: float, unit: str, as_cost: bool = False) -> None:
    ratio = f"{ours / baseline:.2f} of it" if as_cost else f"{baseline / ours:.2f}x"
    print(f"  {title:<46} {ours:9.2f} {unit:<3} baseline {baseline:9.2f}  {ratio}", flush=True)


def processor() -> str:
    details = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    fields = dict(re.findall(r"^(model name|cpu family)\s*: (.*)", details, re.MULTILINE))
    bf16 = "with" if has_cpu_feature("avx512_bf16") else "without"
    name = fields.get("model name") or platform.processor()
    return f"{name} (family {fields.get('cpu family', '?')}, {torch.backends.cpu.get_cpu_capability()}, {bf16} bf16)"
