"""From files on disk to samples and batches. Finding, reading and surveying them needs no torch."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from scd.data.change_dataset import ChangeDataset
    from scd.data.layouts.base import Layout
    from scd.data.normalisation import Normalisation
    from scd.data.sample import Sample
    from scd.legend import Legend

__all__ = ["ChangeDataset", "Layout", "Legend", "Normalisation", "Sample"]

_HOMES = {
    "ChangeDataset": "data.change_dataset",
    "Layout": "data.layouts.base",
    "Legend": "legend",
    "Normalisation": "data.normalisation",
    "Sample": "data.sample",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, since `scd inspect` does without torch."""
    if name not in _HOMES:
        raise AttributeError(f"module 'scd.data' has no attribute {name!r}")
    return getattr(import_module(f"scd.{_HOMES[name]}"), name)
