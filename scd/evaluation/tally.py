"""What is kept while pairs are scored one by one: their counts, and the few that pictures will show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import torch

from scd.config import Measure
from scd.data.dataset import DatasetFiles
from scd.data.examples import Example, choose_examples
from scd.data.pairs import Pair, unique_names
from scd.data.survey.facts import count_predicted_objects
from scd.inference.uncertainty import image_uncertainty
from scd.legend import UNKNOWN
from scd.metrics.breakdown import PairCounts
from scd.metrics.confusion import Confusion
from scd.metrics.reliability import Reliability
from scd.metrics.scores import deciding_score, margins_of, summary_scores

_SAMPLES, _EXTREMES = 6, 4


class Ranked(NamedTuple):
    """A pair with its score, its `wrong` pixels, and as `merit` its rightly changed pixels less those."""

    score: float
    wrong: int
    merit: int
    position: int
    example: Example


@dataclass
class Tally:
    """`ranked` holds the worst and the best pairs so far. They go by pixels: a nearly empty pair scores by chance."""

    confusion: Confusion
    counts: PairCounts
    sampled: set[int]
    reliability: dict[Measure, Reliability] = field(default_factory=dict)
    samples: dict[int, Example] = field(default_factory=dict)
    ranked: list[Ranked] = field(default_factory=list)

    @classmethod
    def start(cls, dataset: DatasetFiles, pairs: Sequence[Pair]) -> Tally:
        counts = PairCounts(
            np.array(unique_names(pairs)),
            np.array([dataset.facts[pair].fingerprint for pair in pairs]),
            np.zeros((len(pairs), 3, len(dataset.legend.names)), np.int64),
            np.array([(dataset.facts[pair].object_count, 0) for pair in pairs]),
        )
        shown = set(choose_examples(pairs, dataset.facts, _SAMPLES))
        sampled = {position for position, pair in enumerate(pairs) if pair in shown}
        return cls(Confusion(dataset.legend.num_classes), counts, sampled)

    def count(self, position: int, example: Example) -> None:
        own = Confusion(self.confusion.num_classes)
        own.update(*map(torch.from_numpy, (*example.truth, *example.predicted)))
        self.confusion.add(own)
        self.counts.margins[position] = margins = margins_of(own.matrix.numpy())
        before, after = example.predicted
        self.counts.objects[position, 1] = count_predicted_objects(before, after, example.sample.change)
        if position in self.sampled:
            self.samples[position] = example
        score = float(summary_scores(margins)[deciding_score(own.num_classes)])
        if not np.isnan(score):
            wrong = int(margins[1].sum() - margins[0].sum())
            self._rank([Ranked(score, wrong, int(margins[0, 1:].sum()) - wrong, position, example)])

    def count_uncertainty(self, position: int, example: Example, uncertainties: Mapping[Measure, np.ndarray]) -> None:
        """A pixel is wrong if either date's label is."""
        assert example.predicted
        labelled = (example.truth[0] != UNKNOWN) & (example.truth[1] != UNKNOWN)
        wrong = ((example.truth[0] != example.predicted[0]) | (example.truth[1] != example.predicted[1]))[labelled]
        for measure, values in uncertainties.items() if len(wrong) else ():
            own = self._reliability_of(measure)
            own.count(position, values[labelled], wrong, image_uncertainty(values[labelled], measure))

    def _reliability_of(self, measure: Measure) -> Reliability:
        if measure not in self.reliability:
            self.reliability[measure] = Reliability.start(len(self.counts.names))
        return self.reliability[measure]

    def add(self, other: Tally) -> None:
        """Take in another process's pairs."""
        self.confusion.add(other.confusion)
        self.counts.margins[:] += other.counts.margins
        self.counts.objects[:, 1] += other.counts.objects[:, 1]
        self.samples |= other.samples
        for measure, reliability in other.reliability.items():
            self._reliability_of(measure).add(reliability)
        self._rank(other.ranked)

    @property
    def examples(self) -> list[Example]:
        return [self.samples[position] for position in sorted(self.samples)]

    @property
    def extremes(self) -> dict[str, list[tuple[float, Example]]]:
        worst, best = self._ends(min(_EXTREMES, len(self.ranked) // 2))
        return {title: [(one.score, one.example) for one in own] for title, own in (("best", best), ("worst", worst))}

    def _rank(self, more: list[Ranked]) -> None:
        self.ranked += more
        self.ranked = [one for end in self._ends(_EXTREMES, 2 * _EXTREMES) for one in end]

    def _ends(self, worst: int, best: int = _EXTREMES) -> tuple[list[Ranked], list[Ranked]]:
        by_errors = sorted(self.ranked, key=lambda one: (-one.wrong, one.position))
        return by_errors[:worst], sorted(by_errors[worst:], key=lambda one: (-one.merit, one.position))[:best]
