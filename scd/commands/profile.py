"""What a network costs for one pair: parameters, operations, latency and memory."""

import copy
import time
import weakref
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from scd.checkpoint import load_checkpoint
from scd.config import ProfileConfig
from scd.devices.runtime import Runtime
from scd.inference.networks import frozen_copy
from scd.models import build_model, is_binary, with_unet_read
from scd.outputs.writing import output_folder, write_json
from scd.reporting.tables import COSTS
from scd.terminal import print_table, say, track

_WARM_UPS, _RUNS = 5, 20
_PROFILE_FILE = "profile.json"


def profile(config: ProfileConfig) -> dict[str, Any]:
    """Returns what `profile.json` holds."""
    runtime = Runtime.choose(config.device, config.precision)
    with output_folder(config.out, Path("profiles"), config.plain(), [_PROFILE_FILE], [_PROFILE_FILE]) as folder:
        if config.checkpoint:
            costs = profile_checkpoint(config.checkpoint, config.size, runtime)
        else:
            spec = with_unet_read(config.model | {"pretrained": False})
            model = build_model(spec, 1 if is_binary(spec) else config.classes, config.bands)
            costs = _measure(model, config.bands, config.size, runtime)
        write_json(folder / _PROFILE_FILE, costs)
    say(f"{config.checkpoint or config.model['name']}, for one pair of {config.size} px on {runtime}", "bold")
    print_table(["", ""], ([title, f"{costs[key]:,.2f}"] for key, title in COSTS.items()))
    say(f"Data: {folder / _PROFILE_FILE}")
    return costs


def profile_checkpoint(path: Path, size: int = 512, runtime: Runtime | None = None) -> dict[str, Any]:
    checkpoint = load_checkpoint(path)
    return _measure(checkpoint.model, checkpoint.description.normalisation.bands, size, runtime or Runtime.choose())


@torch.no_grad()
def _measure(model: nn.Module, bands: int, size: int, runtime: Runtime) -> dict[str, Any]:
    parameters = sum(parameter.numel() for parameter in model.parameters())
    images = torch.randn(2, 1, size, size, bands, device=runtime.device).permute(0, 1, 4, 2, 3)
    # The plain network's operations, whatever a fast path saves. On the meta device none is carried out.
    with FlopCounterMode(display=False) as counter:
        copy.deepcopy(model).eval().to("meta")(*images.to("meta"))

    frozen = frozen_copy(model, runtime)
    seconds = []
    for _ in track(range(_WARM_UPS + _RUNS), "Timing", _WARM_UPS + _RUNS):
        start = time.perf_counter()
        with runtime.autocast():
            frozen(*images)
        if runtime.device.type == "cuda":
            torch.cuda.synchronize()
        seconds.append(time.perf_counter() - start)

    filters = (getattr(module, "frozen_filters", None) for module in frozen.modules())
    with _PeakMemory([images, *frozen.state_dict().values(), *filters]) as memory, runtime.autocast():
        frozen(*images)
    return {
        "parameters": parameters,
        "parameters_m": parameters / 1e6,
        "gflops": counter.get_total_flops() / 1e9,
        "latency_ms": 1e3 * sum(seconds[_WARM_UPS:]) / _RUNS,
        "memory_mb": memory.peak / 2**20,
        "size": size,
        "runtime": str(runtime),
    }


class _PeakMemory(TorchDispatchMode):
    """The most bytes that tensors hold at once. Unlike a process's size, this does not depend on what ran before."""

    def __init__(self, existing: list[Any]) -> None:
        super().__init__()
        self.live: dict[int, int] = {}
        self.peak = 0
        self._count(existing)

    def __torch_dispatch__(self, operation: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = operation(*args, **(kwargs or {}))
        self._count(result if isinstance(result, tuple | list) else [result])
        return result

    def _count(self, values: Any) -> None:
        for storage in (value.untyped_storage() for value in values if isinstance(value, Tensor)):
            if id(storage) not in self.live:
                self.live[id(storage)] = storage.nbytes()
                weakref.finalize(storage, self.live.pop, id(storage))
        self.peak = max(self.peak, sum(self.live.values()))
