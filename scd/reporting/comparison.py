"""One comparison, in every form that people paste from."""

from pathlib import Path
from typing import Any

from scd.config import CompareConfig
from scd.outputs.writing import write_json, write_text
from scd.reporting.formats import latex_table, markdown_table, markdown_text, write_csv
from scd.reporting.pages import write_page
from scd.reporting.plots import plot_costs, plot_differences
from scd.reporting.tables import COSTS
from scd.reporting.tracker import Tracker, tracking
from scd.terminal import percent, print_table, say

COMPARISON_FILES = tuple(f"comparison.{kind}" for kind in ("json", "html", "md", "csv", "tex"))


def report_comparison(folder: Path, comparison: dict[str, Any], config: CompareConfig) -> None:
    """Print the content of `comparison.json`, and write it in each format."""
    variants, score, notes = comparison["variants"], comparison["score"], comparison["notes"]
    caption = (
        f"{comparison['pairs']:,} pairs of {comparison['split']}, per-date protocol, in percent: mean ± standard "
        f"deviation over seeds. The difference in {score} has a 95% interval over seeds and images."
    )
    others = ["mIoU"] if len(comparison["classes"]) == 2 else ["SeK", "F_scd", "mIoU"]
    header, *rows = _for_people(variants, list(dict.fromkeys([score, *others])))
    data_header, *data = _for_programs(variants)
    json_file, page, markdown, csv, latex = (folder / name for name in COMPARISON_FILES)

    tracker = Tracker()
    with tracking(tracker, config.tracker, folder, config.plain()):
        tracker.log_table("comparison", data_header, data)
    write_csv(csv, data_header, data)
    write_text(latex, f"% {caption}\n{latex_table(header, rows)}")
    write_text(
        markdown,
        "\n".join([f"{caption}\n", markdown_table(header, rows), *(f"- {markdown_text(n)}" for n in notes), ""]),
    )
    plots = [plot_differences(variants, score), *([plot_costs(variants, score, COSTS)] if config.profile else [])]
    write_page(page, "comparison", None, comparison=comparison, caption=caption, header=header, rows=rows, plots=plots)
    write_json(json_file, comparison)

    say(f"\n{caption}")
    print_table(
        ["variant", "seeds", score, "difference", "verdict"], (_for_the_terminal(one, score) for one in variants)
    )
    say("\n".join([*notes, f"Page:   {page}", f"Tables: {folder / 'comparison'}.md, .csv, .tex and .json"]))


def _for_people(variants: list[dict[str, Any]], scores: list[str]) -> list[list[str]]:
    keys = _keys(variants, "shown")
    costs = COSTS if "profile" in variants[0] else {}
    rows = [
        [
            *(one["settings"].get(key, "-") for key in keys),
            str(len(one["runs"])),
            *(_mean_and_spread(one, score) for score in scores),
            _difference(one),
            one["verdict"],
            *(f"{one['profile'][key]:.1f}" for key in costs),
        ]
        for one in variants
    ]
    return [[*keys, "seeds", *scores, f"difference in {scores[0]}", "verdict", *costs.values()], *rows]


def _for_the_terminal(one: dict[str, Any], score: str) -> list[str]:
    """Narrow, with the settings one below the other."""
    settings = "\n".join(f"{key}={value}" for key, value in one["shown"].items()) or one["label"]
    return [settings, str(len(one["runs"])), _mean_and_spread(one, score), _difference(one, "\n"), one["verdict"]]


def _for_programs(variants: list[dict[str, Any]]) -> list[list[Any]]:
    keys = _keys(variants, "settings")
    rows = [
        {
            **{key: one["settings"].get(key) for key in keys},
            "seeds": len(one["runs"]),
            **{f"{score}_{part}": one[part][score] for score in one["mean"] for part in ("mean", "std")},
            "difference": one["difference"],
            **dict(zip(("difference_low", "difference_high"), one["interval"] or (None, None), strict=True)),
            "verdict": one["verdict"],
            **{key: one["profile"][key] for key in COSTS if "profile" in one},
        }
        for one in variants
    ]
    return [list(rows[0]), *(list(row.values()) for row in rows)]


def _keys(variants: list[dict[str, Any]], part: str) -> list[str]:
    return list(dict.fromkeys(key for one in variants for key in one[part]))


def _mean_and_spread(variant: dict[str, Any], score: str) -> str:
    spread = variant["std"][score]
    return percent(variant["mean"][score]) + ("" if spread is None else f" ± {percent(spread)}")


def _difference(variant: dict[str, Any], separator: str = " ") -> str:
    if variant["verdict"] == "baseline" or variant["difference"] is None:
        return ""
    ends = " to ".join(f"{100 * end:+.2f}" for end in variant["interval"] or ())
    return f"{100 * variant['difference']:+.2f}" + (f"{separator}({ends})" if ends else "")
