"""An audit for people: a summary in the terminal, and one self-contained page."""

import base64
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from PIL import Image

from scd.data.examples import Example
from scd.errors import some
from scd.files import atomic_write
from scd.legend import UNKNOWN, Legend
from scd.reporting.pictures import panels, shrink
from scd.terminal import percent, print_table, say

_THUMBNAIL_SIDE = 256
_COMMONEST_CHANGES = 20


def print_audit(audit: dict[str, Any]) -> None:
    splits = audit["splits"]
    say(f"\n{audit['root']}: {_description(audit)}", "bold")
    print_table(["", *splits], ([title, *cells] for title, cells in _overview(audit).items()))
    if len(audit["classes"]) > 2:
        print_table(
            ["% of changed pixels", *splits],
            ([name, *(percent(one["class_shares"][name]) for one in splits.values())] for name in audit["classes"][1:]),
        )
        print_table(
            ["commonest changes", "%"], ([f"{a} -> {b}", percent(share)] for a, b, share in _changes(audit)[:5])
        )
    for title, names in _leaks(audit).items():
        say(f"{title}: {some(names, 10)}", "yellow")
    if not _leaks(audit) and len(splits) > 1:
        say("No pair of val or test is a copy of a training pair.")
    for warning in audit["warnings"]:
        say(warning, "yellow")


def write_audit_page(
    path: Path, audit: dict[str, Any], gallery: Mapping[str, Sequence[Example]], legend: Legend
) -> None:
    environment = Environment(
        loader=FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"percent": percent, "count": "{:,}".format, "data_url": _data_url}
    page = environment.get_template("audit.html.jinja").render(
        audit=audit,
        description=_description(audit),
        overview=_overview(audit),
        leaks=_leaks(audit),
        levels=_level_names(audit["level_limits"]),
        changes=_changes(audit)[:_COMMONEST_CHANGES],
        colours={name: _css(legend.palette[index]) for index, name in enumerate(legend.names)},
        unlabelled_colour=_css(legend.palette[UNKNOWN]),
        gallery={split: [(one.name, panels(one, legend)) for one in examples] for split, examples in gallery.items()},
    )
    with atomic_write(path) as file:
        file.write(page.encode())


def _description(audit: dict[str, Any]) -> str:
    drawn = ", with splits drawn as training would" if audit["splits_drawn"] and len(audit["splits"]) > 1 else ""
    return ", ".join([f"{audit['all']['pairs']:,} pairs", *dict.fromkeys(audit["formats"])]) + drawn


def _overview(audit: dict[str, Any]) -> dict[str, list[str]]:
    rows = {
        "pairs": lambda one: f"{one['pairs']:,}",
        "sizes": lambda one: some(one["sizes"], 1),
        "changed, % of labelled": lambda one: percent(one["changed_share"]),
        "unlabelled, %": lambda one: percent(one["unlabelled_share"]),
        "no-data, %": lambda one: percent(one["nodata_share"]),
        "pairs without change": lambda one: f"{one['pairs_without_change']:,}",
        "repeated pairs": lambda one: f"{one['repeated_pairs']:,}",
        "objects": lambda one: f"{one['objects']:,}",
        "pairs by change level": lambda one: " / ".join(map(str, one["levels"])),
        "pixels where the labels disagree": lambda one: f"{one['disagreeing_pixels']:,}",
    }
    return {title: [cell(one) for one in audit["splits"].values()] for title, cell in rows.items()}


def _leaks(audit: dict[str, Any]) -> dict[str, list[str]]:
    found = {f"Copies of training pairs in {split}": names for split, names in audit["copies_of_train"].items()}
    found["Training leaves out its side of them"] = audit["left_out_of_train"]
    found["Copies of val pairs in test"] = audit["copies_of_val_in_test"]
    return {f"{title} ({len(names)})": names for title, names in found.items() if names}


def _changes(audit: dict[str, Any]) -> list[tuple[str, str, float]]:
    """Each from-to change and its share, commonest first."""
    names, table = audit["classes"][1:], np.array(audit["all"]["from_to"])
    shares = table / max(1, table.sum())
    changes = [(names[before], names[after], shares[before, after]) for before, after in np.argwhere(table)]
    return sorted(changes, key=lambda change: -change[2])


def _level_names(limits: list[int]) -> list[str]:
    starts = [0, *(limit + 1 for limit in limits)]
    closed = [f"{start} to {end}" if end > start else str(end) for start, end in zip(starts, limits, strict=False)]
    return [*closed, f"{starts[-1]} or more"]


def _css(colour: np.ndarray) -> str:
    return f"#{colour.tobytes().hex()}"


def _data_url(picture: np.ndarray, is_photo: bool) -> str:
    kind, file = "jpeg" if is_photo else "png", io.BytesIO()
    Image.fromarray(shrink(picture, _THUMBNAIL_SIDE)).save(file, kind, quality=85)
    return f"data:image/{kind};base64,{base64.b64encode(file.getvalue()).decode()}"
