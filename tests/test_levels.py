"""Level classifiers, and the screen that they make for `scd predict`."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import scd
from scd.devices.runtime import Runtime
from scd.evaluation.level_results import LevelResults
from scd.inference.level_predictor import LevelPredictor
from scd.models import build_model
from tests.gis import PLACE, read_band
from tests.helpers import TINY, failure, history, pair, read_json, save_raster, write_pair

QUIET = "tracker.mode=disabled"


def flooded(seed, objects):
    """A pair in which so many squares have turned to water."""
    before = pair(seed)[0]
    ids = np.zeros((32, 32), np.uint8)
    for row, column in [(2, 2), (18, 18), (2, 18), (18, 2)][:objects]:
        ids[row : row + 12, column : column + 12] = 1
    after = np.where(ids[..., None], np.uint8([0, 0, 255]), before // 8 * 7 + 20)
    return before, after, 2 * ids, ids


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("levels")
    for seed in range(48):
        split = "train" if seed < 32 else "val" if seed < 40 else "test"
        write_pair(folder / "data" / split, f"{seed}.png", flooded(seed, [0, 2, 0, 3][seed % 4]))
    data = f"data.root={folder / 'data'}", "data.levels=2", QUIET
    scd.train(*data, "model=cnn3", "trainer.epochs=12", "trainer.batch_size=8", "optim.lr=0.01", out=folder / "cnn3")
    scd.train(*data[:2], *TINY, "trainer.epochs=6", "optim.lr=0.01", out=folder / "network")
    scd.train(*data, "model=counting", init=folder / "network/best.pt", out=folder / "counting")
    return folder


def test_cnn5_has_the_published_size():
    assert sum(own.numel() for own in build_model("cnn5", 6, 3).parameters()) == pytest.approx(0.4e6, rel=0.03)


@pytest.mark.parametrize(("name", "least_right"), [("cnn3", 7), ("counting", 8)])
def test_evaluate_repeats_the_runs_scores(runs, name, least_right, tmp_path):
    trained = read_json(runs / name / "metrics.json")
    assert (trained["split"], trained["levels"]) == ("test", ["0", "1 or more"])
    assert np.sum(trained["confusion"], 1).tolist() == [4, 4] and trained["accuracy"] >= least_right / 8
    scored = scd.evaluate(QUIET, checkpoint=runs / name / "best.pt", data={"root": runs / "data"}, out=tmp_path)
    assert (scored["confusion"], scored["screen"]) == (trained["confusion"], trained["screen"])
    assert f"macro F1 <b>{100 * trained['macro_F1']:.2f}%" in (tmp_path / "report.html").read_text()


def test_resnet18_learns_three_levels_and_has_costs(runs, tmp_path):
    settings = "model=resnet18", *TINY, f"data.root={runs / 'data'}", "data.levels=5"
    assert scd.train(*settings, out=tmp_path / "run")["levels"] == ["0", "1 to 2", "3 or more"]
    assert history(tmp_path / "run")[0]["train/levels"] == pytest.approx(np.log(3), abs=0.3)
    tuned = scd.train(*settings, "data.levels=2", init=tmp_path / "run/best.pt", out=tmp_path / "two")
    assert tuned["levels"] == ["0", "1 or more"]
    assert scd.profile(checkpoint=tmp_path / "run/best.pt", size=32, out=tmp_path / "costs")["gflops"] > 0


@pytest.mark.parametrize("name", ["cnn3", "counting"])
def test_a_screen_skips_the_unchanged_tiles(runs, name, tmp_path):
    """The last tile has change in one of its four parts."""
    parts = [flooded(33 if part == 11 else 32 + 2 * (part % 4), 2 * (part == 11)) for part in range(12)]
    for date in (0, 1):
        scene = np.vstack([np.hstack([part[date] for part in parts[row::2]]) for row in (0, 1)])
        save_raster(tmp_path / f"{date}.tif", scene, **PLACE)
    screen = scd.load_checkpoint(runs / name / "best.pt")
    levels = replace(screen.description.levels, cut_off=0.5)
    replace(screen, description=replace(screen.description, levels=levels)).save(tmp_path / "screen.pt")
    keys = {"checkpoint": runs / "network/best.pt", "before": tmp_path / "0.tif", "after": tmp_path / "1.tif"}
    keys |= {"tile": 64, "overlap": 0}
    scd.predict(**keys, out=tmp_path / "whole")
    summary = scd.predict(**keys, screen=tmp_path / "screen.pt", out=tmp_path / "screened")
    assert summary["screen"] == {"tiles": 3, "skipped": 2, "cut_off": 0.5}
    whole, screened = (read_band(tmp_path / own / "change_probability.tif") for own in ("whole", "screened"))
    assert not screened[:, :128].any() and screened.max() > 50
    assert np.array_equal(screened[:, 128:], whole[:, 128:])


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 1000)), min_size=1, max_size=30))
def test_a_cut_off_keeps_nearly_all_change(pairs):
    chances, changed = map(np.array, zip(*pairs, strict=True))
    cut_off = LevelResults([], [], chances, chances, changed).cut_off(0.98)
    assert changed[chances >= cut_off].sum() >= 0.98 * changed.sum()
    assert changed.any() or cut_off == 0


def test_a_cut_off_lies_between_the_pairs_that_it_divides():
    chances = np.array([0.9, 0.1, 0.2, 0.6])
    assert LevelResults([], [], chances, chances, np.array([900, 10, 0, 90])).cut_off(0.98) == pytest.approx(0.4)


def test_a_cut_off_loses_change_only_to_skip_an_unchanged_pair():
    chances = np.array([0.9, 0.1, 0.2, 0.6])
    assert LevelResults([], [], chances, chances, np.array([900, 0, 10, 90])).cut_off(0.98) == pytest.approx(0.15)


def test_each_kind_of_checkpoint_is_refused_in_the_others_place(runs, tmp_path):
    classifier, network, data = runs / "cnn3/best.pt", runs / "network/best.pt", f"data.root={runs / 'data'}"
    images = f"before={runs / 'data/val/im1'}", f"after={runs / 'data/val/im2'}"
    assert "screen=FILE" in failure("predict", f"checkpoint={classifier}", *images)
    assert "screen=FILE" in failure("export", f"checkpoint={classifier}", f"out={tmp_path / 'a.onnx'}")
    assert "model=counting" in failure("predict", f"checkpoint={network}", f"screen={network}", *images)
    assert "init=FILE" in failure("train", "model=counting", data)
    assert "labels alone" in failure("train", "model=cnn3", data, f"teacher={network}")
    assert "data.window" in failure("train", "model=cnn3", data, "augment.crop=32")
    assert "checkpoint=FILE" in failure("profile", "model=counting")
    assert "no maps to compare" in failure("compare", f"runs={runs}")


def test_objects_on_unlabelled_ground_are_not_counted(runs):
    predictor = LevelPredictor(scd.load_checkpoint(runs / "counting/best.pt"), Runtime.choose("cpu"))
    before, after, _, ids = (torch.from_numpy(array)[None] for array in flooded(33, 2))
    assert predictor(before, after, 0 * ids, ids).levels == [1]
    assert predictor(before, after, 0 * ids, torch.full_like(ids, 255)).levels == [0]


@pytest.mark.parametrize("name", ["cnn3", "counting"])
def test_a_screen_sees_the_chances_that_chose_its_cut_off(runs, name):
    predictor = LevelPredictor(scd.load_checkpoint(runs / name / "best.pt"), Runtime.choose("cpu"))
    before, after, _, ids = (torch.from_numpy(array)[None] for array in flooded(33, 2))
    assert predictor.chances(before, after, 0 * ids) == predictor(before, after, 0 * ids, ids).chances


def test_a_counting_screen_may_lose_more_of_the_change_than_a_classifier(runs, tmp_path, monkeypatch):
    chances, changed = np.linspace(0.1, 0.9, 5), np.array([1, 0, 3, 0, 96])
    results = LevelResults(list("abcde"), [1] * 5, np.ones(5, int), chances, changed)
    monkeypatch.setattr(LevelResults, "predict", lambda *arguments, **keys: results)
    data = f"data.root={runs / 'data'}", "data.levels=2", QUIET
    counting = scd.train(*data, "model=counting", init=runs / "network/best.pt", out=tmp_path / "counting")
    classifier = scd.train(*data, "model=cnn3", "trainer.epochs=1", out=tmp_path / "cnn3")
    assert (counting["screen"]["kept"], classifier["screen"]["kept"]) == (0.96, 0.99)
