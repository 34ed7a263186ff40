"""Scores in the terminal, as percentages."""

from typing import Any

from scd.metrics.scores import CLASS_SCORES, HEADLINE_SCORES, main_score
from scd.terminal import percent, print_table, say

COSTS = {
    "parameters_m": "parameters, M",
    "gflops": "GFLOPs",
    "latency_ms": "latency, ms",
    "memory_mb": "peak memory, MB",
}


def print_scores(scores: dict[str, Any]) -> None:
    columns = (*HEADLINE_SCORES, "Score")
    protocols = {"per date": scores, "from-to": scores["from_to"]}
    print_table(
        ["protocol", *columns], ([name, *(percent(row[c]) for c in columns)] for name, row in protocols.items())
    )
    main = main_score(len(scores["per_class"]) - 1)
    if interval := scores["intervals"][main]:
        say(f"  {main}, 95% interval over images: {percent(interval[0])} to {percent(interval[1])}")
    rows = [*scores["per_class"].items(), ("(mean of these)", scores["macro"]), ("(any change)", scores["change"])]
    print_table(["class", *CLASS_SCORES], ([name, *(percent(row[c]) for c in CLASS_SCORES)] for name, row in rows))
    if scores["unpredicted_pixels"]:
        say(f"{scores['unpredicted_pixels']} labelled pixels were predicted as 255, and count as unchanged.")


def print_epoch(record: dict[str, Any], is_best: bool) -> None:
    """One row of a table that grows as training goes on."""
    titles = {score: f"val/{score}" for score in HEADLINE_SCORES} | {"chg F1": "val/change_F1"}
    cells = {
        "epoch": str(record["epoch"]),
        "loss": f"{record['train/loss']:.4f}",
        **{title: percent(record[key]) for title, key in titles.items() if key in record},
        "seconds": f"{record['seconds']:.1f}",
    }
    if record["epoch"] == 1:
        say("".join(f"{title:>8}" for title in cells), "bold")
    say("".join(f"{cell:>8}" for cell in cells.values()) + ("  best" if is_best else ""))
