"""Writing a checkpoint as one ONNX file that needs nothing beside it."""

import json
import logging
import warnings
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scd.checkpoint import Checkpoint, load_checkpoint
from scd.config import ExportConfig
from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair, evenly_spaced
from scd.devices.process_group import ALONE
from scd.devices.runtime import Runtime
from scd.errors import UserError, first_line, import_extra
from scd.evaluation.compatibility import check_images, open_as_trained
from scd.evaluation.scoring import validate
from scd.evaluation.selection import Selection, select_pairs
from scd.inference.exported import DESCRIPTION_KEY, INPUTS, Exported, ExportedNetwork, is_exported
from scd.inference.networks import TorchNetwork
from scd.inference.predictor import Predictor
from scd.inference.quantising import quantised
from scd.metrics.scores import main_score, margins_of, plain, summary_scores
from scd.models import ChangeLogits
from scd.outputs.writing import atomic_write
from scd.terminal import percent, say

_EXAMPLE = 2, 100, 140
_CHECKED = (1, 256, 256), (3, 75, 131)
_TOLERANCE = 2e-3
_CALIBRATION_PAIRS, _MOST_LOST = 24, 0.003


def export(config: ExportConfig) -> dict[str, Any]:
    """Returns the file's path, and how far its probabilities differ from PyTorch's before any int8."""
    if config.checkpoint is None or config.out is None or not is_exported(config.out):
        raise UserError("Give checkpoint=FILE and out=FILE.onnx.")
    if config.out.exists():
        raise UserError(f"{config.out} exists. Nothing is overwritten: choose another out=FILE.onnx.")
    import_extra("onnxscript", "onnx")
    checkpoint = load_checkpoint(config.checkpoint)
    if config.int8 and not (config.data.root or config.data.im1):
        raise UserError("int8=true needs data.root=DIR: pairs like the training data, to set each layer's range.")
    pairs = _Pairs.open(config, checkpoint) if config.int8 else None
    say(f"Exporting {checkpoint.description.model['name']}")
    graph = _graph(checkpoint)
    difference = _difference(content := graph.SerializeToString(), checkpoint)
    if not difference <= _TOLERANCE:
        raise UserError(f"The exported network differs from PyTorch's by {difference:.2g}, so it was not written.")
    say(f"99.9% of its probabilities are within {difference:.1g} of PyTorch's.")
    outcome = {"file": str(config.out), "difference": difference}
    if pairs:
        content = quantised(graph, map(pairs.dataset.reader, pairs.calibration))
        outcome |= pairs.compare(checkpoint, Exported.parse(content))
    config.out.parent.mkdir(parents=True, exist_ok=True)
    with atomic_write(config.out) as file:
        file.write(content)
    say(f"Network: {config.out}")
    return outcome


@dataclass(frozen=True)
class _Pairs:
    """For int8: some pairs to set its ranges, and held-out ones to see what it costs."""

    dataset: DatasetFiles
    calibration: list[Pair]
    scored: Selection

    @classmethod
    def open(cls, config: ExportConfig, checkpoint: Checkpoint) -> "_Pairs":
        dataset = open_as_trained(config.data, checkpoint.description)
        scored = select_pairs(dataset, None, checkpoint.description.provenance)
        check_images(checkpoint.description, dataset, scored)
        held_out = set(scored.pairs)
        others = [pair for pair in dataset.pairs if pair not in held_out]
        dataset.check(calibration := evenly_spaced(others or scored.pairs, _CALIBRATION_PAIRS))
        return cls(dataset, calibration, scored)

    def compare(self, original: Checkpoint, int8: Exported) -> dict[str, Any]:
        score, scores = main_score(self.dataset.legend.num_classes), {}
        networks: dict[str, Checkpoint | Exported] = {"PyTorch": original, "int8": int8}
        for name, network in networks.items():
            predictor = Predictor([network], Runtime.choose("cpu"))
            (counts,) = validate(predictor, self.dataset, self.scored.pairs, None, ALONE, [predictor.threshold])
            scores[name] = plain(summary_scores(margins_of(counts.matrix.numpy())))[score]
        say(f"{score} on {self.scored.split}: " + ", ".join(f"{percent(scores[name])} in {name}" for name in scores))
        if (scores["PyTorch"] or 0) - (scores["int8"] or 0) > _MOST_LOST:
            raise UserError(f"int8 loses over {100 * _MOST_LOST:g} points, so it was not written. Export without it.")
        return {score: scores}


class _OnRawImages(nn.Module):
    """Float (N, H, W, bands) in the files' own values, with NaN at no-data, to the logits that the network has."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        super().__init__()
        self.network, normalisation = checkpoint.model, checkpoint.description.normalisation
        self.mean = nn.Buffer(torch.tensor(normalisation.mean)[..., None, None])
        self.std = nn.Buffer(torch.tensor(normalisation.std)[..., None, None])

    def forward(self, before: Tensor, after: Tensor) -> tuple[Tensor, ...]:
        images = [
            (image.permute(0, 3, 1, 2) - self.mean[date]) / self.std[date] for date, image in enumerate((before, after))
        ]
        nodata = (images[0] + images[1]).sum(1, keepdim=True).isnan()
        logits = self.network(*(image.masked_fill(nodata, 0) for image in images))
        return tuple(values for values in logits if values is not None)


def _graph(checkpoint: Checkpoint) -> Any:
    description = checkpoint.description
    outputs = ChangeLogits._fields if description.legend.num_classes > 1 else ("change",)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program: Any = torch.onnx.export(
                _OnRawImages(checkpoint).eval().requires_grad_(False),
                _images(checkpoint, _EXAMPLE),
                input_names=INPUTS,
                output_names=outputs,
                dynamic_shapes=[dict(enumerate(["pairs", "height", "width"]))] * 2,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise UserError(f"This network cannot be exported: {first_line(error.__cause__ or error)}") from error
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props.update(
        {
            "classes": json.dumps(description.legend.names),
            "threshold": str(description.threshold),
            DESCRIPTION_KEY: json.dumps(description.plain()),
        }
    )
    return program.model_proto


def _images(checkpoint: Checkpoint, size: tuple[int, int, int]) -> tuple[Tensor, Tensor]:
    """Noise with the training data's mean and spread."""
    normalisation = checkpoint.description.normalisation
    noise = torch.randn(2, *size, normalisation.bands, generator=torch.Generator().manual_seed(0))
    mean, std = torch.tensor([normalisation.mean, normalisation.std])
    return noise[0] * std[0] + mean[0], noise[1] * std[1] + mean[1]


@torch.no_grad()
def _difference(content: bytes, checkpoint: Checkpoint) -> float:
    """In fp32, at sizes other than the example's, and with some no-data."""
    runtime = Runtime.choose("cpu", "fp32")
    networks = TorchNetwork(checkpoint, runtime), ExportedNetwork(Exported.parse(content), runtime)
    differences = []
    for size in _CHECKED:
        nodata = torch.zeros(size, dtype=torch.uint8)
        nodata[:, :9, 20:40] = 255
        ours, theirs = (network(*_images(checkpoint, size), nodata).probabilities() for network in networks)
        differences += [
            (a - b).abs().numpy() for a, b in zip(ours, theirs, strict=True) if a is not None and b is not None
        ]
    # Not the very largest: where classifiers vote, rounding can turn a vote.
    return max(float(np.quantile(values, 0.999)) for values in differences)
