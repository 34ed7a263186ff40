"""Matching the files of several folders into pairs, by name."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from scd.raster.files import EXTENSIONS, Window

Item = TypeVar("Item")

_LITTER_FOLDERS = {"__macosx", "@eadir", "$recycle.bin"}


@dataclass(frozen=True, slots=True)
class Pair:
    """Two images and their label files, or one window of them. `folder` is the split folder it lies in."""

    scene: str
    folder: str
    # Strings, because a Path takes five times the memory and there are four for each pair.
    files: tuple[str, ...]
    window: Window | None = None

    @property
    def name(self) -> str:
        return f"{self.scene}_r{self.window.row}_c{self.window.column}" if self.window else self.scene

    @property
    def key(self) -> str:
        """Unique in its dataset, where two split folders may use one name."""
        return f"{self.folder}/{self.name}" if self.folder else self.name

    @property
    def paths(self) -> list[Path]:
        return [Path(file) for file in self.files]


def unique_names(pairs: Sequence[Pair]) -> list[str]:
    """The pairs' names, with their folders in front only if the names alone would clash."""
    clash = len({pair.name.casefold() for pair in pairs}) < len(pairs)
    return [pair.key.replace("/", "_") if clash else pair.name for pair in pairs]


def evenly_spaced(items: Sequence[Item], count: int) -> list[Item]:
    """At most `count` items, evenly spaced."""
    count = min(count, len(items))
    return [items[index * len(items) // count] for index in range(count)]


def in_groups(items: Sequence[Item], size: int) -> list[list[Item]]:
    return [list(items[start : start + size]) for start in range(0, len(items), size)]


def by_folder(pairs: Sequence[Pair]) -> dict[str, list[Pair]]:
    folders: dict[str, list[Pair]] = {}
    for pair in pairs:
        folders.setdefault(pair.folder, []).append(pair)
    return folders


def find_folder(parent: Path, relative: str) -> Path | None:
    """`parent / relative`, in any letter case."""
    for part in relative.split("/"):
        if (parent / part).is_dir():
            parent = parent / part
        elif found := [path for path in parent.iterdir() if path.name.casefold() == part.casefold() and path.is_dir()]:
            parent = found[0]
        else:
            return None
    return parent


def first_present(parent: Path, choices: Sequence[Sequence[str]]) -> list[Path]:
    """The folders of the first choice that `parent` has all of."""
    for names in choices:
        folders = [folder for name in names if (folder := find_folder(parent, name))]
        if len(folders) == len(names):
            return folders
    return []


def list_rasters(
    folder: Path, faults: list[str], varying: str | None = None, deep: bool = True, extensions: set[str] = EXTENSIONS
) -> dict[str, str]:
    """The image files in and under `folder`, by casefolded stem less what the pattern `varying` matches."""
    files: dict[str, str] = {}
    for parent, subfolders, names in os.walk(folder, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if deep and not is_litter(name))
        for name in sorted(names):
            stem, dot, extension = name.rpartition(".")
            if is_litter(name) or (dot + extension).lower() not in extensions:
                continue
            key = (re.sub(varying, "", stem) if varying else stem).casefold()
            file = f"{parent}{os.sep}{name}"
            if files.setdefault(key, file) != file:
                faults.append(f"{file}: has the same name as {files[key]}. Keep one of them.")
    return files


def match_pairs(folders: Sequence[Path], split: str, faults: list[str], varying: str | None) -> list[Pair]:
    """A file that one folder lacks gets the path where it should be, and is reported when it is read."""
    listings = [list_rasters(folder, faults, varying) for folder in folders]
    pairs = []
    for key in sorted(set().union(*listings)):
        example = Path(next(listing[key] for listing in listings if key in listing))
        files = (
            listing.get(key) or str(folder / example.name) for folder, listing in zip(folders, listings, strict=True)
        )
        pairs.append(Pair(example.stem, split, tuple(files)))
    return pairs


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.casefold() in _LITTER_FOLDERS
