"""The one adapter from timm's networks to feature maps."""

from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from scd.errors import UserError, first_line, some
from scd.models.recompute import recomputed

# Transformers take any image size only when asked, and each family has its own word for it.
_ANY_SIZE_OPTIONS: tuple[dict[str, bool], ...] = (
    {"dynamic_img_size": True},
    {"strict_img_size": False, "always_partition": True},
)


class Encoder(nn.Module):
    """Any timm network as (N, bands, H, W) -> (N, `channels`, ceil(H / 8), ceil(W / 8)).

    A ResNet loses the strides of its last two stages, without dilation, as in Bi-SRNet. Other networks keep
    theirs, and their maps of 1/8 size and smaller are resized to 1/8 and concatenated.

    `pretrained` is True for timm's weights, or the path of a file that holds them.
    """

    STRIDE = 8

    def __init__(self, name: str, bands: int = 3, pretrained: bool | Path = False) -> None:
        super().__init__()
        # A name such as `hf-hub:...` would let a checkpoint choose what is downloaded.
        if ":" in name or not timm.is_model(name):
            raise UserError(f"model.encoder: timm has no network {name!r}. See timm.list_models().")
        self.is_resnet = timm.models.is_model_in_modules(name, ["resnet"])
        options = {"output_stride": self.STRIDE, "out_indices": (4,)} if self.is_resnet else {}
        self.body, self.fixed_size = _create(name, bands, pretrained, options)
        if self.is_resnet:
            _remove_dilation(self.body)
        reductions = self.body.feature_info.reduction()
        self.levels = [level for level, reduction in enumerate(reductions) if reduction >= self.STRIDE]
        self.channels = sum(self.body.feature_info.channels()[level] for level in self.levels)
        self.size_multiple = 1 if self.is_resnet else max(reductions)
        self.channels_last_output = getattr(self.body, "output_fmt", None) == "NHWC"

    def forward(self, images: Tensor) -> Tensor:
        if self.is_resnet:
            # The layers before 1/8 size do 4% of the work and would hold a quarter of the memory.
            layers = nn.Sequential(*self.body.children())
            return layers[-3:](recomputed(layers[:-3], images))
        height, width = images.shape[2:]
        padded = F.pad(images, (0, -width % self.size_multiple, 0, -height % self.size_multiple))
        maps = self.body(resize(padded, self.fixed_size) if self.fixed_size else padded)
        if self.channels_last_output:
            maps = [features.permute(0, 3, 1, 2) for features in maps]
        size = self._reduced(*padded.shape[2:])
        rows, columns = self._reduced(height, width)
        return torch.cat([resize(maps[level], size) for level in self.levels], 1)[:, :, :rows, :columns]

    def _reduced(self, height: int, width: int) -> tuple[int, int]:
        return -(-height // self.STRIDE), -(-width // self.STRIDE)


def resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[2:] == size else F.interpolate(maps, size, mode="bilinear", align_corners=False)


def _create(
    name: str, bands: int, pretrained: bool | Path, options: dict[str, Any]
) -> tuple[Any, tuple[int, int] | None]:
    """The network, and its input size if it takes only one."""
    options = options | {"features_only": True, "in_chans": bands}
    try:
        body = timm.create_model(name, **options)
    except (RuntimeError, AssertionError, TypeError) as error:
        raise UserError(f"model.encoder: {name} cannot serve as an encoder: {first_line(error)}") from error
    defaults = body.pretrained_cfg
    fixed_size = defaults["input_size"][1:] if defaults.get("fixed_input_size") else None
    for any_size in _ANY_SIZE_OPTIONS if fixed_size else ():
        try:
            body = timm.create_model(name, **options, **any_size)
        except TypeError:
            continue
        options, fixed_size = options | any_size, None
        break
    return (_create_pretrained(name, pretrained, options) if pretrained else body), fixed_size


def _create_pretrained(name: str, source: bool | Path, options: dict[str, Any]) -> nn.Module:
    if source is True:
        try:
            return timm.create_model(name, pretrained=True, **options)
        except Exception as error:  # The hub's client has no common base for its failures.
            raise UserError(
                f"The pretrained weights of {name} could not be had: {first_line(error)}\n"
                f"Download model.safetensors from https://huggingface.co/timm/{name} on another machine and "
                "pass model.pretrained=FILE, or train from scratch with model.pretrained=false."
            ) from error
    source = Path(str(source))
    if not source.is_file():
        raise UserError(f"model.pretrained: {source} is not a file. Give true, false or a file of weights.")
    overlay = {"file": str(source), "custom_load": False}
    problem = f"model.pretrained: {source} does not hold weights of {name}"
    try:
        body, twin = (
            timm.create_model(name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, **options)
            for _ in range(2)
        )
    except Exception as error:
        raise UserError(f"{problem}: {first_line(error)}") from error
    # timm passes over what the file lacks. Those parameters stay random, and so differ between two loads.
    if missing := [key for key, value in body.named_parameters() if not torch.equal(value, twin.get_parameter(key))]:
        raise UserError(f"{problem}: it lacks {some(missing, 3)}.")
    return body


def _remove_dilation(body: nn.Module) -> None:
    for module in body.modules():
        if isinstance(module, nn.Conv2d) and module.dilation != (1, 1):
            module.dilation = (1, 1)
            module.padding = (module.kernel_size[0] // 2, module.kernel_size[1] // 2)
