import math
from collections import Counter

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from scd.metrics.confusion import Confusion
from scd.metrics.scores import HEADLINE_SCORES, compute_scores


def scores_of(classes, *maps):
    confusion = Confusion(classes)
    confusion.update(*(torch.tensor(ids) for ids in maps))
    return compute_scores(confusion)


def by_definition(outcomes):
    """From (true, predicted) pairs, written out as the papers do."""
    counts = Counter(outcomes)
    kinds = sorted({0, *(kind for outcome in counts for kind in outcome)})
    q = np.array([[counts[true, predicted] for predicted in kinds] for true in kinds], float)
    rest = q.copy()
    rest[0, 0] = 0
    iou_changed = q[1:, 1:].sum() / rest.sum()
    chance = rest.sum(0) @ rest.sum(1) / rest.sum() ** 2
    kappa = (np.trace(rest) / rest.sum() - chance) / (1 - chance)
    return {
        "OA": np.trace(q) / q.sum(),
        "mIoU": (iou_changed + q[0, 0] / (q[0].sum() + q[:, 0].sum() - q[0, 0])) / 2,
        "Kappa": kappa,
        "SeK": kappa * math.exp(iou_changed - 1),
        "F_scd": 2 * np.trace(rest) / (q[1:].sum() + q[:, 1:].sum()),
    }


@given(st.integers(0, 1000), st.sampled_from([2, 6, 11, 12, 250]))
def test_both_protocols_follow_their_definitions(seed, classes):
    random = np.random.default_rng(seed)
    maps = random.choice([0, 0, 1, classes // 2 + 1, classes, 255], (4, 300))
    maps[2:, :100] = maps[:2, :100]
    confusion = Confusion(classes)
    for part in np.array_split(maps, 3, axis=1):
        confusion.update(*torch.tensor(part))
    scores = compute_scores(confusion)

    truth, predicted = maps[:2], np.where(maps[2:] == 255, 0, maps[2:])
    by_date = zip(truth[truth != 255], predicted[truth != 255], strict=True)
    kinds = [((ids[0] * 1000 + ids[1]) * ids.all(0))[(truth != 255).all(0)] for ids in (truth, predicted)]
    for found, outcomes in ((scores, by_date), (scores["from_to"], zip(*kinds, strict=True))):
        assert {name: found[name] for name in HEADLINE_SCORES} == pytest.approx(by_definition(outcomes), abs=1e-12)
    assert scores["unpredicted_pixels"] == ((maps[2:] == 255) & (truth != 255)).sum()


def test_worked_example_leaves_absent_classes_out_of_means():
    truth, predicted = [0, 0, 0, 1, 1, 255], [0, 0, 1, 0, 1, 0]
    scores = scores_of(2, truth, truth, predicted, predicted)
    assert scores["OA"] == 0.6
    assert [row["IoU"] for row in scores["per_class"].values()] == [1 / 2, 1 / 3, None]
    assert scores["macro"]["IoU"] == pytest.approx(5 / 12)
    assert scores["confusion"] == [[4, 2, 0], [2, 2, 0], [0, 0, 0]]


def test_a_perfect_prediction_scores_one():
    maps = [0, 1, 2, 2], [0, 2, 1, 2]
    scores = scores_of(3, *maps, *maps)
    assert {scores[name] for name in (*HEADLINE_SCORES, "Score")} == {1}


def test_undefined_scores_are_none():
    assert [scores_of(2, *[[0, 0]] * 4)[name] for name in HEADLINE_SCORES] == [1, 1, None, None, None]
    assert {scores_of(2, *[[255]] * 4)[name] for name in HEADLINE_SCORES} == {None}
    binary = scores_of(1, [0, 1, 1], [0, 1, 1], [0, 1, 0], [0, 1, 0])
    assert binary["SeK"] is binary["F_scd"] is None and binary["change"]["F1"] == 2 / 3


@pytest.mark.parametrize("value", [3, 254, 256, -1])
def test_an_impossible_id_is_refused(value):
    with pytest.raises(ValueError, match="only the ids"):
        scores_of(2, [0], [0], [value], [0])


def test_a_class_that_is_never_predicted_counts_in_the_mean_precision():
    assert scores_of(3, *[[0, 1, 2]] * 2, *[[0, 1, 1]] * 2)["macro"]["precision"] == (1 + 0.5 + 0) / 3
