"""Training, inference and scoring against the baseline of the published kind."""

import json
from itertools import product
from pathlib import Path

import numpy as np
import torch

import scd
from benchmarks import baseline
from benchmarks.measure import Bench, apart, median_seconds, report, run_module
from scd.checkpoint import Checkpoint
from scd.cli.jobs import check_config, compose_config
from scd.data.normalisation import SECOND_NORMALISATION
from scd.devices.runtime import Runtime
from scd.legend import BINARY, SECOND
from scd.metadata import CheckpointMetadata
from scd.metrics.confusion import Confusion
from scd.models import build_model, is_binary, is_level_classifier
from scd.registry import MODELS
from scd.training.recipe import fitted_model

_PRECISIONS = dict.fromkeys([Runtime.choose("cpu").precision, "fp32"])
_FOR_LAPTOPS = "pyramid_small", "pyramid_base"
_BATCH_SIZE, _EPOCHS = 8, 2


def scoring(bench: Bench) -> None:
    """Each side gets its own pipeline's maps: int64 arrays, or uint8 tensors. Ours also counts from-to."""
    maps = [[*pair[2:], *(np.roll(ids, (5, 9), (0, 1)) for ids in pair[2:])] for pair in bench.pairs]
    ours, theirs = apart(_time_our_scoring, maps), apart(_time_baseline_scoring, maps, False)
    report("a pair", ours, theirs, "ms")
    report("  the baseline unchecked, keeping freed memory", ours, apart(_time_baseline_scoring, maps, True), "ms")


def _time_our_scoring(maps: list[list[np.ndarray]]) -> float:
    confusion, tensors = Confusion(baseline.CLASSES - 1), [[torch.tensor(ids) for ids in four] for four in maps]
    return 1e3 * median_seconds(lambda: [confusion.update(*four) for four in tensors], 30) / len(maps)


def _time_baseline_scoring(maps: list[list[np.ndarray]], at_its_best: bool) -> float:
    if at_its_best:
        scd.tune_process()
    dates = [(four[date].astype(np.int64), four[date + 2].astype(np.int64)) for four in maps for date in (0, 1)]
    return 1e3 * median_seconds(lambda: [baseline.count(*date, not at_its_best) for date in dates], 30) / len(maps)


def inference(bench: Bench) -> None:
    """From two uint8 arrays to decoded maps."""
    weights = bench.scratch / "weights.pth"
    torch.save(baseline.Network().state_dict(), weights)
    for side in (512, 200, 1000):
        images = [np.tile(image, (2, 2, 1))[:side, :side] for image in bench.pairs[0][:2]]
        theirs = apart(_time_inference, weights, images, None)
        for precision in _PRECISIONS:
            ours = apart(_time_inference, weights, images, precision)
            report(f"a {side} px pair, {precision}", 1e3 * ours, 1e3 * theirs, "ms")


def models(bench: Bench) -> None:
    """As `inference`, for each model with SECOND's six classes and random weights."""
    images, weights = bench.pairs[0][:2], bench.scratch / "weights.pth"
    torch.save(baseline.Network().state_dict(), weights)
    theirs = apart(_time_inference, weights, images, None)
    for name in (name for name in MODELS if not is_level_classifier({"name": name})):
        spec = check_config("profile", compose_config("profile", [f"model={name}", "model.pretrained=false"])).model
        spec = fitted_model(spec)
        legend = BINARY if is_binary(spec) else SECOND
        model = build_model(spec, legend.num_classes, 3)
        Checkpoint(CheckpointMetadata(spec, legend, SECOND_NORMALISATION), model).save(weights)
        for precision in _PRECISIONS if name in _FOR_LAPTOPS else list(_PRECISIONS)[:1]:
            report(f"{name}, {precision}", 1e3 * apart(_time_inference, weights, images, precision), 1e3 * theirs, "ms")


def exported(bench: Bench) -> None:
    """As `inference`, for --checkpoint on each back end. int8 needs the --dataset that it knows."""
    if not (bench.checkpoint and bench.dataset):
        print("  skipped: give --checkpoint and --dataset")
        return
    images, weights = bench.pairs[0][:2], bench.scratch / "weights.pth"
    torch.save(baseline.Network().state_dict(), weights)
    files = {
        "PyTorch": bench.checkpoint,
        "ONNX": bench.scratch / "plain.onnx",
        "ONNX int8": bench.scratch / "int8.onnx",
    }
    for name, settings in {"ONNX": [], "ONNX int8": ["int8=true", f"data.root={bench.dataset}"]}.items():
        print(
            " ",
            run_module(["scd", "export", f"checkpoint={bench.checkpoint}", f"out={files[name]}", *settings]).lines[-2],
        )
    theirs = apart(_time_inference, weights, images, None)
    for (name, file), precision in product(files.items(), _PRECISIONS):
        report(f"{name}, {precision}", 1e3 * apart(_time_inference, file, images, precision), 1e3 * theirs, "ms")


def _time_inference(weights: Path, images: list[np.ndarray], precision: str | None) -> float:
    repeats = 11 if len(images[0]) <= 512 else 3
    if precision:
        scd.tune_process()
        predictor = scd.Predictor.load(weights, "cpu", precision)
        return median_seconds(lambda: predictor.predict(*images), repeats)
    network = baseline.Network().eval()
    network.load_state_dict(torch.load(weights))
    return median_seconds(
        lambda: baseline.predict(network, *(baseline.normalise(images[date], date)[None] for date in (0, 1))), repeats
    )


def epoch(bench: Bench) -> None:
    """The second of two epochs, with loading, validation and checkpoints, on 16 training and 4 val pairs."""
    root = bench.scratch / "data"
    bench.write(root / "train", range(16))
    bench.write(root / "val", range(16, 20))
    command = ["benchmarks.baseline", root, bench.scratch / "baseline.pth", _EPOCHS, _BATCH_SIZE]
    theirs = run_module(command)
    # Page faults can be half of the baseline's time, so show also what remains without them.
    tuned = run_module(command, MALLOC_MMAP_MAX_="0", MALLOC_TRIM_THRESHOLD_=str(2**36))
    for precision in _PRECISIONS:
        out = bench.scratch / precision
        settings = [f"trainer.epochs={_EPOCHS}", f"trainer.batch_size={_BATCH_SIZE}", f"trainer.precision={precision}"]
        ours = run_module(["scd", "train", f"data.root={root}", "model.pretrained=false", *settings, f"out={out}"])
        seconds = json.loads((out / "metrics.jsonl").read_text().splitlines()[-1])["seconds"]
        report(f"an epoch, {precision}", seconds, float(theirs.lines[-1]), "s")
        report("  the baseline keeping freed memory too", seconds, float(tuned.lines[-1]), "s")
        report(f"the whole command, {precision}", ours.seconds, theirs.seconds, "s")
        report(f"peak memory, {precision}", ours.peak_megabytes, theirs.peak_megabytes, "MB", as_cost=True)
