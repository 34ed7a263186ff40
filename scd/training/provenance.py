"""What a run's checkpoints say of their origin."""

import re
import zlib
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from scd.checkpoint import Checkpoint, CheckpointMetadata, Provenance
from scd.config import FREE_ON_RESUME, TrainConfig, as_list
from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair
from scd.data.splits.drawing import Splits
from scd.devices.runtime import Runtime
from scd.errors import UserError
from scd.outputs.run_folder import CODE, LAST, flatten
from scd.training.code import code_origin, plugin_code

# The training pairs' checksum stands for the keys that chose them.
_NOT_A_SETTING = re.compile(rf"{FREE_ON_RESUME.pattern}|seed|data\.(val_fraction|ratios|place|levels|split_seed)")


def inheritance(
    resumed: Checkpoint | None, ancestors: Sequence[CheckpointMetadata]
) -> tuple[list[str], list[int | None]]:
    """The fingerprints that a run's starting weights and teachers trained on, and the windows they were taken at."""
    if resumed and (own := resumed.description.provenance):
        return own.inherited, own.windows
    origins = [ancestor.provenance for ancestor in ancestors if ancestor.provenance]
    seen = {fingerprint for origin in origins for fingerprint in origin.trained_on}
    return sorted(seen), [window for origin in origins for window in origin.windows]


def run_provenance(
    config: TrainConfig,
    dataset: DatasetFiles,
    splits: Splits,
    inherited: tuple[list[str], list[int | None]],
    runtime: Runtime,
    resumed: Provenance | None,
) -> Provenance:
    """Of a run of `scd train`. Raises if the data is not what the `resumed` run began with."""
    provenance = data_provenance(dataset, splits, _settings(config), code_origin(config), config.seed)
    provenance = replace(
        provenance,
        inherited=inherited[0],
        windows=list(dict.fromkeys([*inherited[1], dataset.window])),
        device=runtime.device.type,
        precision=config.trainer.precision,
        settings=(resumed or provenance).settings,
    )
    if resumed and (resumed.splits, resumed.checksum) != (provenance.splits, provenance.checksum):
        raise UserError(
            "The dataset's pairs, labels, splits or classes have changed since this run began, so it cannot go on "
            f"as it would have. Restore them, or start a new run from its weights with init=RUN_DIR/{LAST}."
        )
    return provenance


def data_provenance(
    dataset: DatasetFiles, splits: Splits, settings: dict[str, Any], origin: dict[str, str], seed: int
) -> Provenance:
    """Of a network that starts anew on these checked splits."""
    training = splits["train"]
    return Provenance(
        {split: {pair.key: dataset.facts[pair].fingerprint for pair in pairs} for split, pairs in splits.items()},
        drawn=dataset.draws_splits or bool(dataset.config.lists),
        checksum=_checksum(dataset, [pair for pairs in splits.values() for pair in pairs]),
        order=dataset.order,
        inherited=[],
        windows=[dataset.window],
        device="cpu",
        precision="auto",
        seed=seed,
        settings=settings | {"training_pairs": f"{len(training)}-{_checksum(dataset, training)}"},
        history=[],
        origin=origin,
    )


def _settings(config: TrainConfig) -> dict[str, Any]:
    """What can make one run's scores differ from another's, apart from the seed. Files go by name and content."""
    settings = {key: value for key, value in flatten(config.plain()).items() if not _NOT_A_SETTING.fullmatch(key)}
    for key in ("init", "teacher", "model.pretrained", "model.unet"):
        if isinstance(paths := settings.get(key), str | list) and all(isinstance(path, str) for path in as_list(paths)):
            settings[key] = "+".join(_identity(Path(path)) for path in as_list(paths))
    return settings | ({CODE: code} if (code := plugin_code(config)) else {})


def _identity(path: Path) -> str:
    """Of a file of weights, a diffusers folder, or a name on the hub."""
    if not path.is_absolute():
        return str(path)
    weights = min(path.rglob("diffusion_pytorch_model.*"), default=path)
    return f"{path.name}-{zlib.crc32(weights.read_bytes()) if weights.is_file() else 0:08x}"


def _checksum(dataset: DatasetFiles, pairs: Sequence[Pair]) -> str:
    """Of the classes' names, and each pair's images and label counts."""
    facts = (dataset.facts[pair] for pair in pairs)
    content = dataset.legend.names, sorted((one.fingerprint, one.outcomes.tolist()) for one in facts)
    return f"{zlib.crc32(ascii(content).encode()):08x}"
