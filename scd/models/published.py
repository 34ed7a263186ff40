"""State dicts of the Bi-SRNet authors' code, in its three layouts, as ours."""

from collections.abc import Mapping
from typing import Any

from torch import Tensor

_PROJECTIONS = ("query", "key", "value")
_PREFIXES = {
    "FCN.layer0.0.": "encoder.body.conv1.",
    "FCN.layer0.1.": "encoder.body.bn1.",
    "FCN.head.": "reduce.",
    "FCN.": "encoder.body.",
    "resCD.": "change_blocks.",
    "classifierCD.": "change_head.",
    "classifier1.": "semantic_heads.0.",
    "classifier2.": "semantic_heads.1.",
    **{f"{block}.gamma": "self_attention.gate" for block in ("SR", "SiamSR")},
    **{f"{block}.{part}_conv.": f"self_attention.{part}." for block in ("SR", "SiamSR") for part in _PROJECTIONS},
    **{f"CotSR.gamma{date}": f"cross_attention.date{date}.gate" for date in "12"},
    **{f"CotSR.{part}_conv{date}.": f"cross_attention.date{date}.{part}." for date in "12" for part in _PROJECTIONS},
}


def is_published(content: Any) -> bool:
    """Whether a loaded file is a state dict of the authors' code."""
    return (
        isinstance(content, Mapping)
        and all(isinstance(key, str) and isinstance(value, Tensor) for key, value in content.items())
        and {"FCN.layer0.0.weight", "classifier1.weight"} <= _unwrapped(content).keys()
    )


def import_published(state: Mapping[str, Tensor]) -> tuple[dict[str, Any], dict[str, Tensor], int]:
    """The model's spec, its weights under our names, and its number of classes."""
    state = _unwrapped(state)
    weights = {_our_name(key): value for key, value in state.items()}
    has_attention = "self_attention.gate" in weights
    spec = {
        "name": "bisrnet" if has_attention else "sscdl",
        "encoder": "resnet34.tv_in1k",
        "self_attention": has_attention,
        "cross_attention": "cross_attention.date1.gate" in weights,
        # The code that named this block SiamSR did not yet scale its attention.
        "scaled_attention": "SiamSR.gamma" not in state,
    }
    return spec, weights, len(state["classifier1.weight"]) - 1


def _unwrapped(state: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Without the prefix that `nn.DataParallel` adds."""
    return {key.removeprefix("module."): value for key, value in state.items()}


def _our_name(key: str) -> str:
    return next((ours + key[len(theirs) :] for theirs, ours in _PREFIXES.items() if key.startswith(theirs)), key)
