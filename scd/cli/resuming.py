"""A run's config as it was saved, in place of the one that Hydra composed."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from scd.config import FREE_ON_RESUME, LearningJob, TrainConfig, implied_settings
from scd.errors import UserError, validation_errors
from scd.outputs.run_folder import CONFIG, as_text, flatten, saved_config
from scd.terminal import say


def resumed_config(asked: LearningJob, changed: Iterable[str]) -> LearningJob:
    """`changed` are the keys of `asked` that the user chose. They must agree with the run's, or be harmless."""
    assert asked.resume
    saved, wanted = saved_config(asked.resume), flatten(asked.plain())
    if "trainer" not in saved:
        raise UserError(f"resume: {asked.resume} is not a training run.")
    if ("unet" in saved) != hasattr(asked, "unet"):
        raise UserError(f"resume: {asked.resume} is a run of `scd {'pretrain' if 'unet' in saved else 'train'}`.")
    for key in changed:
        section, _, name = key.partition(".") if "." in key else ("", "", key)
        if key == "derived":
            continue
        if FREE_ON_RESUME.fullmatch(key):
            (saved[section] if section else saved)[name] = wanted[key]
        elif wanted[key] == "auto" and key in saved.get("derived", ()):
            continue
        elif (own := _settings(saved).get(key, 0.0 if section == "loss" else None)) != wanted[key]:
            raise UserError(
                f"resume: the run has {key}={as_text(own)}, and cannot go on with {as_text(wanted[key])}. "
                "To train on from its weights with other settings, pass init=RUN_DIR/last.pt instead."
            )
    with validation_errors(f"{asked.resume}: "):
        return asked.model_validate(saved | {"resume": asked.resume, "out": asked.resume})


def earlier_run(sweep: Path, config: LearningJob) -> Path | None:
    """The folder in which this sweep has already begun this job."""

    def identity(plain: dict[str, Any]) -> dict[str, Any]:
        settings = _settings(plain) | dict.fromkeys(plain.get("derived", ()), "auto")
        return {k: v for k, v in settings.items() if k.startswith("data.") or not FREE_ON_RESUME.fullmatch(k)}

    wanted = identity(config.plain())
    folders = sorted(path.parent for path in sweep.glob(f"*/{CONFIG}"))
    changes = {folder: _what_changed(folder, config) for folder in folders if identity(saved_config(folder)) == wanted}
    if changes and all(changes.values()):
        folder, change = changes.popitem()
        say(f"{folder.name} has these settings, but {change}. This job starts anew.", "yellow")
        return None
    return next((folder for folder, change in changes.items() if not change), None)


def _what_changed(folder: Path, config: LearningJob) -> str | None:
    from scd.training.earlier_runs import what_changed  # Here, since it imports torch.

    return what_changed(folder, config) if isinstance(config, TrainConfig) else None


def _settings(config: dict[str, Any]) -> dict[str, Any]:
    """A plug-in's loss that is off may as well not have been loaded."""
    implied = implied_settings()
    settings = implied | flatten(config)
    return {key: value for key, value in settings.items() if value or key in implied or not key.startswith("loss.")}
