"""A run's config as it was saved, in place of the one that Hydra composed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from scd.config import FREE_ON_RESUME, LearningJob, implied_settings
from scd.errors import UserError, validation_errors
from scd.outputs.run_folder import CONFIG, as_text, flatten, saved_config


def resumed_config(asked: LearningJob, changed: Iterable[str]) -> LearningJob:
    """`changed` are the keys of `asked` that the user chose. They must agree with the run's, or be harmless."""
    assert asked.resume
    saved, wanted = saved_config(asked.resume), flatten(asked.plain())
    if "trainer" not in saved:
        raise UserError(f"resume: {asked.resume} is not a training run.")
    if ("unet" in saved) != hasattr(asked, "unet"):
        raise UserError(f"resume: {asked.resume} is a run of `scd {'pretrain' if 'unet' in saved else 'train'}`.")
    for key in changed:
        section, _, name = key.rpartition(".")
        if FREE_ON_RESUME.fullmatch(key):
            (saved[section] if section else saved)[name] = wanted[key]
        elif (own := _settings(saved).get(key)) != wanted[key]:
            raise UserError(
                f"resume: the run has {key}={as_text(own)}, and cannot go on with {as_text(wanted[key])}. "
                "To train on from its weights with other settings, pass init=RUN_DIR/last.pt instead."
            )
    with validation_errors(f"{asked.resume}: "):
        return asked.model_validate(saved | {"resume": asked.resume, "out": asked.resume})


def earlier_run(sweep: Path, config: LearningJob) -> Path | None:
    """The folder in which this sweep has already begun this job."""

    def identity(plain: dict[str, Any]) -> dict[str, Any]:
        return {k: v for k, v in _settings(plain).items() if k.startswith("data.") or not FREE_ON_RESUME.fullmatch(k)}

    wanted = identity(config.plain())
    folders = sorted(path.parent for path in sweep.glob(f"*/{CONFIG}"))
    return next((folder for folder in folders if identity(saved_config(folder)) == wanted), None)


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    return implied_settings() | flatten(config)
