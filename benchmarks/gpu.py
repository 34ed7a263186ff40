"""Checks a GPU against the CPU for every model, and times it beside the baseline. Fails if a result differs."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

import scd
from benchmarks import baseline
from benchmarks.measure import Bench, median_seconds, report
from scd.checkpoint import Checkpoint
from scd.cli.jobs import check_config, compose_config
from scd.cli.quoting import quote_text
from scd.data.sample import Sample
from scd.data.synthetic import synthetic_pair
from scd.devices.process_group import ALONE
from scd.devices.runtime import Runtime
from scd.inference.level_predictor import LevelPredictor
from scd.inference.predictor import Predictor
from scd.kernels.rewrites import difference
from scd.models.building import without_pretraining
from scd.registry import MODELS
from scd.terminal import hushed
from scd.training.change_task import ChangeTask, prepare_task

# The most by which a GPU's outputs may differ from the CPU's fp32, as a share of their size.
_TOLERANCES = {"fp32": 2e-3, "bf16": 0.1, "fp16": 0.05}
_UNTRACKED = "tracker.mode=disabled"


def prepared(root: Path, model: str, runtime: Runtime, *settings: str) -> ChangeTask:
    """A run before its first step. Its weights depend on the seed alone."""
    overrides = [quote_text(f"data.root={root}"), f"model={model}", "trainer.workers=0", _UNTRACKED, *settings]
    with hushed():
        config = check_config("train", compose_config("train", overrides))
        config = config.model_copy(update={"model": without_pretraining(config.model)})
        return prepare_task(config, Path(tempfile.mkdtemp(dir=root.parent)), runtime, ALONE)


def first_step(task: ChangeTask) -> list[Sample[Tensor]]:
    return next(task.batches.steps(1))[1]


def outputs(task: ChangeTask) -> dict[str, Tensor]:
    """For the first batch. In eval mode, since each kind of device draws its own random numbers."""
    trainer, (batch,) = task.trainer, first_step(task)
    losses = torch.stack(list(trainer.objective.eval()(batch).values()))
    checkpoint, images = Checkpoint(task.description, trainer.model), (batch.image1, batch.image2, batch.nodata)
    if task.description.levels:
        found = torch.from_numpy(LevelPredictor(checkpoint, trainer.runtime).chances(*images))
    else:
        found = torch.cat(
            [own for own in Predictor([checkpoint], trainer.runtime).probabilities(*images) if own is not None], 1
        )
    return {"losses": losses.detach().cpu(), "outputs": found.cpu()}


def check_models(root: Path, device: str) -> Iterator[str]:
    """Yields what differs."""
    print("\nRelative differences from the CPU")
    small = "augment.crop=null", "trainer.batch_size=2", "trainer.epochs=1"
    for model in MODELS:
        expected = outputs(prepared(root, model, Runtime.choose("cpu", "fp32"), *small))
        line = f"  {model:<14}"
        for precision in dict.fromkeys(["fp32", Runtime.choose(device).precision]):
            task = prepared(root, model, Runtime.choose(device, precision), *small)
            errors = {name: difference([found], [expected[name]]) for name, found in outputs(task).items()}
            line += f"  {precision}: " + ", ".join(f"{name} {error:.0e}" for name, error in errors.items())
            yield from (
                f"{model}'s {name} in {precision}" for name in errors if not errors[name] <= _TOLERANCES[precision]
            )
        print(line, flush=True)


def check_commands(scratch: Path, device: str) -> Iterator[str]:
    """Train there, and then score and map with that checkpoint on both devices."""
    demo, checkpoint = scratch / "demo", scratch / "demo/best.pt"
    with hushed():
        scd.train("experiment=demo", _UNTRACKED, preview=False, trainer={"device": device}, out=demo)
        pairs = {"before": demo / "synthetic/val/im1", "after": demo / "synthetic/val/im2"}
        scores, areas = [], []
        for own in ("cpu", device):
            keys = {"checkpoint": checkpoint, "device": own}
            scored = scd.evaluate(_UNTRACKED, data={"root": demo / "synthetic"}, **keys, out=scratch / f"scores_{own}")
            scores.append(100 * scored["SeK"])
            areas.append(scd.predict(**pairs, **keys, out=scratch / f"map_{own}")["changed"])
    print(f"\nThe demo, trained there: SeK {scores[1]:.2f} and {areas[1]:,.0f} changed pixels.")
    print(f"Its checkpoint on the CPU: {scores[0]:.2f} and {areas[0]:,.0f}.")
    if not (scores[1] > 30 and abs(scores[1] - scores[0]) < 0.5 and abs(areas[1] / areas[0] - 1) < 0.01):
        yield "the demo's score or area"


def milliseconds(work: Callable[[], object], repeats: int = 20) -> float:
    def finished() -> None:
        work()
        torch.accelerator.synchronize()

    for _ in range(3):
        finished()
    return 1e3 * median_seconds(finished, repeats)


def our_times(task: ChangeTask, images: list[np.ndarray]) -> list[float]:
    """Of a training step, of one pair from its arrays, and of a batch."""
    trainer, (batch,) = task.trainer, first_step(task)
    predictor = Predictor([Checkpoint(task.description, trainer.model)], trainer.runtime)
    return [
        milliseconds(lambda: (trainer.compute_gradients([batch]), trainer.apply_gradients())),
        milliseconds(lambda: predictor.predict(*images, strict=False)),
        milliseconds(lambda: [ids.cpu() for ids in predictor(batch.image1, batch.image2, batch.nodata)]),
    ]


def time_networks(bench: Bench, device: str) -> None:
    """The baseline has torch's defaults, which allow TF32 in convolutions."""
    root, runtime = bench.scratch / "large", Runtime.choose(device)
    bench.write(root / "train", range(8))
    bench.write(root / "val", range(8, 10))
    network = baseline.Network().to(device)
    optimiser = torch.optim.SGD(network.parameters(), 1e-3, momentum=0.9, weight_decay=5e-4, nesterov=True)
    loader = torch.utils.data.DataLoader(baseline.Pairs(root / "train", augment=False), 8)
    image1, image2, label1, label2 = (tensor.to(device) for tensor in next(iter(loader)))

    def step() -> None:
        optimiser.zero_grad()
        baseline.loss(network(image1.float(), image2.float()), label1.long(), label2.long()).backward()
        optimiser.step()

    images = bench.pairs[0][:2]
    training = milliseconds(step)
    network.eval()
    one = milliseconds(
        lambda: baseline.predict(network, *(baseline.normalise(images[date], date)[None].to(device) for date in (0, 1)))
    )
    eight = milliseconds(lambda: baseline.predict(network, image1, image2))
    print(f"\nBeside the baseline's Bi-SRNet, for 512 px pairs, in {runtime.precision}")
    titles = "a training step of eight", "one pair, from arrays to maps", "inference of eight"
    for model in ("bisrnet", "pyramid_small"):
        whole = ["augment.crop=null", *(["model.downscale=1"] if model != "bisrnet" else [])]
        task = prepared(root, model, runtime, "trainer.epochs=1", *whole)
        for title, own, theirs in zip(titles, our_times(task, images), (training, one, eight), strict=True):
            report(f"{model}: {title}", own, theirs, "ms")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--device", default="cuda", help="cuda, cuda:N or mps")
    device = parser.parse_args().device
    try:
        chosen = Runtime.choose(device).device
    except scd.UserError as error:
        sys.exit(f"Error: {error}")
    print(torch.cuda.get_device_name(chosen) if chosen.type == "cuda" else chosen, f"with torch {torch.__version__}")
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    scd.tune_process()
    with tempfile.TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        small = Bench(scratch, None, None, None)
        small.pairs = [synthetic_pair(np.random.default_rng(seed), 96) for seed in range(12)]
        small.write(scratch / "small/train", range(8))
        small.write(scratch / "small/val", range(8, 12))
        time_networks(Bench(scratch, None, None, None), device)
        faults = [*check_models(scratch / "small", device), *check_commands(scratch, device)]
    if faults:
        sys.exit(f"\nThe GPU differs from the CPU in {', '.join(faults)}.")
    print("\nThe GPU agrees with the CPU.")


if __name__ == "__main__":
    main()
