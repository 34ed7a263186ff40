"""Keeping results out of datasets, where predicted maps would pass for the truth."""

import os
from collections.abc import Iterable
from pathlib import Path

from scd.data.pairs import first_present, is_litter
from scd.data.splits.names import is_plain_name
from scd.errors import UserError
from scd.outputs.run_folder import is_job_folder
from scd.registry import LAYOUTS


def check_is_outside_datasets(out: Path, inputs: Iterable[Path] = ()) -> None:
    """`out` may lie beside a dataset's own folders, but not be or lie in one of those, nor in one of `inputs`."""
    for folder in dict.fromkeys([Path(os.path.abspath(out)), out.resolve()]):  # noqa: PTH100 - it also removes `..`.
        own = next((path for path in (folder, *folder.parents) if _is_of_images_or_labels(path)), None)
        own = own or next((path for path in inputs if path.is_dir() and folder.is_relative_to(path.resolve())), None)
        if (
            own
            or _holds_images(folder)
            or _has_splits(folder)
            or (is_plain_name(folder.name) and _has_splits(folder.parent))
        ):
            raise UserError(
                f"out: {own or folder} is one of a dataset's own folders, where results could be taken for its "
                "images, labels or splits. Choose another out=."
            )


def _holds_images(folder: Path) -> bool:
    return (
        os.access(folder, os.R_OK)
        and folder.is_dir()
        and any(first_present(folder, LAYOUTS[name].target.images) for name in LAYOUTS)
    )


def _has_splits(folder: Path) -> bool:
    return folder.is_dir() and any(is_plain_name(path.name) and _holds_images(path) for path in folder.iterdir())


def _is_of_images_or_labels(folder: Path) -> bool:
    """`out=change` or `out=out` beside two folders of images is new, and no dataset's labels yet."""
    for layout in (LAYOUTS[name].target for name in LAYOUTS):
        tops = {name.partition("/")[0].casefold() for names in (*layout.images, *layout.labels) for name in names}
        if folder.name.casefold() in tops and folder.is_dir() and first_present(folder.parent, layout.images):
            return not is_job_folder(folder) and not all(is_litter(path.name) for path in folder.iterdir())
    return False
