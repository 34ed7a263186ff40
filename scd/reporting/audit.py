"""An audit for people: a summary in the terminal, and one self-contained page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scd.data.examples import Example
from scd.data.splits.levels import level_names
from scd.errors import join_truncated
from scd.legend import Legend
from scd.raster.shift import describe_shift
from scd.reporting.pages import commonest_changes, write_page
from scd.reporting.pictures import panels
from scd.terminal import percent, print_table, say


def print_audit(audit: dict[str, Any]) -> None:
    """The content of `audit.json`, summed up in the terminal."""
    splits = audit["splits"]
    say(f"\n{audit['root']}: {_description(audit)}", "bold")
    print_table(["", *splits], ([title, *cells] for title, cells in _overview(audit).items()))
    if len(audit["classes"]) > 2:
        print_table(
            ["% of changed pixels", *splits],
            ([name, *(percent(one["class_shares"][name]) for one in splits.values())] for name in audit["classes"][1:]),
        )
        changes = commonest_changes(audit["classes"], audit["all"]["from_to"])[:5]
        print_table(["commonest changes", "%"], ([f"{a} -> {b}", percent(share)] for a, b, share in changes))
    for title, names in _leaks(audit).items():
        say(f"{title}: {join_truncated(names, 10)}", "yellow")
    if not _leaks(audit) and len(splits) > 1:
        say("No pair of val or test is a copy of a training pair, or overlaps one.")
    say(_shifts(audit), "yellow" if audit["shifts"]["pairs"] else None)
    for warning in audit["warnings"]:
        say(warning, "yellow")


def write_audit_page(
    path: Path, audit: dict[str, Any], gallery: Mapping[str, Sequence[Example]], legend: Legend
) -> None:
    """The content of `audit.json`, with some pairs of each split."""
    write_page(
        path,
        "audit",
        legend,
        audit=audit,
        description=_description(audit),
        overview=_overview(audit),
        leaks=_leaks(audit),
        shifts=_shifts(audit),
        levels=level_names(audit["level_limits"]),
        changes=commonest_changes(audit["classes"], audit["all"]["from_to"]),
        gallery={split: [(one.name, panels(one, legend)) for one in examples] for split, examples in gallery.items()},
    )


def _description(audit: dict[str, Any]) -> str:
    drawn = ", with splits drawn as training would" if audit["splits_drawn"] and len(audit["splits"]) > 1 else ""
    return ", ".join([f"{audit['all']['pairs']:,} pairs", *dict.fromkeys(audit["formats"])]) + drawn


def _overview(audit: dict[str, Any]) -> dict[str, list[str]]:
    rows = {
        "pairs": lambda one: f"{one['pairs']:,}",
        "sizes": lambda one: join_truncated(one["sizes"], 1),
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


def _shifts(audit: dict[str, Any]) -> str:
    sampled, sure, shifted = (audit["shifts"][key] for key in ("sampled", "sure", "pairs"))
    measured = f"The shift between the dates could be measured in {sure} of {sampled} sampled pairs"
    if not shifted:
        return f"{measured}." + (" It is under 2 px in all of them." if sure else "")
    examples = join_truncated((f"{name} ({describe_shift(shift)})" for name, shift in shifted.items()), 3)
    return f"{measured}. In {len(shifted)}, the second date is shifted: {examples}."


def _leaks(audit: dict[str, Any]) -> dict[str, list[str]]:
    found = {
        f"In {split}, copies of training pairs or on their ground": names
        for split, names in audit["copies_of_train"].items()
    }
    found["Training leaves out its side of them"] = audit["left_out_of_train"]
    found["Left out, since they lie on a seam between the drawn splits"] = audit["left_out_on_seams"]
    found["Copies of val pairs in test"] = audit["copies_of_val_in_test"]
    return {f"{title} ({len(names)})": names for title, names in found.items() if names}
