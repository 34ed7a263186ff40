"""Whether a run folder was begun with the code and data that a job has now."""

import json
from pathlib import Path
from typing import Any

from scd.checkpoint import read_tensors
from scd.config import TrainConfig
from scd.errors import UserError
from scd.outputs.run_folder import CODE, LAST, METRICS
from scd.training.code import plugin_code


def what_changed(folder: Path, config: TrainConfig) -> str | None:
    """Why the run in `folder` is not this job's, though their configs agree. None if it is, or has saved nothing."""
    if (record := _record(folder)) is None:
        return None
    if record["settings"].get(CODE) != plugin_code(config):
        return "its plug-ins' code has changed"
    return None


def _record(folder: Path) -> dict[str, Any] | None:
    """A run's `settings` and `origin`, without building its network."""
    try:
        if (folder / METRICS).exists():
            return json.loads((folder / METRICS).read_bytes())
        return read_tensors(folder / LAST)["provenance"] if (folder / LAST).exists() else None
    except (UserError, ValueError, KeyError) as error:
        raise UserError(f"{folder}: its {METRICS} or {LAST} cannot be read: {error}") from error
