import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import scd
from scd.data.survey.fingerprint import fingerprint
from scd.raster.run_length import find_runs, label_regions
from tests.helpers import TINY, failure, pair, read_json, save, write_pair, write_splits


@given(st.integers(0, 1000), st.integers(1, 20), st.integers(1, 20))
def test_regions_match_scipys(seed, height, width):
    values = np.random.default_rng(seed).integers(0, 3, (height, width))
    starts, lengths = find_runs(values)
    wanted = values.ravel()[starts] > 0
    expected = [size for value in (1, 2) for size in np.bincount(ndimage.label(values == value)[0].ravel())[1:]]
    assert sorted(np.bincount(label_regions(values, starts[wanted]), lengths[wanted])) == sorted(expected)


@given(
    st.integers(0, 1000),
    st.sampled_from(["uint8", "uint16", "float32"]),
    st.integers(1, 5),
    st.sampled_from([0.002, 1]),
)
def test_a_fingerprint_ignores_orientation_and_nothing_else(seed, dtype, bands, density):
    random = np.random.default_rng(seed)
    shape = (2, 50, random.choice([41, 50]), bands)
    images = (random.integers(1, 99, shape) * (random.random(shape) < density)).astype(dtype)
    images[0, 1, 2] = 5
    original = fingerprint(*images, "a")
    for turns in range(4):
        for side in (images, images[:, ::-1]):
            assert fingerprint(*np.rot90(side, turns, (1, 2)), "b") == original
    images[1, 20, 30, -1] += 1
    assert fingerprint(*images, "a") != original


def test_copies_of_training_pairs_are_found(tmp_path):
    root = write_splits(tmp_path)
    black, blank = np.zeros((32, 32, 3), np.uint8), np.zeros((32, 32), np.uint8)
    speck = black.copy()
    speck[3, 9] = 1
    write_pair(root / "val", "turned.tif", [np.rot90(array) for array in pair(1)])
    write_pair(root / "val", "one image only.png", [pair(3)[0], *pair(77)[1:]])
    write_pair(root / "test", "mirrored.png", [array.swapaxes(0, 1) for array in pair(2)])
    for split, dark in (("train", speck), ("test", speck[::-1])):
        write_pair(root / split, "black.png", [black, black, blank, blank])
        write_pair(root / split, "dark.png", [dark, black, blank, blank])
    audit = scd.inspect(f"data.root={root}")
    assert audit["copies_of_train"] == {"val": ["turned"], "test": ["dark", "mirrored"]}
    assert audit["left_out_of_train"] == ["00001", "00002", "dark"]


def test_the_figures_of_a_known_pair(tmp_path):
    label1, label2 = np.zeros((2, 10, 20), np.uint8)
    label1[:2, :4], label2[:2, :2], label2[:2, 2:4] = 1, 2, 5
    label1[5, 5] = 3
    label1[9], label2[9] = 255, 255
    write_pair(tmp_path, "1.png", [*np.zeros((2, 10, 20, 3), np.uint8), label1, label2], save_label=save)
    found = scd.inspect(f"data.root={tmp_path}")["all"]
    assert (found["sizes"], found["unlabelled_share"], found["changed_share"]) == ({"20 x 10": 1}, 0.1, 9 / 180)
    assert found["from_to"][0] == [0, 4, 0, 0, 4, 0] and found["class_shares"]["water"] == 8 / 17
    assert [size["objects"] for size in found["object_sizes"]] == [1, 0, 2]
    assert found["disagreeing_pairs"] == {"1": 1}


def test_a_faulty_dataset_still_gets_its_audit(tmp_path):
    root = write_splits(tmp_path / "data")
    (root / "val/im1/00008.png").unlink()
    assert "00008.png" in failure("inspect", f"data.root={root}", f"out={tmp_path / 'out'}")
    audit = read_json(tmp_path / "out/audit.json")
    assert (audit["all"]["pairs"], len(audit["faults"])) == (11, 1)


def test_names_stay_text_and_the_page_needs_nothing_else(tmp_path, capsys):
    root = write_splits(tmp_path / "data", save_label=lambda path, ids: save(path, ids.clip(max=2)))
    write_pair(
        root / "val", '<img src=x onerror="a">.png', [*pair(1)[:2], *np.ones((2, 32, 32), np.uint8)], save_label=save
    )
    names = ["<script>a</script>", r"[/bold] $\frac$ :smile:"]
    (root / "classes.yaml").write_text(f"unchanged: [0,0,0]\n'{names[0]}': [0,0,9]\n'{names[1]}': [9,0,0]")
    scd.inspect(f"data.root={root}", f"out={tmp_path / 'out'}")
    page = (tmp_path / "out/audit.html").read_text()
    assert "<script" not in page and "<img src=x" not in page and "&lt;script&gt;a" in page
    assert {source[:11] for source in re.findall(r'(?:src|href)="([^"]*)', page)} == {"data:image/"}
    assert names[1] in capsys.readouterr().out
    assert scd.train(f"data.root={root}", *TINY)["classes"][1:] == names
    assert names[1] in capsys.readouterr().out
