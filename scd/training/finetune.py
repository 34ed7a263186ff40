"""Starting a network from a checkpoint that may have other classes or bands."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from scd.checkpoint import Checkpoint
from scd.errors import UserError, join_truncated
from scd.legend import Legend
from scd.models.building import build_model, without_pretraining
from scd.outputs.run_folder import as_text
from scd.registry import MODELS
from scd.terminal import say

_ATTENTION = ("self_attention", "cross_attention")
_SWITCHES = ("name", "levels", *_ATTENTION)


def load_starting_weights(model: nn.Module, spec: Mapping[str, Any], legend: Legend, source: Checkpoint) -> None:
    """Classes that the checkpoint has by name keep their outputs. Other classes, and parts it lacks, start anew."""
    theirs = source.description.model
    differing = [key for key in theirs if key not in _SWITCHES and theirs[key] != spec.get(key)]
    ours, other = (MODELS[one["name"]].target for one in (spec, theirs))
    is_kin = ours is other or (
        isinstance(ours, type) and isinstance(other, type) and ours in (*other.__mro__, *other.__subclasses__())
    )
    if differing or not is_kin:
        differing += [key for key in _ATTENTION if theirs.get(key) and not spec.get(key)]
        settings = " ".join(
            [
                f"model={theirs['name']}",
                *(f"model.{key}={'FOLDER' if key == 'unet' else as_text(theirs[key])}" for key in differing),
            ]
        )
        raise UserError(f"init: the checkpoint is of another network. To fine-tune it, pass {settings}")
    rows = {name.casefold(): row for row, name in enumerate(source.description.legend.names)}
    kept = {0: 0} | {row: rows[name.casefold()] for row, name in enumerate(legend.names) if name.casefold() in rows}
    weights, state = source.model.state_dict(), model.state_dict()
    by_class = _class_outputs(source)
    for key in state.keys() & weights.keys():
        if key in by_class:
            state[key][list(kept)] = weights[key][list(kept.values())]
        elif (adapted := _for_bands(weights[key], state[key])) is None:
            del weights[key]
        else:
            state[key].copy_(adapted)
    new = [name for row, name in enumerate(legend.names) if row not in kept]
    new += sorted({key.partition(".")[0] for key in state.keys() - weights.keys()})
    say("Starting from a checkpoint" + (f", except for {join_truncated(new, 10)}" if new else ""))


def _class_outputs(source: Checkpoint) -> set[str]:
    """The tensors with a row for each class: those that grow by one in a network with one class more."""
    metadata, weights = source.description, source.model.state_dict()
    classes = metadata.legend.num_classes
    with torch.random.fork_rng([]):
        larger = build_model(
            without_pretraining(metadata.model), classes + 1, metadata.normalisation.bands
        ).state_dict()
    return {
        key
        for key, weight in weights.items()
        if weight.shape[:1] == (classes + 1,)
        and key in larger
        and larger[key].shape == (classes + 2, *weight.shape[1:])
    }


def _for_bands(weight: Tensor, target: Tensor) -> Tensor | None:
    """A first layer for another number of bands. An image whose bands are all alike gives the same response."""
    if weight.shape == target.shape:
        return weight
    if weight.ndim < 2 or (weight.shape[0], weight.shape[2:]) != (target.shape[0], target.shape[2:]):
        return None
    old, new = weight.shape[1], target.shape[1]
    links = torch.zeros(old, new)
    for band in range(max(old, new)):
        links[band % old, band % new] = 1
    return torch.einsum("oi...,in->on...", weight, links / links.sum(1, keepdim=True))
