"""Jobs so small that their time is that of starting, beside a bare `import torch`."""

import subprocess
import sys
import time

from benchmarks.measure import Bench, report, run_module
from benchmarks.scenes import val_tiles, write_mosaic
from scd.checkpoint import load_checkpoint

_ROUNDS = 5


def startup(bench: Bench) -> None:
    """The small pair needs --checkpoint and the --dataset that it knows. No timm network starts sooner than timm."""
    jobs = {
        "import torch": (["-c", "import torch"], 0),
        "import timm": (["-c", "import timm"], 0),
        "scd --help": (["-m", "scd", "--help"], 0),
        "scd train --help": (["-m", "scd", "train", "--help"], 0),
        "a wrong key": (["-m", "scd", "train", "trainer.epoch=1"], 1),
        "a wrong path": (["-m", "scd", "train", "data.root=nowhere"], 1),
        **{title: (arguments, 0) for title, arguments in _small_predictions(bench).items()},
    }
    # In turns, so that a slow minute falls on all alike.
    rounds = [{title: _seconds(bench, *job) for title, job in jobs.items()} for _ in range(_ROUNDS)]
    least = {title: min(one[title] for one in rounds) for title in jobs}
    bare = least.pop("import torch")
    for title, seconds in least.items():
        report(title, seconds, bare, "s", as_cost=True)


def _small_predictions(bench: Bench) -> dict[str, list[str]]:
    if not (bench.checkpoint and bench.dataset):
        return {}
    metres = load_checkpoint(bench.checkpoint).description.pixel_size or 10
    write_mosaic(bench.scratch, val_tiles(bench.dataset), 256, metres)
    run_module(["scd", "export", f"checkpoint={bench.checkpoint}", f"out={bench.scratch / 'network.onnx'}"])
    files = {"the checkpoint": bench.checkpoint.absolute(), "its ONNX file": "network.onnx"}
    return {
        f"a 256 px pair, with {name}": [
            "-m",
            "scd",
            "predict",
            f"checkpoint={file}",
            "before=before.tif",
            "after=after.tif",
        ]
        for name, file in files.items()
    }


def _seconds(bench: Bench, arguments: list[str], status: int) -> float:
    start = time.perf_counter()
    done = subprocess.run([sys.executable, *arguments], cwd=bench.scratch, capture_output=True, text=True)
    if done.returncode != status:
        raise RuntimeError(f"{arguments} ended with status {done.returncode}: {done.stderr}")
    return time.perf_counter() - start
