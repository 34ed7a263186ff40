"""The commands as Python functions. Each takes the command line's `key=value` arguments, and raises `UserError`."""

from collections.abc import Sequence
from typing import Any

from scd.cli.jobs import compose_config, hydra_errors, run_job
from scd.cli.quoting import quote_text


def train(*overrides: str) -> dict[str, Any]:
    """`scd train`. Returns the content of `metrics.json`."""
    return _run("train", overrides)


def evaluate(*overrides: str) -> dict[str, Any]:
    """`scd evaluate`. Returns the content of `metrics.json`."""
    return _run("evaluate", overrides)


def inspect(*overrides: str) -> dict[str, Any]:
    """`scd inspect`. Returns the content of `audit.json`."""
    return _run("inspect", overrides)


def _run(command: str, overrides: Sequence[str]) -> dict[str, Any]:
    with hydra_errors(command):
        return run_job(command, compose_config(command, [quote_text(override) for override in overrides]))
