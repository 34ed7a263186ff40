"""The commands as Python functions. Each takes the command line's `key=value` arguments, and raises `UserError`."""

from collections.abc import Sequence
from typing import Any

from scd.cli.jobs import compose_config, hydra_errors, run_job
from scd.cli.quoting import quote_text
from scd.cli.sweeps import asks_for_sweep
from scd.errors import UserError


def train(*overrides: str) -> dict[str, Any]:
    """`scd train`. Returns the content of `metrics.json`."""
    return _run("train", overrides)


def pretrain(*overrides: str) -> dict[str, Any]:
    """`scd pretrain`. Returns the content of `pretraining.json`."""
    return _run("pretrain", overrides)


def evaluate(*overrides: str) -> dict[str, Any]:
    """`scd evaluate`. Returns the content of `metrics.json`."""
    return _run("evaluate", overrides)


def predict(*overrides: str) -> dict[str, Any]:
    """`scd predict`. Returns the content of `summary.json`."""
    return _run("predict", overrides)


def export(*overrides: str) -> dict[str, Any]:
    """`scd export`. Returns the file's path, and how closely it agrees with PyTorch."""
    return _run("export", overrides)


def inspect(*overrides: str) -> dict[str, Any]:
    """`scd inspect`. Returns the content of `audit.json`."""
    return _run("inspect", overrides)


def compare(*overrides: str) -> dict[str, Any]:
    """`scd compare`. Returns the content of `comparison.json`."""
    return _run("compare", overrides)


def profile(*overrides: str) -> dict[str, Any]:
    """`scd profile`. Returns the content of `profile.json`."""
    return _run("profile", overrides)


def _run(command: str, overrides: Sequence[str]) -> dict[str, Any]:
    with hydra_errors(command):
        if asks_for_sweep(command, overrides):
            raise UserError("This experiment is a sweep. Run it from the command line, or loop over scd.train.")
        return run_job(command, compose_config(command, [quote_text(override) for override in overrides]), overrides)
