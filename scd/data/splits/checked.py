"""The splits that a run trains and reports on, checked and free of leaks."""

import random
from collections.abc import Iterable, Sequence

from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair
from scd.data.splits.drawing import Splits
from scd.data.splits.leaks import copies_of, seen_before
from scd.errors import UserError, join_truncated
from scd.terminal import say


def training_splits(
    dataset: DatasetFiles, inherited: Iterable[str] = (), windows: Sequence[int | None] = ()
) -> tuple[Splits, list[Pair]]:
    """The splits, and the pairs left out of train because val or test has their pixels.

    Pairs that the starting weights or a teacher have trained on, `inherited`, cannot be held out any more.
    """
    dataset.check(dataset.declared_pairs)
    splits = dataset.splits()
    _leave_out_inherited(dataset, splits, set(inherited), windows)
    for split in ("train", "val"):
        if not splits.get(split):
            raise UserError(f"The dataset has no labelled {split} pairs; its splits are {join_truncated(splits)}.")
    held_out = [pair for split, pairs in splits.items() if split != "train" for pair in pairs]
    if left_out := copies_of(dataset.facts, splits["train"], held_out):
        if len(left_out) == len(splits["train"]):
            raise UserError("Every training pair is a copy of one in val or test. Split anew with data.ratios=6:2:2")
        names = ", ".join(pair.name for pair in left_out)
        say(f"Left out {len(left_out)} training pairs that val or test has a copy of: {names}", "yellow")
        leaked = set(left_out)
        splits["train"] = [pair for pair in splits["train"] if pair not in leaked]
    if budget := dataset.config.labelled:
        splits["train"] = _labelled(splits["train"], budget, dataset.config.split_seed)
    for warning in dataset.warnings(splits):
        say(warning, "yellow")
    _check_is_not_land_cover(dataset, splits["train"])
    return splits, left_out


def _labelled(pairs: list[Pair], budget: int, seed: int) -> list[Pair]:
    """A smaller budget's pairs are among a larger one's."""
    if budget > len(pairs):
        raise UserError(f"data.labelled={budget}: the training split has only {len(pairs)} pairs.")
    chosen = set(sorted(pairs, key=lambda pair: random.Random(f"{seed}/labelled/{pair.key}").random())[:budget])
    return [pair for pair in pairs if pair in chosen]


def _leave_out_inherited(
    dataset: DatasetFiles, splits: Splits, inherited: set[str], windows: Sequence[int | None]
) -> None:
    for split in [split for split in splits if split != "train"]:
        if inherited and (seen := seen_before(dataset, splits[split], inherited, windows)):
            if len(seen) == len(splits[split]):
                raise UserError(
                    f"The init or teacher checkpoint was trained on every pair of {split}: none is held out."
                )
            names = ", ".join(pair.name for pair in splits[split] if pair in seen)
            say(f"Left out of {split} {len(seen)} pairs that the checkpoint trained on: {names}", "yellow")
            splits[split] = [pair for pair in splits[split] if pair not in seen]


def _check_is_not_land_cover(dataset: DatasetFiles, pairs: list[Pair]) -> None:
    """Read as SECOND's labels, maps with a class everywhere would say that everything changed."""
    facts = [dataset.facts[pair] for pair in pairs]
    if dataset.reader.encoding != "changed_classes" or any(one.pixels_with_change(0) for one in facts):
        return
    same = sum(
        count for one in facts for before, after, change, count in one.outcomes if before == after and change == 1
    )
    if 2 * same > sum(one.pixels_with_change(1) for one in facts):
        raise UserError(
            "No training pixel is labelled unchanged, yet most keep their class. "
            "For land-cover maps that are labelled everywhere, pass data=land_cover."
        )
