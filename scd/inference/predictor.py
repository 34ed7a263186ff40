"""The one way from raw images to decoded maps, so that validation and evaluation cannot disagree."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from scd.checkpoint import Checkpoint, CheckpointMetadata, load_checkpoint
from scd.devices.runtime import Runtime
from scd.errors import UserError
from scd.inference.exported import Exported, ExportedNetwork, is_exported, load_exported
from scd.inference.networks import TorchNetwork, ensemble_metadata
from scd.models.output import ChangeLogits, ChangeProbabilities, Prediction
from scd.raster.images import where_not_finite

_FLIPS = ((), (1,), (2,), (1, 2))


class Predictor:
    """Averages probabilities over its views of a pair: each checkpoint's, and with `flips`, of four flips each."""

    def __init__(
        self,
        checkpoints: Sequence[Checkpoint | Exported],
        runtime: Runtime,
        flips: bool = False,
        threshold: float | None = None,
    ) -> None:
        self.description = ensemble_metadata([checkpoint.description for checkpoint in checkpoints])
        self.legend, self.runtime = self.description.legend, runtime
        self.threshold = threshold or self.description.threshold
        self.flips = _FLIPS if flips else _FLIPS[:1]
        self.networks = [
            ExportedNetwork(one, runtime) if isinstance(one, Exported) else TorchNetwork(one, runtime)
            for one in checkpoints
        ]
        self.path = f"cpu, {runtime.precision}, OpenVINO" if isinstance(checkpoints[0], Exported) else str(runtime)
        self.context = _context(self.description, checkpoints[0], threshold)
        self.context |= {"runtime": self.path, "flips": flips, "threshold": self.threshold}

    @classmethod
    def load(
        cls,
        path: str | Path | Sequence[str | Path],
        device: str = "auto",
        precision: str | None = None,
        flips: bool = False,
        threshold: float | None = None,
    ) -> "Predictor":
        """Several paths make an ensemble."""
        paths = [Path(one).expanduser() for one in ([path] if isinstance(path, str | Path) else path)]
        checkpoints = [load_exported(one) if is_exported(one) else load_checkpoint(one) for one in paths]
        if any(map(is_exported, paths)):
            if device.startswith("cuda"):
                raise UserError("An ONNX file runs on the CPU. For CUDA, give the checkpoint that it was made from.")
            device = "cpu"
        return cls(checkpoints, _runtime_for(checkpoints[0].description, device, precision), flips, threshold)

    @property
    def batch_pixels(self) -> int:
        """Fixed by the device, because rounding can depend on the size of a batch."""
        return 512 * 512 * (1 if self.runtime.device.type == "cpu" else 8)

    @property
    def views(self) -> int:
        return len(self.networks) * len(self.flips)

    def predict(self, image1: np.ndarray, image2: np.ndarray) -> Prediction[np.ndarray]:
        """Two (H, W, bands) images, in the training files' own values, to (H, W) maps. NaN is no-data."""
        images, bands = [np.atleast_3d(image) for image in (image1, image2)], self.description.normalisation.bands
        if images[0].shape != images[1].shape or images[0].shape[2:] != (bands,):
            raise UserError(
                f"Expected two images of one shape, (height, width, {bands}), "
                f"but got {images[0].shape} and {images[1].shape}."
            )
        first, second = (image.astype(np.uint8 if image.dtype == np.uint8 else np.float32, "C") for image in images)
        nodata = where_not_finite(first) | where_not_finite(second)
        maps = self(*(torch.from_numpy(array)[None].to(self.runtime.device) for array in (first, second, nodata)))
        return Prediction(*(ids[0].cpu().numpy() for ids in maps))

    @torch.no_grad()
    def __call__(self, image1: Tensor, image2: Tensor, nodata: Tensor) -> Prediction[Tensor]:
        """Predict maps for a batch. Images are (N, H, W, bands), in raw values. Returns three (N, H, W) uint8 maps."""
        if self.views > 1:
            return self.probabilities(image1, image2, nodata).decode(self.threshold, nodata)
        return self.networks[0](image1, image2, nodata).decode(self.threshold, nodata)

    @torch.no_grad()
    def probabilities(self, image1: Tensor, image2: Tensor, nodata: Tensor) -> ChangeProbabilities:
        views = (logits.probabilities() for logits in self._logits(image1, image2, nodata))
        total = next(views)
        for count, view in enumerate(views, 2):
            for mean, values in zip(total, view, strict=True):
                if mean is not None and values is not None:
                    mean.lerp_(values, 1 / count)
        return total

    def _logits(self, *batch: Tensor) -> Iterator[ChangeLogits]:
        for axes in self.flips:
            # As floats, because torch cannot flip 16-bit unsigned integers.
            flipped = [tensor.float().flip(axes) for tensor in batch] if axes else batch
            for network in self.networks:
                logits = network(*flipped)
                back = [axis + 1 for axis in axes]
                yield ChangeLogits(*(x.flip(back) if axes and x is not None else x for x in logits))  # type: ignore[arg-type]


def _context(description: CheckpointMetadata, first: Checkpoint | Exported, threshold: float | None) -> dict[str, Any]:
    """What `metrics.json` says of the network, by which `compare` groups runs."""
    trained, chosen = description.provenance, {"threshold": threshold} if threshold else {}
    if trained is None:
        return {"epoch": None, "seed": None, "settings": chosen}
    weights = "last" if isinstance(first, Checkpoint) and first.training else "best"
    settings = trained.settings | {"weights": weights} | chosen
    return {"epoch": trained.epoch or None, "seed": trained.seed, "settings": settings, "origin": trained.origin}


def _runtime_for(description: CheckpointMetadata, device: str, precision: str | None) -> Runtime:
    """With no `precision` given, the one that training scored in, if the device is of the same kind."""
    runtime = Runtime.choose(device, precision or "auto")
    trained = description.provenance
    if precision is None and trained and trained.device == runtime.device.type:
        return Runtime.choose(device, trained.precision)
    return runtime
