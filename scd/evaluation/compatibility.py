"""Opening a dataset for a checkpoint, and checking that the two fit."""

from scd.checkpoint import CheckpointMetadata
from scd.config import DataConfig
from scd.data.dataset import DatasetFiles
from scd.errors import UserError, join_truncated
from scd.evaluation.selection import Selection
from scd.models import is_binary
from scd.terminal import say


def open_as_trained(asked: DataConfig, description: CheckpointMetadata) -> DatasetFiles:
    data = asked.read_like(description.reading)
    taken = {key: value for key, value in data.reading.plain().items() if value not in (getattr(asked, key), "second")}
    if taken:
        say("As in training: " + " ".join(f"data.{key}={value}" for key, value in taken.items()))
    trained = description.provenance
    if trained is None:
        dataset = DatasetFiles(data)
    else:
        names = (key.rpartition("/")[2] for keys in trained.splits.values() for key in keys)
        orders = dict.fromkeys(names, trained.order) if trained.order else {}
        has_its_classes = data.layout == description.reading.layout and not is_binary(description.model)
        dataset = DatasetFiles(data, description.legend if has_its_classes else None, orders)
    if description.legend.num_classes == 1:
        dataset.keep_change_only()
    _check_classes(description, dataset)
    return dataset


def _check_classes(description: CheckpointMetadata, dataset: DatasetFiles) -> None:
    """Imported weights name no classes, so only their number can be checked."""
    known, wanted = description.legend.names[1:], dataset.legend.names[1:]
    same_names = [name.casefold() for name in known] == [name.casefold() for name in wanted]
    if not (same_names or len(wanted) == 1 or (description.provenance is None and len(known) == len(wanted))):
        raise UserError(
            f"The checkpoint's classes ({join_truncated(known, 12)}) are not the dataset's "
            f"({join_truncated(wanted, 12)}). "
            "If only their names or order differ, give data.classes=FILE that lists them as the checkpoint does."
        )


def check_images(description: CheckpointMetadata, dataset: DatasetFiles, selection: Selection) -> None:
    found = dataset.facts[selection.pairs[0]].formats
    if found != description.formats:
        raise UserError(
            f"The checkpoint takes {' and '.join(dict.fromkeys(description.formats))}, but "
            f"{selection.pairs[0].files[0]} and its pair have {' and '.join(dict.fromkeys(found))}. "
            "Choose bands with data.bands=[1,2,3], or convert the images."
        )
