"""The networks, and the table from which configs and checkpoints build them."""

from collections.abc import Callable, Mapping
from typing import Any

from pydantic import validate_call
from torch import nn

from scd.errors import UserError, validation_errors
from scd.models.bisrnet import BiSRNet
from scd.models.diffusion import DDPMCD, DDPMSCD, DDPMSegmentation
from scd.models.layers.unet import UNetSpec
from scd.models.output import ChangeLogits
from scd.models.pyramid import PyramidNet

__all__ = [
    "DDPMCD",
    "DDPMSCD",
    "MODELS",
    "BiSRNet",
    "ChangeLogits",
    "DDPMSegmentation",
    "PyramidNet",
    "UNetSpec",
    "build_model",
    "is_binary",
    "with_unet_read",
]

MODELS: dict[str, type[nn.Module]] = {
    "bisrnet": BiSRNet,
    "sscdl": BiSRNet,
    "pyramid_small": PyramidNet,
    "pyramid_base": PyramidNet,
    "pyramid_large": PyramidNet,
    "ddpm_scd": DDPMSCD,
    "ddpm_cd": DDPMCD,
    "ddpm_seg": DDPMSegmentation,
}


def with_unet_read(spec: Mapping[str, Any]) -> dict[str, Any]:
    """A model config in which a U-Net's folder or name has given way to its `UNetSpec`, and become `pretrained`."""
    if not isinstance(source := spec.get("unet"), str):
        return dict(spec)
    return {**spec, "unet": UNetSpec.read(source), "pretrained": source if spec.get("pretrained") else False}


def is_binary(spec: Mapping[str, Any]) -> bool:
    """Whether the model knows only change, whatever classes the data has."""
    return getattr(MODELS.get(spec.get("name", "")), "is_binary", False)


def build_model(spec: Mapping[str, Any], num_classes: int, bands: int) -> nn.Module:
    """`spec` is a model config: a `name` in `MODELS`, and plain arguments for that class."""
    arguments = dict(spec)
    name = arguments.pop("name", None)
    if name not in MODELS:
        raise UserError(f"model.name: there is no model {name!r}. Choose from {', '.join(MODELS)}.")
    model = MODELS[name].__new__(MODELS[name])
    # Checked against the annotations: a mistyped `cross_attention=flase` must not count as true.
    initialise: Callable[..., None] = validate_call(model.__init__)  # type: ignore[misc]
    with validation_errors("model."):
        initialise(num_classes=num_classes, bands=bands, **arguments)
    return model
