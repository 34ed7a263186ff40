"""Letting paths, names and patterns through Hydra's grammar as they were typed."""

import os
import re

from hydra.core.override_parser.types import Quote, QuotedString

_INPUT_PATHS = {
    "checkpoint",
    "predictions",
    "resume",
    "init",
    "teacher",
    "before",
    "after",
    "mask",
    "aoi",
    "conditions",
    "runs",
    "model.pretrained",
    "model.unet",
    *(f"data.{key}" for key in ("root", "classes", "im1", "im2", "label1", "label2")),
    *(f"data.{split}_list" for split in ("train", "val", "test")),
}
_ONE_TEXT = {
    "out",
    "baseline",
    "hydra.sweep.dir",
    "data.place",
    "data.exclude",
    *(f"tracker.{key}" for key in ("project", "entity", "group", "name")),
}


def quote_text(argument: str, is_sweep: bool = False) -> str:
    key, equals, value = argument.partition("=")
    name = key.lstrip("+")
    is_quoted = re.fullmatch(r"""('.*'|".*")(,('.*'|".*"))*""", value) and not _exists(value)
    is_keyword = value == "null" or (name == "model.pretrained" and re.fullmatch("(?i)(,?(true|false))+", value))
    if not equals or name not in _INPUT_PATHS | _ONE_TEXT or is_quoted or is_keyword:
        return argument
    if not value:
        return f"{key}=null"  # As an unset shell variable leaves it; an empty path would mean this folder.
    if name in _INPUT_PATHS and re.fullmatch(r"\[.+\]", value) and not _exists(value):
        if "'" in value or '"' in value:
            return argument
        lists = value[1:-1].split("],[")
        return f"{key}=" + ",".join(f"[{','.join(quoted(path.strip()) for path in _paths(one))}]" for one in lists)
    values = _paths(value) if is_sweep and name in _INPUT_PATHS else [value]
    return f"{key}={','.join(map(quoted, values))}"


def _paths(text: str) -> list[str]:
    """Split at commas, except those inside an existing path."""
    parts, values = text.split(","), []
    while parts:
        length = next((n for n in range(len(parts), 1, -1) if _exists(",".join(parts[:n]))), 1)
        values.append(",".join(parts[:length]))
        parts = parts[length:]
    return values


def quoted(text: str, as_is: bool = False) -> str:
    if as_is or _exists(text):
        text = text.replace("${", r"\${")  # Otherwise it is an interpolation.
    elif text.startswith("~/"):
        text = os.path.expanduser(text)  # noqa: PTH111
    return QuotedString(text, Quote.single).with_quotes()


def _exists(text: str) -> bool:
    return os.path.exists(os.path.expanduser(text))  # noqa: PTH110, PTH111 - pathlib raises on odd names.
