"""Semantic change detection: where the land changed, from what and to what."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scd.checkpoint import load_checkpoint
    from scd.cli.api import compare, evaluate, export, inspect, predict, pretrain, profile, train
    from scd.errors import UserError
    from scd.inference.predictor import Predictor

__all__ = [
    "Predictor",
    "UserError",
    "compare",
    "evaluate",
    "export",
    "inspect",
    "load_checkpoint",
    "predict",
    "pretrain",
    "profile",
    "train",
]

_HOMES = {"Predictor": "inference.predictor", "UserError": "errors", "load_checkpoint": "checkpoint"}


def __getattr__(name: str) -> Any:
    """Imports on first use, since torch alone takes longer than `scd --help` may."""
    if name not in __all__:
        raise AttributeError(f"module 'scd' has no attribute {name!r}")
    return getattr(import_module(f"scd.{_HOMES.get(name, 'cli.api')}"), name)
