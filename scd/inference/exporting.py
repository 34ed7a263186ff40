"""A checkpoint as an ONNX graph that needs nothing beside it."""

import json
import warnings
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from scd.checkpoint import Checkpoint
from scd.devices.runtime import Runtime
from scd.errors import UserError, first_line
from scd.host import environment, silenced
from scd.inference.exported import DESCRIPTION_KEY, INPUTS, Exported, ExportedNetwork
from scd.inference.networks import TorchNetwork
from scd.models import ChangeLogits
from scd.models.contract import run_network

_EXAMPLE = 2, 100, 140
_CHECKED = (1, 256, 256), (3, 75, 131)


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
        logits = run_network(self.network, *(image.masked_fill(nodata, 0) for image in images))
        return tuple(values for values in logits if values is not None)


def onnx_graph(checkpoint: Checkpoint) -> Any:
    """An `onnx.ModelProto` for raw images of any size, with the checkpoint's metadata in it."""
    description = checkpoint.description
    outputs = ChangeLogits._fields if description.legend.num_classes > 1 else ("change",)
    try:
        with warnings.catch_warnings(action="ignore"), silenced("torch.onnx"), environment(ORT_DISABLE_TELEMETRY="1"):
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
            "same_class_change": json.dumps(description.same_class_change),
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
def difference_from_torch(content: bytes, checkpoint: Checkpoint) -> float:
    """The largest of 99.9% of the differences in probability: in fp32, at other sizes, and with some no-data."""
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
