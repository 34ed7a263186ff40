"""Trained networks, ready to run on raw images: from one checkpoint, or several as an ensemble."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from torch import Tensor, nn

from scd.checkpoint import Checkpoint, CheckpointMetadata
from scd.devices.runtime import Runtime
from scd.errors import UserError, join_truncated
from scd.kernels.folding import fold_batch_norms
from scd.kernels.gelu import fold_layer_scales
from scd.kernels.winograd import WinogradConv2d
from scd.models import ChangeLogits


class TorchNetwork:
    """A frozen copy of a checkpoint's network."""

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        self.normalisation, self.runtime = checkpoint.description.normalisation, runtime
        self.model = frozen_copy(checkpoint.model, runtime)

    def __call__(self, image1: Tensor, image2: Tensor, nodata: Tensor) -> ChangeLogits:
        """A batch on the device, with the fields of a `Sample`."""
        images = self.normalisation(image1, image2, nodata)
        with self.runtime.autocast():
            return self.model(*images)


def frozen_copy(model: nn.Module, runtime: Runtime) -> nn.Module:
    """On the runtime's path, with whatever can be computed once for fixed weights."""
    frozen = copy.deepcopy(model).eval().requires_grad_(False)
    fold_batch_norms(frozen)
    fold_layer_scales(frozen)
    for module in runtime.prepare(frozen).modules():
        if isinstance(module, WinogradConv2d):
            module.freeze()
        elif isinstance(module, nn.Conv2d | nn.Linear):
            module.to(runtime.dtype)  # Or autocast converts its weights in every call.
    return frozen


def ensemble_metadata(members: Sequence[CheckpointMetadata]) -> CheckpointMetadata:
    """The first member's description, but trained on all that any member was, and with their mean threshold."""
    first = members[0]
    for number, other in enumerate(members[1:], 2):
        if difference := task_difference(first, other):
            raise UserError(f"Checkpoints 1 and {number} cannot form an ensemble: they have different {difference}.")
    if len(members) == 1:
        return first
    origins = [member.provenance for member in members if member.provenance]
    provenance = None
    if len(origins) == len(members):
        shared = {
            key: value
            for key, value in origins[0].settings.items()
            if all(origin.settings.get(key) == value for origin in origins)
        }
        provenance = replace(
            origins[0],
            inherited=sorted(set().union(*(origin.trained_on for origin in origins))),
            windows=list(dict.fromkeys(window for origin in origins for window in origin.windows)),
            settings=shared
            | {"ensemble": "+".join(f"{m.model['name']}/{o.seed}" for m, o in zip(members, origins, strict=True))},
            history=[],
        )
    return replace(first, provenance=provenance, threshold=fmean(member.threshold for member in members))


def task_difference(one: CheckpointMetadata, other: CheckpointMetadata) -> str | None:
    """Why two networks cannot read the same images, or do not speak of the same classes."""
    names = [[name.casefold() for name in description.legend.names[1:]] for description in (one, other)]
    if names[0] != names[1]:
        return f"classes ({' against '.join(join_truncated(own, 12) for own in names)})"
    if one.formats != other.formats:
        return f"images ({' and '.join(one.formats)} against {' and '.join(other.formats)})"
    if one.reading.bands != other.reading.bands:
        return f"data.bands ({one.reading.bands} against {other.reading.bands})"
    return None
