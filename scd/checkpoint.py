"""The checkpoint file: tensors and plain values only, so that loading one runs no code."""

import io
import pickle
from collections.abc import Sequence
from dataclasses import dataclass, field, is_dataclass
from pathlib import Path
from typing import Any

import torch
from pydantic import JsonValue, PositiveFloat, TypeAdapter
from torch import Tensor, nn

from scd.config import Order, Precision, Reading, Share
from scd.data.normalisation import SECOND_NORMALISATION, Normalisation
from scd.errors import UserError, first_line, validation_errors
from scd.kernels.rewrites import difference, plain_copy
from scd.legend import SECOND, Legend
from scd.models.building import build_model, without_pretraining
from scd.models.contract import example_logits
from scd.models.published import import_published, is_published
from scd.outputs.run_folder import BEST
from scd.outputs.writing import atomic_write
from scd.registry import MODELS

FORMAT = "scd"
VERSION = 3

_PROBE_TOLERANCE = 2e-3


@dataclass(frozen=True)
class Provenance:
    """What a network was trained on, and how.

    `splits` has each pair's fingerprint, by split and key. `drawn` says that the dataset's own folders and lists
    would not give these splits again. `checksum` covers their labels too, which were read in `order`. `inherited`
    has the fingerprints that a fine-tuned network's ancestors trained on, and `windows` every size at which
    fingerprints were taken. `history` has a record for each finished epoch. `origin` has scd's version, and hashes
    of the code and the data.
    """

    splits: dict[str, dict[str, str]]
    drawn: bool
    checksum: str
    order: Order | None
    inherited: list[str]
    windows: list[int | None]
    device: str
    precision: Precision
    seed: int
    settings: dict[str, JsonValue]
    history: list[dict[str, int | float | None]]
    origin: dict[str, str] = field(default_factory=dict)

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def trained_on(self) -> set[str]:
        return {*self.splits["train"].values(), *self.inherited}


@dataclass(frozen=True)
class CheckpointMetadata:
    """What rebuilds a network and prepares its inputs: architecture, classes, normalisation and threshold.

    `model` is a registered name with plain arguments. A pixel has changed above the probability `threshold`.
    `pixel_size` is the training data's in metres, if known. Imported weights have no `provenance`.
    """

    model: dict[str, Any]
    legend: Legend
    normalisation: Normalisation
    formats: tuple[str, str] = ("3 bands of uint8", "3 bands of uint8")
    reading: Reading = field(default_factory=Reading)
    provenance: Provenance | None = None
    threshold: Share = 0.5
    pixel_size: PositiveFloat | None = None

    def plain(self) -> dict[str, Any]:
        parts = {key: vars(part) for key, part in vars(self).items() if is_dataclass(part)}
        return {"format": FORMAT, "version": VERSION, **vars(self), **parts, "reading": self.reading.plain()}

    @staticmethod
    def parse(content: Any) -> "CheckpointMetadata":
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise UserError("neither a checkpoint of scd nor a state dict of the published Bi-SRNet or SSCD-l.")
        if (version := content.get("version")) not in range(1, VERSION + 1):
            raise UserError(f"its format is version {version}, and this scd reads up to {VERSION}. Upgrade scd.")
        with validation_errors():
            return TypeAdapter(CheckpointMetadata).validate_python(content)


@dataclass(frozen=True)
class Checkpoint:
    """A network with its metadata, `description`. `training` is what `last.pt` holds beyond those, to go on from."""

    description: CheckpointMetadata
    model: nn.Module
    training: dict[str, Any] | None = None

    def save(self, path: Path) -> None:
        weights = {key: value.cpu().contiguous() for key, value in self.model.state_dict().items()}
        content = {"weights": weights, "training": self.training, "probe": _probe(self.description, self.model)}
        write_tensors(path, self.description.plain() | content)


def load_checkpoint(path: str | Path) -> Checkpoint:
    """One of ours, or a state dict of the published Bi-SRNet or SSCD-l. The model is on the CPU, in eval mode."""
    path = Path(path).expanduser()
    if not path.is_file():
        hint = f" Did you mean {path / BEST}?" if (path / BEST).is_file() else ""
        raise UserError(f"checkpoint: {path} is not a file.{hint}")
    try:
        description, weights = _parse(content := read_tensors(path))
        # The weights are all here, whatever the file says: it must not start a download or name another file.
        spec = without_pretraining(description.model)
        with torch.random.fork_rng(devices=[]):
            model = build_model(spec, description.legend.num_classes, description.normalisation.bands)
        _load_weights(model, weights)
        if (probe := content.get("probe")) and not _gives_probe(description, model, probe):
            raise UserError(
                f"model={spec['name']} no longer computes what it did when this was saved. "
                "Give plugins= the code that it was trained with."
            )
    except UserError as error:
        raise UserError(f"{path}: {error}") from error
    return Checkpoint(description, model.eval(), content.get("training"))


def _gives_probe(description: CheckpointMetadata, model: nn.Module, probe: Sequence[Tensor | None]) -> bool:
    """Whether a plug-in's network still gives the outputs that were saved with its weights."""
    found = _probe(description, model) or []
    return [*map(_shape, found)] == [*map(_shape, probe)] and difference(found, probe) < _PROBE_TOLERANCE


def _shape(values: Any) -> Any:
    return getattr(values, "shape", None)


@torch.no_grad()
def _probe(description: CheckpointMetadata, model: nn.Module) -> list[Tensor | None] | None:
    """A few of a plug-in's logits for a fixed input. Its file can change, and the same weights then mean otherwise."""
    if not MODELS[description.model["name"]].is_plugin:
        return None
    logits = example_logits(plain_copy(model).cpu(), description.normalisation.bands)
    return [None if values is None else values[..., ::5, ::5].clone() for values in logits]


def write_tensors(path: Path, content: dict[str, Any]) -> None:
    # Through memory, because torch would report a full disk as a fault of its own.
    buffer = io.BytesIO()
    torch.save(content, buffer)
    with atomic_write(path) as file:
        file.write(buffer.getbuffer())


def read_tensors(path: Path) -> Any:
    try:
        return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError as error:
        raise UserError(
            "not a checkpoint of tensors and plain values. Anything else could run code, and is not loaded."
        ) from error
    except Exception as error:  # What the unpickler raises depends on where the bytes went wrong.
        raise UserError(f"truncated, damaged or not a checkpoint ({first_line(error):.80}).") from error


def _parse(content: Any) -> tuple[CheckpointMetadata, dict[str, Tensor]]:
    if is_published(content):
        spec, weights, classes = import_published(content)
        numbered = Legend.of(
            {"unchanged": SECOND.colours[0]} | {f"class {k}": (0, 0, k) for k in range(1, classes + 1)}
        )
        return CheckpointMetadata(
            spec, SECOND if classes == SECOND.num_classes else numbered, SECOND_NORMALISATION
        ), weights
    return CheckpointMetadata.parse(content), content.get("weights", {})


def _load_weights(model: nn.Module, weights: dict[str, Tensor]) -> None:
    try:
        model.load_state_dict(weights)
    except (RuntimeError, TypeError) as error:
        detail = " ".join(str(error).split())
        raise UserError(f"its weights do not fit its model. {detail:.300}") from error
