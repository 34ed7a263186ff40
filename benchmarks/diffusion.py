"""Diffusion features, against their plain form."""

import resource
import sys
from contextlib import nullcontext

import torch
import torch.nn.functional as F
from torch import Tensor

from benchmarks.measure import Bench, apart, median_seconds, report
from scd.devices.runtime import Runtime
from scd.host import tune_process
from scd.models import DDPMSCD, UNetSpec
from scd.models.layers.blocks import by_date

# The shape of google/ddpm-cifar10-32 without its attention, read at DDPM-segmentation's five middle blocks.
_CASES = {
    "the default U-Net, 512 px": (UNetSpec.plain(3), None, 512),
    "a 33 M U-Net, 128 px": (UNetSpec.plain(3, (128, 256, 256, 256), 2), [3, 4, 5, 6, 8], 128),
}


class PlainForm:
    """The whole U-Net once a timestep and date, and every feature upsampled and concatenated."""

    def __init__(self, model: DDPMSCD, spec: UNetSpec) -> None:
        self.model, self.unet = model.eval(), spec.build()[0].eval()
        self.unet.load_state_dict(model.features.unet.state_dict(), strict=False)
        self.outputs: list[Tensor] = []
        blocks = [block for level in self.unet.up_blocks for block in getattr(level, "attentions", level.resnets)]
        for index in model.features.blocks:
            blocks[index].register_forward_hook(lambda block, inputs, output: self.outputs.append(output))

    @torch.no_grad()
    def __call__(self, image1: Tensor, image2: Tensor) -> tuple[Tensor, ...]:
        model, size = self.model, image1.shape[2:]
        maps = [torch.cat(dates) for dates in zip(self._maps(image1), self._maps(image2), strict=True)]
        features = torch.cat([F.interpolate(own, size, mode="bilinear") for own in maps], 1)
        first = model.classifiers[0].first
        hidden = F.conv2d(features, torch.cat([layer.weight for layer in first], 1), first[0].bias)
        classes = model.semantic_heads[0](model.classifiers[0].rest(hidden))
        return *by_date(classes), F.interpolate(model.change_head(maps), size, mode="bilinear")

    def _maps(self, image: Tensor) -> list[Tensor]:
        self.outputs.clear()
        features = self.model.features
        for step, noised in zip(features.timesteps, features.noised(image).unbind(1), strict=True):
            self.unet(noised, step)
        return [torch.cat(self.outputs[index :: len(features.blocks)], 1) for index in range(len(features.blocks))]


def diffusion(bench: Bench) -> None:
    """`ddpm_scd` on one pair. Memory is how far the passes raise the process's peak."""
    for title, case in _CASES.items():
        seconds, megabytes = apart(_measure, *case, None)
        for precision in dict.fromkeys([Runtime.choose("cpu").precision, "fp32"]):
            ours = apart(_measure, *case, precision)
            report(f"{title}, {precision}", 1e3 * ours[0], 1e3 * seconds, "ms")
            report("  memory", ours[1], megabytes, "MB", as_cost=True)


@torch.no_grad()
def _measure(spec: UNetSpec, blocks: list[int] | None, side: int, precision: str | None) -> tuple[float, float]:
    if precision:
        tune_process()
    model, runtime = DDPMSCD(unet=spec, blocks=blocks), Runtime.choose("cpu", precision or "fp32")
    network = runtime.frozen_copy(model, 3) if precision else PlainForm(model, spec)
    images = torch.randn(2, 1, side, side, 3).permute(0, 1, 4, 2, 3)
    before = _peak_megabytes()
    with runtime.autocast() if precision else nullcontext():
        return median_seconds(lambda: network(*images), 3), _peak_megabytes() - before


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
