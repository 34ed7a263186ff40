"""A dataset's surveyed facts, summed up as plain values: the content of `audit.json`."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair, evenly_spaced
from scd.data.splits.drawing import Splits
from scd.data.splits.leaks import copies_of
from scd.data.splits.levels import level_limits, levels_of
from scd.data.survey.cache import read_each
from scd.data.survey.facts import PairFacts
from scd.legend import UNKNOWN
from scd.raster.dates import Patch
from scd.raster.grid import Grid
from scd.raster.shift import measure_shift

AUDIT_VERSION = 1
_PAIRS_FOR_SHIFTS = 32


def audit(dataset: DatasetFiles, splits: Splits, warnings: Sequence[str]) -> dict[str, Any]:
    """Of the surveyed pairs of these splits."""
    facts, train = dataset.facts, splits.get("train", [])
    pairs = [pair for members in splits.values() for pair in members]
    limits = level_limits([facts[pair].object_count for pair in pairs], dataset.config.levels)
    held_out = {split: splits.get(split, []) for split in ("val", "test")}
    used = set(pairs)
    seams = (
        [pair for pair in dataset.usable(dataset.declared_pairs) if pair not in used] if dataset.draws_splits else []
    )
    return {
        "version": AUDIT_VERSION,
        "root": str(dataset.config.root or dataset.config.im1),
        "layout": dataset.config.layout,
        "order": dataset.order,
        "classes": list(dataset.legend.names),
        "formats": list(facts[pairs[0]].formats) if pairs else [],
        "splits_drawn": dataset.draws_splits,
        "notes": dataset.notes,
        "warnings": list(warnings),
        "faults": list(dict.fromkeys(dataset.faults)),
        "copies_of_train": {split: _names(copies_of(facts, members, train)) for split, members in held_out.items()},
        "left_out_of_train": _names(copies_of(facts, train, held_out["val"] + held_out["test"])),
        "copies_of_val_in_test": _names(copies_of(facts, held_out["test"], held_out["val"])),
        "left_out_on_seams": _names(seams),
        "shifts": _shifts(dataset, pairs),
        "level_limits": limits,
        "splits": {split: _summary(dataset, members, limits) for split, members in splits.items()},
        "all": _summary(dataset, pairs, limits),
    }


def _shifts(dataset: DatasetFiles, pairs: Sequence[Pair]) -> dict[str, Any]:
    """Of a sample of the pairs, those whose second date surely lies off the first, as rows down and columns right."""

    def shift_of(pair: Pair) -> tuple[int, int] | None:
        sample = dataset.reader(pair)
        windows = Grid(len(sample.nodata), sample.nodata.shape[1], None, None).probes()
        return measure_shift(
            Patch(*(array[window.slices] for array in (*sample[:2], sample.nodata))) for window in windows
        )

    found = dict(read_each(shift_of, evenly_spaced(pairs, _PAIRS_FOR_SHIFTS), "Measuring shifts", []))
    return {
        "sampled": len(found),
        "sure": sum(shift is not None for shift in found.values()),
        "pairs": {pair.key: list(shift) for pair, shift in found.items() if shift and any(shift)},
    }


def _names(pairs: Sequence[Pair]) -> list[str]:
    return [pair.name for pair in pairs]


def _summary(dataset: DatasetFiles, pairs: Sequence[Pair], limits: list[int]) -> dict[str, Any]:
    facts = [dataset.facts[pair] for pair in pairs]
    classes = len(dataset.legend.names)
    changed = np.zeros((256, 256), np.int64)
    objects = np.zeros(max((len(one.objects) for one in facts), default=0), np.int64)
    for one in facts:
        before, after, _, pixels = one.outcomes[one.outcomes[:, 2] == 1].T
        changed[before, after] += pixels
        objects[: len(one.objects)] += one.objects
    pixels, unlabelled = sum(one.height * one.width for one in facts), _pixels(facts, UNKNOWN)
    by_class = (changed.sum(0) + changed.sum(1))[1:classes].tolist()
    disagreeing = {pair.key: count for pair, one in zip(pairs, facts, strict=True) if (count := _disagreeing(one))}
    levels = np.array(levels_of([one.object_count for one in facts], limits), int)
    return {
        "pairs": len(pairs),
        "sizes": dict(Counter(f"{one.width} x {one.height}" for one in facts).most_common()),
        "pixels": pixels,
        "changed_share": _share(_pixels(facts, 1), pixels - unlabelled),
        "unlabelled_share": _share(unlabelled, pixels),
        "nodata_share": _share(pixels - sum(one.valid for one in facts), pixels),
        "pairs_without_change": sum(not one.object_count for one in facts),
        "repeated_pairs": len(facts) - len({one.fingerprint for one in facts}),
        "class_shares": {
            name: _share(count, sum(by_class)) for name, count in zip(dataset.legend.names[1:], by_class, strict=True)
        },
        "from_to": changed[1:classes, 1:classes].tolist(),
        "levels": np.bincount(levels, minlength=len(limits) + 1).tolist(),
        "objects": int(objects.sum()),
        "object_sizes": [
            {"from_pixels": 2**power, "to_pixels": 2 ** (power + 1) - 1, "objects": count}
            for power, count in enumerate(objects.tolist())
        ],
        "disagreeing_pixels": sum(disagreeing.values()),
        "disagreeing_pairs": disagreeing,
    }


def _pixels(facts: Sequence[PairFacts], change: int) -> int:
    return sum(one.pixels_with_change(change) for one in facts)


def _disagreeing(facts: PairFacts) -> int:
    """Pixels that one date's label calls changed and the other's unchanged."""
    before, after, change, pixels = facts.outcomes.T
    return int(pixels[(change == 1) & ((before == 0) | (after == 0))].sum())


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
