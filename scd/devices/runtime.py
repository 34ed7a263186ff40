"""Where and in what precision a network runs. The path follows from the device's features, not from timing."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import nn

from scd.errors import UserError
from scd.kernels.depthwise import use_quick_depthwise
from scd.kernels.gelu import use_quick_gelu
from scd.kernels.matmul import fastest_fp32_matmul
from scd.kernels.winograd import use_winograd

_DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Runtime:
    device: torch.device
    precision: str

    @classmethod
    def choose(cls, device: str = "auto", precision: str = "auto", local_rank: int = 0) -> "Runtime":
        """`device` is auto, cpu, cuda or cuda:N; `precision` is auto, fp32, bf16 or fp16."""
        chosen = torch.device(("cuda" if torch.cuda.is_available() else "cpu") if device == "auto" else device)
        if chosen.type == "cuda" and chosen.index is None:
            chosen = torch.device("cuda", local_rank)
        if chosen.type == "cuda" and chosen.index >= torch.cuda.device_count():
            raise UserError(f"device={chosen}: torch sees {torch.cuda.device_count()} CUDA devices. Use auto.")
        if chosen.type == "cuda":
            torch.cuda.set_device(chosen)
        if precision == "fp16" and chosen.type == "cpu":
            raise UserError("precision=fp16 needs a CUDA device. On the CPU use auto, fp32 or bf16.")
        return cls(chosen, _fastest_precision(chosen) if precision == "auto" else precision)

    @property
    def dtype(self) -> torch.dtype:
        return _DTYPES[self.precision]

    @property
    def uses_winograd(self) -> bool:
        """With AMX, a direct bf16 convolution leaves the transforms nothing to save."""
        has_matrix_units = self.precision == "bf16" and torch.cpu._is_amx_tile_supported()
        return self.device.type == "cpu" and not has_matrix_units

    def prepare(self, model: nn.Module) -> nn.Module:
        """Put `model` on this path, in place. Its state dict keeps its keys, shapes and values."""
        model.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        use_winograd(model, self.dtype if self.uses_winograd else None)
        use_quick_depthwise(model, (self.device.type, self.precision) == ("cpu", "bf16"))  # In fp32 it does not gain.
        if self.device.type == "cpu":
            use_quick_gelu(model)
            _keep_freed_memory()
        return model

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """The context for a prepared model's forward pass."""
        with torch.autocast(self.device.type, self.dtype, self.precision != "fp32"), fastest_fp32_matmul():
            yield

    def __str__(self) -> str:
        return f"{self.device}, {self.precision}" + (", Winograd" if self.uses_winograd else "")


def _fastest_precision(device: torch.device) -> str:
    if device.type == "cuda":
        return "bf16" if torch.cuda.get_device_capability(device) >= (8, 0) else "fp16"
    return "bf16" if torch.cpu._is_avx512_bf16_supported() else "fp32"


def _keep_freed_memory() -> None:
    """glibc returns every large tensor to the kernel, and pays a page fault for each 4 kB of the next."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)
