"""Finding pairs whose pixels training has, or has had."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

from scd.data.dataset import DatasetFiles
from scd.data.pairs import Pair
from scd.data.splits.windows import cut_into_windows
from scd.data.survey.cache import survey
from scd.data.survey.facts import PairFacts
from scd.raster.files import Window


def copies_of(facts: Mapping[Pair, PairFacts], pairs: Sequence[Pair], others: Sequence[Pair]) -> list[Pair]:
    """Those of `pairs` that have the pixels of one of `others`."""
    known = {facts[pair].fingerprint for pair in others}
    return [pair for pair in pairs if facts[pair].fingerprint in known]


def seen_before(
    dataset: DatasetFiles, pairs: Sequence[Pair], fingerprints: Collection[str], windows: Iterable[int | None]
) -> set[Pair]:
    """Those of the checked `pairs` that overlap one with a known fingerprint.

    `windows` are the sizes, None for whole images, at which those were taken. Scenes are cut at each again.
    """
    seen = {pair for pair in pairs if dataset.facts[pair].fingerprint in fingerprints}
    scenes = list(dict.fromkeys(replace(pair, window=None) for pair in pairs))
    for size in set(windows) - {dataset.window}:
        known = defaultdict(list)
        for piece, facts in survey(cut_into_windows(scenes, size) if size else scenes, dataset.reader, []).items():
            if facts.fingerprint in fingerprints:
                known[piece.files].append(piece.window)
        seen |= {pair for pair in pairs if any(_overlap(pair.window, window) for window in known[pair.files])}
    return seen


def _overlap(a: Window | None, b: Window | None) -> bool:
    if a is None or b is None:
        return True
    return -a.height < a.row - b.row < b.height and -a.width < a.column - b.column < b.width
