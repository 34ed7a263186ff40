"""What the processor can do natively."""

import torch


def has_cpu_feature(name: str) -> bool:
    """`name` is avx512_bf16 or amx_tile. Before torch had `get_capabilities`, it had only private calls for these."""
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get(name))
    return getattr(torch.cpu, f"_is_{name}_supported")()
