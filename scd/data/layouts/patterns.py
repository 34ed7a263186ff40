"""Finding pairs by the user's patterns, for folders that no layout knows."""

import glob
import re
from pathlib import Path

from scd.config import DataConfig
from scd.data.pairs import Pair, is_litter
from scd.data.splits.names import split_of
from scd.errors import UserError

Key = tuple[str, str]


def pairs_by_pattern(config: DataConfig, notes: list[str], faults: list[str]) -> list[Pair]:
    """In a pattern, `{name}` is the pair's name, and `*` any text within one file's or folder's name."""
    patterns = {key: getattr(config, f"{key}_pattern") for key in ("im1", "im2", "label")}
    if unset := [f"data.{key}_pattern" for key, own in patterns.items() if not own]:
        raise UserError(f"Patterns must name both dates and the labels. Also set {' and '.join(unset)}.")
    assert config.root
    listed = [
        (pattern, _matches(config.root, pattern, key, faults)) for key, own in patterns.items() for pattern in own
    ]
    images = len(patterns["im1"]), len(patterns["im2"])
    by_name = [{name: (split, file) for (split, name), file in found.items()} for _, found in listed]
    pairs = []
    for split, name in sorted(listed[sum(images)][1]):
        # A split's name may stand in the labels' path alone, as in OSCD, or in the images' alone.
        found = [
            (split, own[split, name]) if (split, name) in own else other.get(name)
            for (_, own), other in zip(listed, by_name, strict=True)
        ]
        found = [one if one and (not split or one[0] in ("", split)) else None for one in found]
        files = [
            one[1] if one else str(config.root / pattern.replace("{name}", name))
            for one, (pattern, _) in zip(found, listed, strict=True)
        ]
        pairs.append(Pair(name, next((one[0] for one in found if one and one[0]), ""), tuple(files), None, images))
    if unlabelled := len(by_name[0].keys() - {pair.scene for pair in pairs}):
        notes.append(f"{unlabelled} pairs match no data.label_pattern, and are not used.")
    return pairs


def _matches(root: Path, pattern: str, key: str, faults: list[str]) -> dict[Key, str]:
    """Files by the split that their folders name, or "", and by their pair's name."""
    parts = re.split(r"(\{name\}|\*)", pattern.replace("\\", "/").removeprefix("./"))
    wildcards = "".join("*" if index % 2 else glob.escape(part) for index, part in enumerate(parts))
    expression = "".join({"{name}": "(?P=name)", "*": "[^/]*"}.get(part, re.escape(part)) for part in parts)
    expression = expression.replace("(?P=name)", "(?P<name>[^/]+)", 1)
    files: dict[Key, str] = {}
    for parent in (root, *(path for path in sorted(root.iterdir()) if path.is_dir() and split_of([path.name]))):
        for path in sorted(parent.glob(wildcards)):
            match = re.fullmatch(expression, path.relative_to(parent).as_posix())
            folders = path.relative_to(root).parts[:-1]
            if match and path.is_file() and not any(map(is_litter, (*folders, path.name))):
                own = split_of(folder for folder in folders if folder != match["name"]) or "", match["name"]
                if files.setdefault(own, str(path)) != str(path):
                    faults.append(f"{path}: it matches data.{key}_pattern for the same pair as {files[own]}.")
    if not files:
        raise UserError(f"data.{key}_pattern: no file under {root} matches {pattern}.")
    return files
