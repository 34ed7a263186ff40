"""Scores as fractions, or None where undefined. Counts are Python integers, so nothing overflows."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

from scd.metrics.confusion import Confusion

HEADLINE_SCORES = ("OA", "mIoU", "Kappa", "SeK", "F_scd")
CLASS_SCORES = ("IoU", "precision", "recall", "F1")
_SEMANTIC_SCORES = ("Kappa", "SeK", "F_scd", "Score")

Scores = dict[str, float | None]


def compute_scores(confusion: Confusion, names: Sequence[str] | None = None) -> dict[str, Any]:
    """Everything that `metrics.json` says of the counts. `names` are the K + 1 classes, "unchanged" first."""
    matrix = confusion.matrix
    hits, true, predicted = matrix.diagonal().tolist(), matrix.sum(1).tolist(), matrix.sum(0).tolist()
    names = names or [str(index) for index in range(len(matrix))]
    per_class = {
        name: _class_scores(*counts) | {"pixels": counts[1]}
        for name, *counts in zip(names, hits, true, predicted, strict=True)
    }
    undefined = dict.fromkeys(_SEMANTIC_SCORES if confusion.num_classes == 1 else ())
    return {
        **_protocol_scores(hits, true, predicted) | undefined,
        "from_to": _protocol_scores(*confusion.from_to.tolist()) | undefined,
        "change": _change_scores(hits, true, predicted),
        "macro": {score: _mean(row[score] for row in per_class.values()) for score in CLASS_SCORES},
        "per_class": per_class,
        "confusion": matrix.tolist(),
        "unpredicted_pixels": confusion.unpredicted,
    }


def _protocol_scores(hits: list[int], true: list[int], predicted: list[int]) -> Scores:
    """From the diagonal, row sums and column sums of a matrix whose class 0 is "unchanged"."""
    changed_iou = _change_scores(hits, true, predicted)["IoU"]
    miou = _mean([_class_scores(hits[0], true[0], predicted[0])["IoU"], changed_iou])
    kappa = _kappa(*([counts[0] - hits[0], *counts[1:]] for counts in (hits, true, predicted)))
    sek = None if kappa is None or changed_iou is None else kappa * math.exp(changed_iou - 1)
    return {
        "OA": _ratio(sum(hits), sum(true)),
        "mIoU": miou,
        "Kappa": kappa,
        "SeK": sek,
        "F_scd": _class_scores(sum(hits[1:]), sum(true[1:]), sum(predicted[1:]))["F1"],
        "Score": None if sek is None or miou is None else 0.3 * miou + 0.7 * sek,
    }


def _change_scores(hits: list[int], true: list[int], predicted: list[int]) -> Scores:
    """Changed against unchanged, whatever the class."""
    missed = predicted[0] - hits[0]
    return _class_scores(sum(true[1:]) - missed, sum(true[1:]), sum(predicted[1:]))


def _class_scores(hits: int, true: int, predicted: int) -> Scores:
    return {
        "IoU": _ratio(hits, true + predicted - hits),
        "precision": _ratio(hits, predicted),
        "recall": _ratio(hits, true),
        "F1": _ratio(2 * hits, true + predicted),
    }


def _kappa(hits: list[int], true: list[int], predicted: list[int]) -> float | None:
    total = sum(true)
    chance = sum(row * column for row, column in zip(true, predicted, strict=True))
    return _ratio(total * sum(hits) - chance, total**2 - chance)


def _ratio(numerator: float, denominator: float) -> float | None:
    return numerator / denominator if denominator else None


def _mean(values: Iterable[float | None]) -> float | None:
    defined = [value for value in values if value is not None]
    return _ratio(sum(defined), len(defined))
