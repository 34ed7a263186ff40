"""Which pairs `evaluate` scores. None that the checkpoint trained on passes as held out."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from scd.checkpoint import Provenance
from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair
from scd.data.splits.drawing import Splits
from scd.data.splits.leaks import seen_before
from scd.errors import UserError, join_truncated
from scd.terminal import say


@dataclass(frozen=True)
class Selection:
    """`trained_on` counts the `pairs` that training saw, or is None if that is not known."""

    split: str
    pairs: list[Pair]
    trained_on: int | None
    left_out: list[Pair] = field(default_factory=list)


def reported_split(splits: Iterable[str]) -> str | None:
    return next((split for split in ("test", "val") if split in splits), None)


def select_pairs(dataset: DatasetFiles, split: str | None, provenance: Provenance | None) -> Selection:
    """With no `split`: test if there is one, else val, else all that is held out. The pairs are checked."""
    remembered = _remembered_splits(dataset, provenance)
    name = split or reported_split(remembered or dataset.declared) or "all"
    pairs = dataset.pairs if name == "all" else _pairs_of(dataset, name, remembered)
    dataset.check(pairs)
    pairs = dataset.usable(pairs)
    if not pairs:
        raise UserError(f"split={name}: it has no labelled pairs.")
    if provenance is None:
        return Selection(name, pairs, None)
    seen = seen_before(dataset, pairs, provenance.trained_on, provenance.windows)
    if split in ("train", "all"):
        return Selection(name, pairs, len(seen))
    if len(seen) == len(pairs):
        raise UserError(
            f"The checkpoint was trained on all {len(pairs)} pairs of split={name}, so none is held out. "
            "To score them all the same, pass split=all."
        )
    return Selection(name, [pair for pair in pairs if pair not in seen], 0, [pair for pair in pairs if pair in seen])


def _remembered_splits(dataset: DatasetFiles, provenance: Provenance | None) -> Splits:
    """The splits that training drew, if this is the dataset it drew them from and no list is asked for."""
    if provenance is None or not provenance.drawn or dataset.config.lists:
        return {}
    by_key = {pair.key: pair for pair in dataset.pairs}
    splits = {split: [by_key[key] for key in keys if key in by_key] for split, keys in provenance.splits.items()}
    # Names such as 1.png recur in unrelated datasets.
    dataset.check(splits["val"])
    same = sum(dataset.facts[pair].fingerprint == provenance.splits["val"][pair.key] for pair in splits["val"])
    if 2 * same <= len(provenance.splits["val"]):
        return {}
    if gone := [key for keys in provenance.splits.values() for key in keys if key not in by_key]:
        say(
            f"{len(gone)} pairs of the checkpoint's splits are no longer in the dataset: {join_truncated(gone)}",
            "yellow",
        )
    return splits


def _pairs_of(dataset: DatasetFiles, split: str, remembered: Splits) -> list[Pair]:
    splits = remembered or dataset.declared
    if not remembered and (split != "test" or dataset.config.ratios):
        splits = dataset.splits() if dataset.draws_splits else splits
    if split not in splits:
        raise UserError(
            f"split={split}: the dataset has only {join_truncated(splits)}. For every pair, pass split=all."
        )
    return splits[split]
