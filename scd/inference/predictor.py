"""The one way from raw images to decoded maps, so that validation and evaluation cannot disagree."""

import copy
from pathlib import Path
from typing import Any, Generic, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from scd.checkpoint import Checkpoint, load_checkpoint
from scd.data.images import where_not_finite
from scd.data.reader import Array
from scd.errors import UserError
from scd.models import ChangeLogits
from scd.models.winograd import WinogradConv2d
from scd.runtime import Runtime

_FLIPS = ((), (2,), (3,), (2, 3))


class Prediction(NamedTuple, Generic[Array]):
    """uint8 maps: each date's class where changed, else 0; and 1 where changed. All are 255 at no-data."""

    label1: Array
    label2: Array
    change: Array


class Predictor:
    """Holds a frozen copy of the network. With `flips`, probabilities are averaged over the four flips."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime, flips: bool = False) -> None:
        self.legend = checkpoint.description.legend
        self.normalisation = checkpoint.description.normalisation
        self.runtime, self.flips = runtime, flips
        self.context = _context(checkpoint) | {"runtime": str(runtime), "flips": flips}
        self.model = frozen_copy(checkpoint.model, runtime)

    @classmethod
    def load(
        cls, path: str | Path, device: str = "auto", precision: str | None = None, flips: bool = False
    ) -> "Predictor":
        checkpoint = load_checkpoint(path)
        return cls(checkpoint, runtime_for(checkpoint, device, precision), flips)

    @property
    def batch_pixels(self) -> int:
        """Fixed by the device, because rounding can depend on the size of a batch."""
        return 512 * 512 * (1 if self.runtime.device.type == "cpu" else 8)

    def predict(self, image1: np.ndarray, image2: np.ndarray) -> Prediction[np.ndarray]:
        """Two (H, W, bands) images, in the training files' own values, to (H, W) maps. NaN is no-data."""
        images = [np.atleast_3d(image) for image in (image1, image2)]
        if images[0].shape != images[1].shape or images[0].shape[2:] != (self.normalisation.bands,):
            raise UserError(
                f"Expected two images of one shape, (height, width, {self.normalisation.bands}), "
                f"but got {images[0].shape} and {images[1].shape}."
            )
        first, second = (image.astype(np.float32, order="C") for image in images)
        nodata = where_not_finite(first) | where_not_finite(second)
        maps = self(*(torch.from_numpy(array)[None].to(self.runtime.device) for array in (first, second, nodata)))
        return Prediction(*(ids[0].cpu().numpy() for ids in maps))

    @torch.no_grad()
    def __call__(self, image1: Tensor, image2: Tensor, nodata: Tensor) -> Prediction[Tensor]:
        """A batch on the device, with the fields of a `Sample`."""
        images = self.normalisation(image1, image2, nodata)
        change, *classes = self._flip_averaged(images) if self.flips else self._evidence(images)
        changed = (change[:, 0] > (0.5 if self.flips else 0)).view(torch.uint8)
        # `max` is twenty times quicker than `argmax` over this axis on the CPU.
        labels = [(scores.max(1).indices.byte() + 1) * changed for scores in classes] or [changed, changed]
        return Prediction(*(ids | nodata for ids in (*labels, changed)))

    def _evidence(self, images: list[Tensor]) -> list[Tensor]:
        """The logits of change and of each date's classes 1..K. Class 0 is no answer inside a changed region."""
        with self.runtime.autocast():
            logits: ChangeLogits = self.model(*images)
        return [logits.change, *(date[:, 1:] for date in (logits.semantic1, logits.semantic2) if date is not None)]

    def _flip_averaged(self, images: list[Tensor]) -> list[Tensor]:
        views = []
        for axes in _FLIPS:
            change, *classes = (x.flip(axes) for x in self._evidence([image.flip(axes) for image in images]))
            views.append([change.sigmoid(), *(logits.softmax(1) for logits in classes)])
        return [torch.stack(probabilities).mean(0) for probabilities in zip(*views, strict=True)]


def frozen_copy(model: nn.Module, runtime: Runtime) -> nn.Module:
    """On the runtime's path, with whatever can be computed once for fixed weights."""
    frozen = runtime.prepare(copy.deepcopy(model)).eval().requires_grad_(False)
    for module in frozen.modules():
        if isinstance(module, WinogradConv2d):
            module.freeze()
    return frozen


def _context(checkpoint: Checkpoint) -> dict[str, Any]:
    """What `metrics.json` says of the network, by which `compare` groups runs."""
    trained = checkpoint.description.provenance
    if trained is None:
        return {"epoch": None, "seed": None, "settings": {}}
    weights = "last" if checkpoint.training else "best"
    return {"epoch": trained.epoch, "seed": trained.seed, "settings": trained.settings | {"weights": weights}}


def runtime_for(checkpoint: Checkpoint, device: str, precision: str | None) -> Runtime:
    """With no `precision` given, the one that training scored in, if the device is of the same kind."""
    runtime = Runtime.choose(device, precision or "auto")
    trained = checkpoint.description.provenance
    if precision is None and trained and trained.device == runtime.device.type:
        return Runtime.choose(device, trained.precision)
    return runtime
