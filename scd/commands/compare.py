"""One comparison, from a folder of runs to its tables and page."""

from pathlib import Path
from typing import Any

from scd.config import CompareConfig
from scd.errors import UserError, join_truncated
from scd.evaluation.finished_runs import Run, check_can_be_paired, find_runs
from scd.evaluation.variants import Variant, choose_baseline, group_variants, summarise
from scd.metrics.scores import main_score
from scd.outputs.run_folder import BEST, TRACKER, saved_config
from scd.outputs.writing import output_folder
from scd.reporting.comparison import COMPARISON_FILES, report_comparison

COMPARISON_VERSION = 1


def compare(config: CompareConfig) -> dict[str, Any]:
    """Returns what `comparison.json` holds."""
    if config.runs is None:
        raise UserError("runs is not set. Pass runs=DIR, a folder that holds run folders.")
    runs, unfinished = find_runs(config.runs)
    check_can_be_paired(runs)
    metrics = runs[0].metrics
    score = config.score or main_score(len(metrics["classes"]) - 1)
    notes = [f"Left out, since they are not finished: {join_truncated(unfinished, 10)}."] if unfinished else []
    variants = group_variants(runs, notes)
    rows = summarise(variants, choose_baseline(variants, config.baseline), score)
    comparison = {
        "version": COMPARISON_VERSION,
        "runs": str(config.runs),
        "score": score,
        **{key: metrics[key] for key in ("split", "pairs", "classes")},
        "variants": rows,
        "notes": _explanations(rows, runs) + notes,
    }
    outputs = (*COMPARISON_FILES, TRACKER)
    with output_folder(
        config.out, Path("comparisons"), config.plain(), outputs, keep_if=COMPARISON_FILES[:1]
    ) as folder:
        if config.profile:
            by_label = {variant.label: variant for variant in variants}
            for row in rows:
                row["profile"] = _profile(by_label[row["label"]])
        report_comparison(folder, comparison, config)
    return comparison


def _explanations(rows: list[dict[str, Any]], runs: list[Run]) -> list[str]:
    verdicts = {row["verdict"] for row in rows}
    notes = {
        "Within noise: the interval includes 0, so these runs do not show a difference.": "within noise" in verdicts,
        "With one seed, an interval covers other images but not other seeds. Run at least three.": any(
            len(row["runs"]) == 1 for row in rows
        ),
        "Each interval holds on its own. Of twenty variants that change nothing, expect one to seem real.": len(rows)
        > 2,
        "The best epoch, and a tuned threshold, are chosen on val, so scores on val are slightly optimistic.": any(
            run.metrics["split"] == "val" and run.metrics["settings"].get("weights") == "best" for run in runs
        ),
        "Some runs were trained on pairs that they are scored on. These are not held-out scores.": any(
            run.metrics["trained_on"] for run in runs
        ),
    }
    return [note for note, applies in notes.items() if applies]


def _profile(variant: Variant) -> dict[str, Any]:
    from scd.inference.costs import profile_checkpoint  # Here, so that a plain comparison need not import torch.

    folder = variant.runs[0].folder
    path = folder / BEST if (folder / BEST).exists() else saved_config(folder).get("checkpoint")
    if path is None or isinstance(path, list):
        raise UserError(f"profile=true: {folder} has no single checkpoint to profile.")
    return profile_checkpoint(Path(path))
