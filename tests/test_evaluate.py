import shutil

import numpy as np
import pytest
from PIL import Image

import scd
from scd.legend import SECOND
from tests.helpers import (
    TINY,
    cli,
    failure,
    pair,
    read_json,
    save,
    save_colours,
    write_pair,
    write_second,
    write_splits,
)


def evaluate(run, root, *overrides):
    return scd.evaluate(f"checkpoint={run / 'best.pt'}", f"data.root={root}", *overrides)


def test_a_checkpoint_alone_rescores_exactly(trained, tmp_path):
    data, run = trained
    shutil.copy(run / "best.pt", tmp_path)
    moved = shutil.copytree(data, tmp_path / "moved")
    expected = read_json(run / "metrics.json")
    for split in ("split=null", "split=val"):
        metrics = evaluate(tmp_path, moved, split)
        assert all(metrics[key] == expected[key] for key in ("split", "pairs", "SeK", "from_to", "confusion"))


def test_saved_maps_rescore_exactly(trained, tmp_path):
    data, run = trained
    metrics = evaluate(run, data, "split=all", "save_maps=true", "flips=true", f"out={tmp_path}")
    assert scd.evaluate(f"predictions={tmp_path}", f"data.root={data}")["confusion"] == metrics["confusion"]
    for path in (tmp_path / "label1").iterdir():
        assert np.array_equal(Image.open(tmp_path / "change" / path.name), np.array(Image.open(path)) > 0)


@pytest.mark.parametrize(("split", "pairs"), [("train", 16), ("all", 20)])
def test_training_pairs_are_scored_on_request_and_counted(trained, split, pairs, capsys):
    metrics = evaluate(trained[1], trained[0], f"split={split}")
    assert (metrics["pairs"], metrics["trained_on"]) == (pairs, 16)
    assert f"trained on 16 of these {pairs}" in capsys.readouterr().out


def test_training_pairs_never_pass_as_held_out(trained, tmp_path, capsys):
    _, run = trained
    seen = int((run / "splits/train.txt").read_text().split()[0])
    write_pair(tmp_path / "test", "renamed.tif", [np.rot90(array) for array in pair(seen)])
    assert "trained on all 1 pairs" in failure("evaluate", f"checkpoint={run / 'best.pt'}", f"data.root={tmp_path}")
    write_pair(tmp_path / "test", f"{seen:05d}.png", pair(99))
    metrics = evaluate(run, tmp_path)
    assert (metrics["pairs"], metrics["trained_on"], metrics["left_out"]) == (1, 0, ["renamed"])
    assert "trained on: renamed" in capsys.readouterr().out


def test_training_pixels_are_known_under_other_windows(tmp_path):
    root = write_second(tmp_path / "data", range(3), size=128)
    scd.train(f"data.root={root}", "data.window=64", *TINY, f"out={tmp_path / 'run'}")
    trained = (tmp_path / "run/splits/train.txt").read_text().split()
    assert evaluate(tmp_path / "run", root, "data.window=32", "split=all")["trained_on"] == 4 * len(trained)
    assert evaluate(tmp_path / "run", root, "data.window=32")["pairs"] == 4 * (12 - len(trained))
    assert evaluate(tmp_path / "run", root, "data.window=128", "split=all")["trained_on"] == 3


def test_drawn_splits_outlive_a_deleted_pair(trained, tmp_path):
    data, run = trained
    name = (run / "splits/train.txt").read_text().split()[0]
    root = shutil.copytree(data, tmp_path / "data", ignore=shutil.ignore_patterns(f"{name}.png"))
    assert evaluate(run, root, "split=val")["confusion"] == read_json(run / "metrics.json")["confusion"]


def test_another_dataset_with_the_same_names_is_scored_whole(trained, tmp_path):
    for number in range(20):
        write_pair(tmp_path, f"{number:05d}.png", pair(100 + number))
    assert evaluate(trained[1], tmp_path)["pairs"] == 20


def test_names_that_recur_between_splits_keep_their_maps_apart(trained, tmp_path):
    for seed, split in enumerate(("val", "test"), 50):
        write_pair(tmp_path / split, "1.png", pair(seed))
    metrics = evaluate(trained[1], tmp_path, "split=all", "save_maps=true", f"out={tmp_path / 'out'}")
    again = scd.evaluate(f"predictions={tmp_path / 'out'}", f"data.root={tmp_path}", "split=all")
    assert metrics["confusion"] == again["confusion"]


def test_other_classes_or_bands_are_refused(trained, tmp_path):
    arguments = "evaluate", f"checkpoint={trained[1] / 'best.pt'}", f"data.root={write_second(tmp_path, [50])}"
    assert "takes 3 bands of uint8" in failure(*arguments, "data.bands=[1,2]")
    (tmp_path / "classes.yaml").write_text("unchanged: [255,255,255]\nsea: [0,0,255]\nland: [0,255,0]")
    assert "are not the dataset's (sea, land)" in failure(*arguments)


def test_training_leaves_out_its_side_of_a_leak(tmp_path, capsys):
    root = write_splits(tmp_path / "data")
    write_pair(root / "train", "copy.png", [array[::-1] for array in pair(9)])
    metrics = scd.train(f"data.root={root}", *TINY, f"out={tmp_path / 'run'}")
    assert (metrics["pairs"], metrics["left_out_of_train"]) == (4, ["copy"])
    assert "a copy of: copy" in capsys.readouterr().out
    assert evaluate(tmp_path / "run", root)["confusion"] == metrics["confusion"]


@pytest.mark.parametrize("folders", [("im1", "im2"), ("label1", "label2")])
@pytest.mark.parametrize(
    "save_map",
    [save, save_colours, lambda path, ids: save(path, SECOND.palette[ids] * (ids > 0)[..., None])],
    ids=["index", "colour", "unchanged in black"],
)
def test_anyones_predictions(trained, tmp_path, folders, save_map):
    for seed in range(20):
        for folder, ids in zip(folders, pair(seed)[2:], strict=True):
            save_map(tmp_path / folder / f"{seed:05d}.png", ids)
    cli("evaluate", f"predictions={tmp_path}", f"data.root={trained[0]}", f"out={tmp_path / 'out'}")
    assert read_json(tmp_path / "out/metrics.json")["SeK"] == 1


def test_faulty_predictions_are_named(tmp_path):
    root = write_second(tmp_path / "data", range(3))
    maps = shutil.copytree(root, tmp_path / "maps", ignore=shutil.ignore_patterns("im?"))
    arguments = "evaluate", f"predictions={maps}", f"data.root={root}"
    save(maps / "label1/00000.png", np.full((32, 32, 3), 77, np.uint8))
    save_colours(maps / "label2/00001.png", np.zeros((16, 32), int))
    message = failure(*arguments)
    assert "00000.png: unknown colour (77, 77, 77)" in message and "00001.png: its size is 32 x 16" in message
    (maps / "label2/00002.png").unlink()
    assert "missing for 00002" in failure(*arguments)
