"""The one adapter from timm's networks to feature maps."""

from contextlib import nullcontext, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from scd.errors import UserError, first_line, join_truncated
from scd.host import hidden_module, silenced
from scd.models.layers.blocks import resize

_WEIGHTS = "model.safetensors", "pytorch_model.bin"
# Transformers take any image size only when asked, and each family has its own word for it.
_ANY_SIZE_OPTIONS: tuple[dict[str, bool], ...] = (
    {"dynamic_img_size": True},
    {"strict_img_size": False, "always_partition": True},
)


@cache
def timm() -> Any:
    """Imported on first use. It takes longer than torch, and an ONNX file or a U-Net needs none of it."""
    with hidden_module("wandb"):  # timm would import it only for its own training script.
        return import_module("timm")


class Backbone(nn.Module):
    """A timm network, without the stages that lie beyond `deepest`, as a stride.

    `pretrained` is True for timm's weights, or the path of a file that holds them. `strides` and `widths`
    describe what `maps` returns.
    """

    def __init__(
        self, name: str, bands: int, pretrained: bool | Path, deepest: int | None = None, **options: Any
    ) -> None:
        super().__init__()
        options |= {"features_only": True, "in_chans": bands}
        # A network that is built only to be measured needs no weights, and takes none of the seed's draws.
        with torch.random.fork_rng([], enabled=bool(deepest)), torch.device("meta") if deepest else nullcontext():
            self.body, self.fixed_size = _create(name, options)
        if deepest and max(strides := self.body.feature_info.reduction()) > deepest:
            options["out_indices"] = [level for level, stride in enumerate(strides) if stride <= deepest]
        if pretrained or deepest:
            self.body = (
                _create_pretrained(name, pretrained, options) if pretrained else timm().create_model(name, **options)
            )
        # EfficientNets and MobileNets keep, and run, the stages after their last map.
        if deepest and (stages := self.body.feature_info.get_dicts()[-1].get("stage")) and hasattr(self.body, "blocks"):
            del self.body.blocks[stages:]
        self.strides: list[int] = self.body.feature_info.reduction()
        self.widths: list[int] = self.body.feature_info.channels()

    def maps(self, images: Tensor) -> list[Tensor]:
        """(N, bands, H, W) to channels-first maps, finest first."""
        maps = self.body(resize(images, self.fixed_size) if self.fixed_size else images)
        is_channels_last = getattr(self.body, "output_fmt", None) == "NHWC"
        return [features.permute(0, 3, 1, 2) for features in maps] if is_channels_last else maps


def backbones_of(model: nn.Module) -> list[Backbone]:
    """The timm adapters inside a network."""
    return [module for module in model.modules() if isinstance(module, Backbone)]


def has_timm_parts(model: nn.Module) -> bool:
    """Told without importing timm."""
    return any(type(module).__module__.startswith("timm.") for module in model.modules())


def convnext_blocks(model: nn.Module) -> list[Any]:
    """The blocks of timm's ConvNeXt inside a network."""
    modules = model.modules() if has_timm_parts(model) else ()
    return [module for module in modules if type(module) is timm().models.convnext.ConvNeXtBlock]


def _create(name: str, options: dict[str, Any]) -> tuple[Any, tuple[int, int] | None]:
    """The network, and its input size if it takes only one. Adds to `options` what frees it of that size."""
    # A name such as `hf-hub:...` would let a checkpoint choose what is downloaded.
    if ":" in name or not timm().is_model(name):
        raise UserError(f"model.encoder: timm has no network {name!r}. See timm.list_models().")
    try:
        body = timm().create_model(name, **options)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(f"model.encoder: {name} cannot serve as an encoder: {first_line(error)}") from error
    if not body.pretrained_cfg.get("fixed_input_size"):
        return body, None
    for any_size in _ANY_SIZE_OPTIONS:
        with suppress(TypeError):
            body = timm().create_model(name, **options, **any_size)
            options |= any_size
            return body, None
    return body, body.pretrained_cfg["input_size"][1:]


def _downloaded(repository: str) -> str | None:
    """The file of an earlier download, with which timm need not ask the hub in every run."""
    found = (import_module("huggingface_hub").try_to_load_from_cache(repository, file) for file in _WEIGHTS)
    return next((path for path in found if isinstance(path, str)), None)


def _check_hub_answers(repository: str) -> None:
    """Its own client would retry for a minute."""
    hub = import_module("huggingface_hub")
    with suppress(hub.errors.HfHubHTTPError, hub.errors.EntryNotFoundError):  # A refusal is an answer too.
        hub.get_hf_file_metadata(hub.hf_hub_url(repository, _WEIGHTS[0]), timeout=3)


def _weights_from(path: str | Path) -> dict[str, Any]:
    return {"pretrained_cfg_overlay": {"file": str(path), "custom_load": False}}


# It would warn of a classifier's weights, which an encoder has no use for.
@silenced("timm.models._builder")
def _create_pretrained(name: str, source: bool | Path, options: dict[str, Any]) -> Any:
    if source is True:
        try:
            if repository := timm().get_pretrained_cfg(name).hf_hub_id:
                if file := _downloaded(repository):
                    return timm().create_model(name, pretrained=True, **_weights_from(file), **options)
                _check_hub_answers(repository)
            return timm().create_model(name, pretrained=True, **options)
        except Exception as error:  # The hub's client has no common base for its failures.
            raise UserError(
                f"The pretrained weights of {name} could not be had: {first_line(error)}\n"
                f"Download model.safetensors from https://huggingface.co/timm/{name} on another machine and "
                "pass model.pretrained=FILE, or train from scratch with model.pretrained=false."
            ) from error
    source = Path(str(source))
    if not source.is_file():
        raise UserError(f"model.pretrained: {source} is not a file. Give true, false or a file of weights.")
    problem = f"model.pretrained: {source} does not hold weights of {name}"
    try:
        body, twin = (
            timm().create_model(name, pretrained=True, num_classes=0, **_weights_from(source), **options)
            for _ in range(2)
        )
    except Exception as error:
        raise UserError(f"{problem}: {first_line(error)}") from error
    # timm passes over what the file lacks. Those parameters stay random, and so differ between two loads.
    if missing := [key for key, value in body.named_parameters() if not torch.equal(value, twin.get_parameter(key))]:
        raise UserError(f"{problem}: it lacks {join_truncated(missing, 3)}.")
    return body
