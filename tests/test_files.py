"""Files as people have them give the clean result, and faulty ones are named."""

import os

import numpy as np
import pytest
from PIL import Image

from scd.errors import UserError
from scd.legend import SECOND, read_legend
from tests.helpers import (
    TINY,
    failure,
    open_dataset,
    pair,
    save,
    save_raster,
    truth_of,
    write_pair,
    write_second,
    write_splits,
)

VIEWER_PALETTE = [(0, 0, 0), (128, 0, 0), (0, 128, 0), (128, 128, 0), (0, 0, 128), (128, 0, 128), (0, 128, 128)]


def opaque(pixels):
    return np.dstack([pixels, np.full(pixels.shape[:2], 255, np.uint8)])


def save_own_palette(path, ids):
    present, indices = np.unique(6 - ids, return_inverse=True)
    save(path, indices.reshape(ids.shape).astype(np.uint8), SECOND.palette[6 - present])


LABEL_FORMS = {
    "palette in another order": lambda path, ids: save(path, 6 - ids, SECOND.palette[6::-1]),
    "each file its own palette": save_own_palette,
    "indices under a viewer's palette": lambda path, ids: save(path, ids, VIEWER_PALETTE),
    "indices under a grey ramp": lambda path, ids: save(path, ids, np.arange(256).repeat(3)),
    "RGBA": lambda path, ids: save(path, opaque(SECOND.palette[ids])),
    "indices in three channels": lambda path, ids: save(path, np.dstack([ids] * 3)),
    "16-bit indices": lambda path, ids: save(path, ids.astype(np.uint16)),
    "16-bit colours": lambda path, ids: save_raster(path, SECOND.palette[ids] * np.uint16(257)),
    "float indices": lambda path, ids: save_raster(path.with_suffix(".tif"), ids.astype(np.float32)),
    "no-data declared as 0": lambda path, ids: save_raster(path.with_suffix(".TIFF"), ids, driver="GTiff", nodata=0),
    "upper case": lambda path, ids: save(path.with_suffix(".PNG"), ids),
}


@pytest.mark.parametrize("form", LABEL_FORMS)
def test_label_forms(tmp_path, form):
    write_second(tmp_path, range(12), save_label=LABEL_FORMS[form])
    blank = np.zeros((32, 32), np.uint8)
    write_pair(tmp_path, "99999.png", [*pair(0)[:2], blank, blank], save_label=LABEL_FORMS[form])
    dataset = open_dataset(tmp_path)
    expected = [pair(seed)[2:] for seed in range(12)] + [[blank, blank]]
    np.testing.assert_array_equal([truth_of(dataset, one) for one in dataset.pairs], expected)


def test_a_blank_tile_means_what_its_folder_means(tmp_path):
    white = np.full((32, 32, 3), 255, np.uint8)
    for name, form, expected in (("colours", "RGBA", 0), ("indices", "indices in three channels", 255)):
        write_second(tmp_path / name, range(1, 5), save_label=LABEL_FORMS[form])
        write_pair(tmp_path / name, "0.png", [white] * 4, save_label=save)
        dataset = open_dataset(tmp_path / name)
        assert np.unique(truth_of(dataset, dataset.pairs[0])).tolist() == [expected]


def test_labels_that_disagree_are_scored_as_stored(tmp_path):
    labels = np.uint8([[[0, 0, 2, 255, 255, 255]], [[0, 3, 0, 0, 4, 255]]])
    write_pair(tmp_path, "1.png", [*np.zeros((2, 1, 6, 3), np.uint8), *labels], save_label=save)
    dataset = open_dataset(tmp_path, "data.order=A")
    np.testing.assert_array_equal(truth_of(dataset, dataset.pairs[0]), labels)
    assert dataset.reader(dataset.pairs[0]).change.tolist() == [[0, 1, 1, 0, 1, 255]]


def test_litter_is_ignored(tmp_path):
    write_second(tmp_path, range(3))
    for name in (
        "._00000.png",
        ".DS_Store",
        "Thumbs.db",
        "00000.png.aux.xml",
        "00000.pgw",
        "0.tif.ovr",
        "__MACOSX/7.png",
    ):
        (tmp_path / "im1" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "im1" / name).write_bytes(b"litter")
    dataset = open_dataset(tmp_path)
    dataset.check(dataset.pairs)
    assert len(dataset.facts) == 3


def test_alpha_is_no_data_but_infrared_is_a_band(tmp_path):
    image1, image2, label1, label2 = pair(1)
    clear = opaque(image1)
    clear[:3, :, 3] = 0
    write_pair(tmp_path / "alpha", "1.png", [clear, image2, label1, label2])
    dataset = open_dataset(tmp_path / "alpha")
    sample = dataset.reader(dataset.pairs[0])
    assert np.array_equal(sample.image1, image1) and (sample.change == 255).sum() == 3 * 32

    infrared = np.dstack([image1, image2[..., 0]])
    write_pair(tmp_path / "infrared", "1.tif", [infrared, infrared, label1, label2], save_image=save_raster)
    dataset = open_dataset(tmp_path / "infrared")
    assert np.array_equal(dataset.reader(dataset.pairs[0]).image1, infrared)


@pytest.mark.parametrize("bands", [1, 4, 13, 150])
@pytest.mark.parametrize(
    ("dtype", "value", "declared", "setting"),
    [
        ("uint8", 0, 0, "null"),
        ("uint16", 0, None, 0),
        ("int16", -9999, -9999, "null"),
        ("float64", np.nan, None, "null"),
    ],
)
def test_no_data_is_unlabelled_and_left_out_of_the_statistics(tmp_path, bands, dtype, value, declared, setting):
    image = np.random.default_rng(0).integers(1, 200, (32, 32, bands)).astype(dtype)
    image[:5] = value
    arrays = [image, image, *pair(1)[2:]]
    write_pair(tmp_path, "1.tif", arrays, save_image=lambda path, pixels: save_raster(path, pixels, nodata=declared))
    dataset = open_dataset(tmp_path, f"data.nodata={setting}")
    dataset.check(dataset.pairs)
    maps = np.array(dataset.reader(dataset.pairs[0])[2:])
    assert (maps[:, :5] == 255).all() and (maps[:, 5:] != 255).all()
    np.testing.assert_allclose(
        dataset.facts[dataset.pairs[0]].moments[0], [image[5:].mean((0, 1)), image[5:].var((0, 1))]
    )


def test_every_fault_is_reported_at_once(tmp_path):
    train = write_splits(tmp_path / "data") / "train"
    stray = SECOND.palette[pair(3)[2]]
    stray[2, 5] = 1, 2, 3
    (train / "im2/00000.png").unlink()
    os.truncate(train / "im1/00001.png", 1500)
    os.truncate(train / "label1/00001.png", 0)
    save(train / "im2/00002.png", pair(2)[1][:20])
    save(train / "label2/00003.png", stray)
    save(train / "label1/00004.png", np.zeros((32, 32, 3), np.uint8))
    save(train / "im1/00005.png", pair(5)[0][..., 0])
    save(train / "im1/00006.tif", pair(6)[0])
    (train / "im1/00007.png").write_text('<VRTDataset rasterXSize="32" rasterYSize="32"></VRTDataset>')
    save(train.parent / "val/label1/00008.png", np.full((32, 32), 9, np.uint8))
    save_raster(train.parent / "val/im2/00009.png", pair(9)[1].astype(np.uint16))
    lines = failure("train", f"data.root={train.parent}", *TINY, f"out={tmp_path / 'run'}").splitlines()
    expected = [
        "im2/00000.png: the file is missing",
        "im1/00001.png: truncated",
        "label1/00001.png: truncated, damaged or not an image (it is empty)",
        "im2/00002.png: its size is 32 x 20",
        "label2/00003.png: unknown colour (1, 2, 3) on 1 pixels, first at row 2, column 5",
        "label1/00004.png: unknown colour (0, 0, 0)",
        "im1/00005.png: it has 1 bands, but its other date has 3",
        "im2/00009.png: it has 3 bands of uint16, but most",
        "im1/00006.tif: has the same name",
        "im1/00007.png: truncated, damaged or not an image",
        "label1/00008.png: unknown",
    ]
    assert [fault for fault in expected if not any(fault in line for line in lines)] == []
    assert len(lines) == 1 + len(expected) and not (tmp_path / "run").exists()


@pytest.mark.parametrize("extension", ["png", "tif", "jpg", "bmp"])
def test_a_file_cut_after_an_earlier_check_is_caught(tmp_path, extension):
    write_second(
        tmp_path, range(2), size=128, save_image=lambda path, pixels: save(path.with_suffix(f".{extension}"), pixels)
    )
    dataset = open_dataset(tmp_path)
    dataset.check(dataset.pairs)
    path = tmp_path / f"im1/00001.{extension}"
    os.truncate(path, path.stat().st_size * 3 // 4)
    assert f"00001.{extension}: truncated" in failure("inspect", f"data.root={tmp_path}")


def test_a_repeated_check_reads_no_pair_again(tmp_path, monkeypatch):
    first = open_dataset(write_splits(tmp_path))
    splits = first.splits()
    monkeypatch.setattr("scd.data.survey.cache.survey_pair", None)
    second = open_dataset(tmp_path)
    assert second.splits() == splits and repr(second.facts) == repr(first.facts)


def test_an_image_past_the_limit_is_refused(tmp_path):
    write_second(tmp_path, range(2))
    Image.new("1", (20_000, 5)).save(tmp_path / "im1/00001.png")
    assert "00001.png: 20000 x 5 px with 1 bands is past the limit" in failure("inspect", f"data.root={tmp_path}")


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("unchanged: [255, 255, 255]\r\nno: [0, 0, 10]\r\n논: [1, 2, 3]\r\n", "utf-8-sig"),
        ("unchanged: [255, 255, 255]\nno: [0, 0, 010]\n논: [1, 2, 3]", "utf-16"),
        ("unchanged: '#FFffFF'\nno: 0,0,10\n논: (1, 2, 3)\nunlabelled: [0, 0, 0]", "utf-8"),
        ("unchanged:\t[255,255,255]\t\nno: [0,0,10]\n논: [1,2,3]", "utf-8"),
    ],
)
def test_legends_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "classes.yaml").write_bytes(text.encode(encoding))
    legend = read_legend(tmp_path / "classes.yaml")
    assert (legend.names, legend.colours[1:]) == (("unchanged", "no", "논"), ((0, 0, 10), (1, 2, 3)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "expected one `name"),
        ("unchanged: [0,0,0]", "1 to 250 classes"),
        ("unchanged: [0,0,0]\nsea: #0000ff", "line 2 .* quotes"),
        ("unchanged: [0,0,0]\nsea: [0,0,256]", "line 2"),
        ("unchanged: [0,0,0]\nsea: [0,0,1]\nsea: [0,0,2]", "two classes have the name sea"),
        ("unchanged: [0,0,0]\nsea: [0,0,0]", "two classes have the colour"),
        ("sea: [0,0,9]\nunchanged: [0,0,0]", "Put `unchanged` first"),
        ("unchanged: [0,0,0\nsea: [", "line 2: not valid YAML"),
        ("unchanged: [9,9,9]\n" + "\n".join(f"c{k}: [0,0,{k}]" for k in range(251)), "not 251"),
    ],
)
def test_faulty_legends(tmp_path, text, message):
    (tmp_path / "classes.yaml").write_text(text)
    with pytest.raises(UserError, match=rf"classes\.yaml.*{message}"):
        read_legend(tmp_path / "classes.yaml")
