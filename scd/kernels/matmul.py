"""Which library multiplies fp32 matrices on the CPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import cache
from typing import Any

import torch

from scd.kernels.cpu_features import has_cpu_feature


def fastest_fp32_matmul() -> AbstractContextManager[None]:
    """Use oneDNN where it is exact. Torch's default, MKL, leaves AVX-512 idle on AMD processors."""
    return _onednn_matmul() if _onednn_is_exact() else nullcontext()


@contextmanager
def _onednn_matmul() -> Iterator[None]:
    # Torch hands fp32 products to oneDNN only together with leave to round them to bf16.
    backend: Any = torch.backends.mkldnn
    previous = backend.matmul.fp32_precision
    backend.matmul.fp32_precision = "bf16"
    try:
        yield
    finally:
        backend.matmul.fp32_precision = previous


@cache
def _onednn_is_exact() -> bool:
    """oneDNN takes that leave only with AMX. The product below guards against a release that differs."""
    if torch.backends.cpu.get_cpu_capability() != "AVX512" or has_cpu_feature("amx_tile"):
        return False
    finer_than_bf16 = torch.full((2, 256, 256), 1 + 2**-16)
    with torch.autocast("cpu", enabled=False), _onednn_matmul():
        return torch.equal(finer_than_bf16 @ torch.eye(256).repeat(2, 1, 1), finer_than_bf16)
