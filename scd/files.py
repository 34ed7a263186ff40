"""Writing results without losing any: whole files or none, in folders that hold no earlier result."""

import itertools
import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import IO, Any

import yaml

from scd.errors import UserError, some

CONFIG_FILE = "config.yaml"


@contextmanager
def atomic_write(path: Path) -> Iterator[IO[bytes]]:
    """`path` keeps its old content until the new one is whole and on disk."""
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_json(path: Path, content: Any) -> None:
    with atomic_write(path) as file:
        file.write(json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False).encode() + b"\n")


def _dated_folder(parent: Path) -> Path:
    """Create a new folder named after the time."""
    stamp = datetime.now().strftime("%Y-%m-%d_%H-%M-%S")
    for attempt in itertools.count(1):
        folder = parent / (stamp if attempt == 1 else f"{stamp}_{attempt}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


@contextmanager
def output_folder(
    folder: Path | None, parent: Path, config: dict[str, Any], outputs: Iterable[str], keep_if: str
) -> Iterator[Path]:
    """Claim `folder`, or a new one in `parent`, for a job that writes `outputs`, and record its config there.

    If the job fails before the file `keep_if` exists, what it wrote is removed, so that the corrected
    command can use the same folder.
    """
    is_new = folder is None or not folder.exists()
    folder = folder or _dated_folder(parent)
    if folder.is_file():
        raise UserError(f"out: {folder} is a file. Give a folder.")
    paths = [folder / name for name in (CONFIG_FILE, *outputs)]
    if taken := [path.name for path in paths if path.exists()]:
        raise UserError(f"{folder} already holds {some(taken)}. Nothing is overwritten: choose another out=DIR.")
    folder.mkdir(parents=True, exist_ok=True)
    # Exclusive, so that of two jobs that start together only one goes on.
    with (folder / CONFIG_FILE).open("x", encoding="utf-8") as file:
        yaml.safe_dump(config, file, allow_unicode=True, sort_keys=False)
    try:
        yield folder
    except BaseException:
        if not (folder / keep_if).exists():
            for path in paths:
                shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
            if is_new and not any(folder.iterdir()):
                folder.rmdir()
        raise
