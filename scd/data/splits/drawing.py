"""Drawing seeded splits that are stratified by change level and keep related tiles together."""

import random
import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

from scipy.cluster.hierarchy import DisjointSet

from scd.data.pairs import Pair
from scd.data.splits.levels import level_limits, levels_of
from scd.data.splits.windows import areas
from scd.data.survey.facts import PairFacts
from scd.errors import UserError, join_truncated

Splits = dict[str, list[Pair]]


def places(pairs: Sequence[Pair], pattern: str) -> list[str]:
    """What the pattern's groups, or all of it, match in each name."""
    matches = [re.search(pattern, pair.scene) for pair in pairs]
    if unmatched := [pair.scene for pair, match in zip(pairs, matches, strict=True) if not match]:
        raise UserError(
            f"data.place: the pattern {pattern} finds no place in {join_truncated(dict.fromkeys(unmatched))}. "
            "Correct it, or set data.place=null."
        )
    return ["/".join(match.groups("") or [match[0]]).casefold() for match in matches if match]


def draw_splits(
    facts: Mapping[Pair, PairFacts], ratios: Mapping[str, float], place: str | None, levels: int, seed: int
) -> Splits:
    pairs = list(facts)
    counts = [one.object_count for one in facts.values()]
    level_of = levels_of(counts, level_limits(counts, levels))
    groups = _groups(facts, place)
    names = [name for name, ratio in ratios.items() if ratio]
    if len(groups) < len(names):
        raise UserError(
            f"The splits {join_truncated(names)} cannot be drawn from {len(groups)} independent pair(s); copies and tiles of "
            "one place count once. Add pairs, set a smaller data.window, or name the splits with data.val_list=FILE."
        )
    # Keyed by name, since `shuffle` may change between Python versions and `random` may not.
    groups.sort(
        key=lambda group: (
            round(sum(level_of[index] for index in group) / len(group)),
            random.Random(f"{seed}/{pairs[group[0]].key}").random(),
        )
    )
    # Dealing level by level to the split furthest behind keeps every level, and the whole, near the ratios.
    dealt: dict[str, list[list[int]]] = {name: [] for name in names}
    behind = dict.fromkeys(names, 0.0)
    for group in groups:
        for name in names:
            behind[name] += len(group) * ratios[name] / sum(ratios.values())
        receiver = max(names, key=behind.__getitem__)
        dealt[receiver].append(group)
        behind[receiver] -= len(group)
    for name in names:
        if not dealt[name]:
            dealt[name].append(max(dealt.values(), key=len).pop())
    return {name: [pairs[index] for index in sorted(i for group in dealt[name] for i in group)] for name in names}


def _groups(facts: Mapping[Pair, PairFacts], place: str | None) -> list[list[int]]:
    """Positions of the pairs that must stay together: copies, windows of one area, tiles of one place."""
    pairs = list(facts)
    relations: list[Sequence[Hashable]] = [[one.fingerprint for one in facts.values()], areas(pairs)]
    if place:
        relations.append(places(pairs, place))
    together = DisjointSet(range(len(pairs)))
    for keys in relations:
        first: dict[Hashable, int] = {}
        for index, key in enumerate(keys):
            together.merge(index, first.setdefault(key, index))
    groups = defaultdict(list)
    for index in range(len(pairs)):
        groups[together[index]].append(index)
    return list(groups.values())
