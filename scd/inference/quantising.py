"""An ONNX graph's convolutions in 8-bit integers."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from scd.data.sample import Sample
from scd.errors import import_extra
from scd.host import environment
from scd.inference.exported import INPUTS, sealed


# ONNX Runtime would otherwise report its use to its makers.
@environment(ORT_DISABLE_TELEMETRY="1")
def quantised(graph: Any, samples: Iterable[Sample[np.ndarray]]) -> bytes:
    """`samples` show the range of each layer's values."""
    quantization = import_extra("onnxruntime.quantization", "onnx")
    feeds = (
        {
            name: np.where(sample.nodata[..., None], np.nan, image).astype(np.float32)[None]
            for name, image in zip(INPUTS, sample[:2], strict=True)
        }
        for sample in samples
    )
    # In 256 steps, logits would give coarse probabilities.
    exact = [
        node.name for node in graph.graph.node if any("head" in name or "attention" in name for name in node.input)
    ]
    previous = logging.root.manager.disable
    logging.disable(logging.WARNING)  # It advises a step that exporting has already taken.
    try:
        with tempfile.TemporaryDirectory() as scratch:
            quantization.quantize_static(
                graph,
                path := Path(scratch, "int8.onnx"),
                SimpleNamespace(get_next=lambda: next(feeds, None)),
                op_types_to_quantize=["Conv", "Relu"],
                nodes_to_exclude=exact,
                per_channel=True,
                activation_type=quantization.QuantType.QUInt8,
                extra_options={"OpTypesToExcludeOutputQuantization": ["Conv"], "CalibMovingAverage": True},
            )
            return sealed(import_extra("onnx", "onnx").load(path))
    finally:
        logging.disable(previous)
