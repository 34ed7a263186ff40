"""Running a command under Hydra: once, or as a sweep with a folder and a name for each job."""

import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import hydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig

from scd.cli.jobs import CONF, hydra_errors, run_job
from scd.cli.quoting import quote_text
from scd.errors import UserError
from scd.files import CONFIG_FILE
from scd.terminal import say

_LONGEST_FOLDER_NAME = 120


def launch(command: str, arguments: Sequence[str]) -> None:
    flags = [argument for argument in arguments if argument in ("-m", "--multirun")]
    aliases = {"out": "hydra.sweep.dir"} if flags else {"hydra.run.dir": "out"}
    overrides = []
    for argument in arguments:
        key, equals, value = argument.partition("=")
        if argument not in flags:
            overrides.append(quote_text(aliases.get(key, key) + equals + value, is_sweep=bool(flags)))

    with hydra_errors(command):
        swept = _plan_sweep(overrides) if flags else set()

        def job(config: DictConfig) -> None:
            if HydraConfig.get().mode == RunMode.MULTIRUN:
                return _run_sweep_job(command, config, swept)
            try:
                run_job(command, config)
            except (UserError, OSError) as error:
                sys.exit(f"Error: {error}")  # Hydra would put a line of its own before any other exception.

        os.environ["HYDRA_FULL_ERROR"] = "1"  # Or Hydra prints a traceback itself, and exits.
        sys.argv = [f"scd {command}", *flags, *overrides]
        hydra.main(str(CONF), command, version_base="1.3")(job)()


def _plan_sweep(arguments: Sequence[str]) -> set[str]:
    """The keys that vary. Refuses a folder that holds a sweep, before Hydra replaces its record there."""
    overrides = OverridesParser.create().parse_overrides([a for a in arguments if "=" in a and a[0] != "-"])
    for override in overrides:
        if override.key_or_group == "hydra.sweep.dir":
            folder = Path(str(override.value()))
            if (folder / "multirun.yaml").exists() and any(folder.glob(f"*/{CONFIG_FILE}")):
                raise UserError(f"{folder} already holds a sweep. Nothing is overwritten: choose another folder.")
    return {override.key_or_group for override in overrides if override.is_sweep_override()}


def _run_sweep_job(command: str, config: DictConfig, swept: set[str]) -> None:
    settings: Any = HydraConfig.get()
    overrides = OverridesParser.create().parse_overrides(list(settings.overrides.task))
    own = {
        override.key_or_group: override.get_value_element_as_str().strip("'")
        for override in overrides
        if override.key_or_group in swept
    }
    name = ",".join(f"{key}={value}" for key, value in own.items())
    sweep = Path(settings.sweep.dir)
    label = "".join(f"_{key.rpartition('.')[2]}-{value}" for key, value in own.items())
    config.out = str(sweep / re.sub(r"[^\w.-]+", "-", f"{settings.job.num}{label}")[:_LONGEST_FOLDER_NAME])
    if "tracker" in config:
        config.tracker.group = config.tracker.group or sweep.resolve().name
        config.tracker.name = " ".join(filter(None, [config.tracker.name, name])) or None
    say(f"\nJob {settings.job.num}: {name}", "bold")
    try:
        run_job(command, config)
    except Exception as error:
        # Hydra goes on to the next job, and raises this again only when all have run.
        print(f"Job {settings.job.num} failed: {error}", file=sys.stderr)
        raise
