"""Semantic change detection: where the land changed, from what and to what."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scd import data, losses, metrics, models
    from scd.checkpoint import load_checkpoint
    from scd.cli.api import assess, compare, evaluate, export, inspect, predict, pretrain, profile, sample, train
    from scd.errors import UserError
    from scd.host import tune_process
    from scd.inference.predictor import Predictor
    from scd.models.output import ChangeLogits
    from scd.plugins import load_plugins
    from scd.registry import register_layout, register_loss, register_model
    from scd.training.own_loop import save_checkpoint

__version__ = "0.5.0"
__all__ = [
    "ChangeLogits",
    "Predictor",
    "UserError",
    "assess",
    "compare",
    "data",
    "evaluate",
    "export",
    "inspect",
    "load_checkpoint",
    "load_plugins",
    "losses",
    "metrics",
    "models",
    "predict",
    "pretrain",
    "profile",
    "register_layout",
    "register_loss",
    "register_model",
    "sample",
    "save_checkpoint",
    "train",
    "tune_process",
]

_PACKAGES = ("data", "losses", "metrics", "models")
_HOMES = {
    "ChangeLogits": "models.output",
    "Predictor": "inference.predictor",
    "UserError": "errors",
    "load_checkpoint": "checkpoint",
    "load_plugins": "plugins",
    "register_layout": "registry",
    "register_loss": "registry",
    "register_model": "registry",
    "save_checkpoint": "training.own_loop",
    "tune_process": "host",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, since torch alone takes longer than `scd --help` may."""
    if name not in __all__:
        raise AttributeError(f"module 'scd' has no attribute {name!r}")
    if name in _PACKAGES:
        return import_module(f"scd.{name}")
    return getattr(import_module(f"scd.{_HOMES.get(name, 'cli.api')}"), name)
