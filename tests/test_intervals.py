"""By simulation: 95% intervals hold the true value about 95% of the time.

The world has pairs that vary in size of change and in difficulty. A run's skill on a pair is the sum of its
variant's, its seed's, the pair's, and chance for that variant and that run on that pair.
"""

import numpy as np
import pytest

from scd.metrics import intervals
from scd.metrics.intervals import Replicates, difference_interval, resampled_scores, score_intervals
from scd.metrics.scores import summary_scores

TRIALS = 400


@pytest.fixture(autouse=True)
def fewer_resamples(monkeypatch):
    monkeypatch.setattr(intervals, "_RESAMPLES", 400)


def simulate(random, pairs, seeds, skills, seed_noise, pair_noise):
    """(pairs, variants, seeds, 3, 3): the margins for two classes."""
    shape = (pairs, len(skills), seeds)
    skill = (
        np.array(skills)[:, None]
        + random.normal(0, seed_noise, shape[1:])
        + random.normal(0, 0.5, (pairs, 1, 1))
        + random.normal(0, pair_noise, (*shape[:2], 1))
        + random.normal(0, pair_noise, shape)
    )
    right = 1 / (1 + np.exp(-skill))
    changed = random.gamma(3, 300, (pairs, 1, 1)) * np.ones(shape)
    true = np.stack([10_000 - 2 * changed, changed, changed], -1)
    errors = np.stack([changed * (1 - right)] * 3, -1) * [2, 1, 1]
    return np.stack([true - errors, true, true], -2)


def true_scores(skills, seed_noise, pair_noise):
    """The mean over very many seeds, each on very many pairs."""
    random, seed_effects = np.random.default_rng(1), seed_noise * np.polynomial.hermite_e.hermegauss(5)[0]
    weights = np.polynomial.hermite_e.hermegauss(5)[1]
    margins = simulate(random, 200_000, 1, np.add.outer(skills, seed_effects).ravel(), 0, pair_noise)
    return np.average(summary_scores(margins.sum(0))["SeK"].reshape(len(skills), 5), axis=1, weights=weights)


@pytest.mark.parametrize("pairs", [20, 100])
def test_a_runs_interval_covers(pairs):
    random, (truth,) = np.random.default_rng(0), true_scores([1.5], 0, 0.3)
    found = np.array(
        [score_intervals(simulate(random, pairs, 1, [1.5], 0, 0.3)[:, 0, 0])["SeK"] for _ in range(TRIALS)]
    )
    coverage = np.mean((found[:, 0] <= truth) & (truth <= found[:, 1]))
    print(f"coverage {coverage:.3f}")
    assert 0.91 <= coverage <= 0.98


@pytest.mark.parametrize(
    ("pairs", "seeds", "seed_noise", "pair_noise"),
    [(48, 3, 0.2, 0.05), (48, 3, 0.05, 0.2), (48, 3, 0.0, 0.3), (200, 5, 0.03, 0.3)],
    ids=["seeds dominate", "both", "images dominate", "five seeds"],
)
def test_a_differences_interval_covers(pairs, seeds, seed_noise, pair_noise):
    random, skills = np.random.default_rng(0), [1.7, 1.5]
    truth = np.subtract(*true_scores(skills, seed_noise, pair_noise))
    covered = []
    for _ in range(TRIALS):
        margins = simulate(random, pairs, seeds, skills, seed_noise, pair_noise)
        observed, resampled = summary_scores(margins.sum(0))["SeK"], resampled_scores(margins)["SeK"]
        _, low, high = difference_interval(*(Replicates(observed[side], resampled[:, side]) for side in (0, 1)), pairs)
        covered.append(low <= truth <= high)
    print(f"coverage {np.mean(covered):.3f}")
    assert 0.92 <= np.mean(covered) <= 0.985


def test_one_pair_gives_no_interval():
    margins = simulate(np.random.default_rng(0), 1, 1, [1], 0, 0)[:, 0, 0]
    assert set(score_intervals(margins).values()) == {None}
