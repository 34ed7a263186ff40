from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scd.data.pairs import Pair
from scd.data.sampling import sampling_weights
from scd.data.splits.drawing import draw_splits
from scd.data.splits.levels import level_limits, levels_of
from scd.data.survey.facts import PairFacts
from scd.raster.grid import Window
from tests.helpers import cli, failure, open_dataset, pair, write_pair, write_second

RATIOS = {"train": 6, "val": 2, "test": 2}


def facts(fingerprint, objects=1, outcomes=()):
    return PairFacts(str(fingerprint), 1, 1, ("", ""), np.zeros(0), 1, np.array(outcomes), np.array([objects]))


def change_levels(counts, levels):
    return levels_of(counts, level_limits(counts, levels))


def names(splits):
    return {split: [one.key for one in pairs] for split, pairs in splits.items()}


@given(st.lists(st.integers(0, 30), min_size=5, max_size=150), st.integers(0, 9), st.integers(2, 5))
def test_splits_keep_the_ratios_overall_and_in_each_level(counts, seed, levels):
    surveyed = {Pair(str(index), "", ()): facts(index, count) for index, count in enumerate(counts)}
    splits = draw_splits(surveyed, RATIOS, None, levels, seed)
    level_of = dict(zip(surveyed, change_levels(counts, levels), strict=True))
    assert Counter(one for pairs in splits.values() for one in pairs) == Counter(surveyed.keys())
    for split, pairs in splits.items():
        assert abs(len(pairs) - len(counts) * RATIOS[split] / 10) < 1
        for level, size in Counter(level_of.values()).items():
            assert abs(sum(level_of[one] == level for one in pairs) - size * RATIOS[split] / 10) < 2


@given(st.integers(0, 1000))
def test_copies_and_places_stay_on_one_side(seed):
    random = np.random.default_rng(seed)
    surveyed = {Pair(f"p{random.integers(60)}_{i}", "", ()): facts(random.integers(400), i % 5) for i in range(90)}
    splits = draw_splits(surveyed, RATIOS, r"^p(\d+)_", 3, seed)
    for trait in (lambda one: surveyed[one].fingerprint, lambda one: one.name.split("_")[0]):
        sides = {(trait(one), split) for split, pairs in splits.items() for one in pairs}
        assert len(sides) == len({trait(one) for one in surveyed})


def test_a_large_scene_is_split_in_blocks_of_windows():
    windows = [Window(512 * row, 512 * column, 512, 512) for row in range(20) for column in range(20)]
    splits = draw_splits({Pair("s", "", (), window): facts(window) for window in windows}, RATIOS, None, 3, 0)
    assert [len(pairs) for pairs in splits.values()] == [240, 80, 80]
    assert len({(one.window.row // 2048, one.window.column // 2048) for one in splits["val"]}) == 5


def test_levels_are_about_equal_and_survive_ties():
    assert Counter(change_levels(range(90), 3)) == {0: 30, 1: 30, 2: 30}
    assert change_levels([0] * 8 + [1, 9], 3) == [0] * 8 + [1, 1]
    assert change_levels([4, 4], 5) == [0, 0]


def test_written_lists_give_the_same_splits_and_only_the_split_seed_moves_them(tmp_path):
    root = tmp_path / "data"
    for seed in range(20):
        write_pair(root / ("train" if seed < 10 else "val"), f"{seed % 10}.png", pair(seed))
    cli("inspect", f"data.root={root}", "data.ratios=6:2:2", f"out={tmp_path / 'audit'}")
    drawn = names(open_dataset(root, "data.ratios=[6,2,2]").splits())
    lists = [f"data.{split}_list={tmp_path}/audit/splits/{split}.txt" for split in RATIOS]
    assert names(open_dataset(root, *lists).splits()) == drawn and [*map(len, drawn.values())] == [12, 4, 4]
    assert names(open_dataset(root, "data.ratios=6:2:2", "data.split_seed=1").splits()) != drawn


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("00001\n00003", "utf-8"),
        ("00001.png\r\n\r\n00003.PNG \r\n", "utf-8-sig"),
        ("/media/me/val/im1/00003.png\nD:\\data\\im1\\00001.png\n", "utf-16"),
        ('name;\n1;\n"3";\n;\n', "utf-8"),
    ],
)
def test_lists_as_people_save_them(tmp_path, text, encoding):
    (write_second(tmp_path, range(5)) / "Val_list.txt").write_bytes(text.encode(encoding))
    assert names(open_dataset(tmp_path).splits()) == {"train": ["00000", "00002", "00004"], "val": ["00001", "00003"]}


def test_a_users_list_leaves_the_datasets_test_split_alone(tmp_path):
    write_second(tmp_path / "train", range(5))
    (tmp_path / "test.txt").write_text("00004")
    (tmp_path / "mine.txt").write_text("00000")
    splits = open_dataset(tmp_path, f"data.val_list={tmp_path / 'mine.txt'}").splits()
    assert [[int(one.name) for one in pairs] for pairs in splits.values()] == [[1, 2, 3], [0], [4]]


def test_faults_in_lists_come_with_those_in_files(tmp_path):
    write_second(tmp_path, range(4))
    (tmp_path / "train.txt").write_text("00000\n00001\nghost.png\n")
    (tmp_path / "val.txt").write_text("00001\n00002\n")
    (tmp_path / "im1/00002.png").unlink()
    message = failure("inspect", f"data.root={tmp_path}")
    for fault in (
        "line 3: 'ghost.png' is not a pair",
        "line 1: '00001' is also in train.txt",
        "00002.png: the file is missing",
    ):
        assert fault in message
    (tmp_path / "train_set.txt").write_text("00000\n")
    assert "both list the train split" in failure("inspect", f"data.root={tmp_path}")


def test_sampling_favours_change_or_rare_classes():
    outcomes = [[(0, 0, 0, 100)], *[[(1, 2, 1, 90)]] * 4, [(3, 3, 1, 10)]]
    surveyed = [facts(0, outcomes=one) for one in outcomes]
    assert sampling_weights(surveyed, "uniform") is sampling_weights(surveyed[:1], "rare") is None
    change, rare = (sampling_weights(surveyed, favour) for favour in ("change", "rare"))
    assert change[1] > change[5] > change[0] > 0 and rare[5] > rare[1] > rare[0] > 0
    assert change.sum() == pytest.approx(1) and rare.sum() == pytest.approx(1)
