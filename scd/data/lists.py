"""Split lists: one pair a line, as a bare name, a file name or anyone's path."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from scd.config import SPLITS
from scd.data.pairs import Pair, find_folder
from scd.data.rasters import EXTENSIONS
from scd.errors import UserError, some

LISTS_FOLDER = "splits"

_LIST_NAME = re.compile(r"(train|val|test)(?:id|idation)?(?:_list|_set)?\.(?:txt|csv)", re.IGNORECASE)
_HEADERS = {"name", "names", "file", "files", "filename", "file name", "file_name", "id", "image", "path"}


def find_lists(root: Path) -> dict[str, Path]:
    """The lists that come with a dataset, at its root or in a folder for them."""
    folders = [
        root,
        *(folder for name in ("list", "lists", LISTS_FOLDER) if (folder := find_folder(root, name))),
    ]
    found: dict[str, Path] = {}
    for path in sorted(path for folder in folders for path in folder.iterdir()):
        if match := _LIST_NAME.fullmatch(path.name):
            split = match[1].lower()
            if found.setdefault(split, path) != path:
                raise UserError(
                    f"{found[split]} and {path} both list the {split} split. Choose with data.{split}_list=FILE, "
                    "and name the other splits' lists in the same way."
                )
    return found


def apply_lists(
    lists: Mapping[str, Path], pairs: Sequence[Pair], exclude: str | None, faults: list[str]
) -> dict[str, list[Pair]]:
    """The pairs of each list, in the dataset's order."""
    index = _index(pairs)
    chosen: dict[Pair, str] = {}
    for split, path in lists.items():
        entries = _entries(path)
        if not entries:
            faults.append(f"{path}: the list is empty.")
        for line, entry in entries:
            try:
                for pair in _resolve(entry, split, index):
                    if chosen.setdefault(pair, split) != split:
                        raise UserError(f"is also in {lists[chosen[pair]].name}. A pair belongs to one split")
            except UserError as error:
                if not (exclude and re.search(exclude, _parts(entry)[-1])):
                    faults.append(f"{path}, line {line}: {entry!r} {error}.")
    return {split: [pair for pair in pairs if chosen.get(pair) == split] for split in lists}


def write_lists(splits: Mapping[str, Sequence[Pair]], pairs: Sequence[Pair], folder: Path) -> None:
    """Lists that `apply_lists` reads back to `splits`. `pairs` is the whole dataset."""
    uses = Counter(pair.name.casefold() for pair in pairs)
    folder.mkdir()
    for split in SPLITS:
        if split in splits:
            names = [pair.key if uses[pair.name.casefold()] > 1 else pair.name for pair in splits[split]]
            (folder / f"{split}.txt").write_text("".join(f"{name}\n" for name in names), encoding="utf-8")


def _entries(path: Path) -> list[tuple[int, str]]:
    if not path.is_file():
        raise UserError(f"{path}: the split list is missing.")
    content = path.read_bytes()
    try:
        lines = content.decode(json.detect_encoding(content)).splitlines()
    except UnicodeDecodeError as error:
        raise UserError(f"{path}: not Unicode text. Save it as UTF-8.") from error
    # Spreadsheets add quotes, and separators for their empty cells.
    return [(number, entry) for number, line in enumerate(lines, 1) if (entry := line.strip().strip(',;"\t '))]


def _index(pairs: Sequence[Pair]) -> dict[str | int, list[Pair]]:
    """A scene's name stands for all its windows. A number stands for a name that lost its leading zeros."""
    index: dict[str | int, list[Pair]] = defaultdict(list)
    for pair in pairs:
        for name in {pair.name.casefold(), pair.scene.casefold()}:
            index[name].append(pair)
        if pair.scene.isdecimal():
            index[int(pair.scene)].append(pair)
    return index


def _parts(entry: str) -> list[str]:
    return re.split(r"[/\\]", entry)


def _resolve(entry: str, split: str, index: dict[str | int, list[Pair]]) -> list[Pair]:
    *folders, name = _parts(entry.casefold())
    stem, dot, extension = name.rpartition(".")
    spellings: list[str | int] = [name, stem] if dot + extension in EXTENSIONS else [name]
    if name.isdecimal() and name == str(int(name)):
        spellings.append(int(name))
    found = next((index[spelling] for spelling in spellings if spelling in index), [])
    if not found:
        if name in _HEADERS or entry.startswith("#"):
            return []
        raise UserError("is not a pair of the dataset. A list holds one name a line")
    found = (
        [pair for pair in found if pair.folder in folders] or [pair for pair in found if pair.folder == split] or found
    )
    if len(scenes := {pair.files[0] for pair in found}) > 1:
        raise UserError(f"could be any of {some(sorted(scenes))}. Write its folder and full name")
    return found
