"""Each layout, built on disk, read exactly and driven through the command line."""

import numpy as np
import pytest
from rasterio.transform import from_origin

import scd
from scd import load_checkpoint
from scd.data.layouts.landsat_scd import LANDSAT_SCD
from scd.legend import SECOND
from tests.helpers import (
    TINY,
    cli,
    failure,
    open_dataset,
    pair,
    read_json,
    save,
    save_colours,
    save_raster,
    truth_of,
    write_pair,
    write_second,
    write_splits,
)

ORDER_B = np.uint8([0, 4, 2, 1, 3, 5, 6])
GRID = {"crs": "EPSG:32633", "transform": from_origin(500_000, 4_000_000, 10, 10)}
CLASSES = "unchanged: [255, 255, 255]\nforest: [0, 99, 0]\ncrop: [200, 200, 0]\ntown: [200, 0, 0]\n"


def train_and_rescore(tmp_path, source, *settings):
    """`evaluate` gets the source alone: the rest is the checkpoint's to remember."""
    cli("train", *source, *settings, *TINY, f"out={tmp_path / 'run'}")
    cli("evaluate", *source, f"checkpoint={tmp_path / 'run/best.pt'}", "save_maps=true", f"out={tmp_path / 'scored'}")
    metrics = read_json(tmp_path / "run/metrics.json")
    assert read_json(tmp_path / "scored/metrics.json")["confusion"] == metrics["confusion"]
    split = f"split={metrics['split']}"
    cli("evaluate", *source, *settings, f"predictions={tmp_path / 'scored'}", split, f"out={tmp_path / 'maps'}")
    assert read_json(tmp_path / "maps/metrics.json")["confusion"] == metrics["confusion"]
    return metrics


def blocks(seed, values, size=32):
    coarse = np.random.default_rng(seed).choice(values, (size // 8, size // 8))
    return coarse.repeat(8, 0).repeat(8, 1).astype(np.uint8)


def save_order_b(path, ids):
    save(path, ORDER_B[ids])


@pytest.mark.parametrize(
    ("splits", "folders", "save_label", "extra"),
    [
        (["", ""], "im1 im2 label1 label2", save_colours, None),
        (["Train", "Val"], "im1 im2 label1 label2", save, "label1_rgb"),
        (["train", "test"], "T1 T2 GT_T1 GT_T2", save_order_b, "GT_CD"),
        (["train", "val"], "im1 im2 label1 label2", save, "label"),
        (["", ""], "im1 im2 label1_wo_cm label2_wo_cm", save, None),
        (["train", "train"], "im1 im2 label1 label2", lambda path, ids: save(path, ids, SECOND.palette), None),
        (["train", "val"], "t1 t2 label1 label2", save, "change"),
    ],
    ids=["download", "Bi-SRNet", "ChangeMamba", "Open-CD", "torchange", "SenseEarth", "Change3D"],
)
def test_every_form_of_second(tmp_path, splits, folders, save_label, extra):
    root = tmp_path / "data"
    for split, seeds in zip(splits, (range(8), range(8, 12)), strict=True):
        write_second(root / split, seeds, folders=folders.split(), save_label=save_label)
        if extra:
            save(root / split / extra / f"{seeds[0]:05d}.png", np.zeros((32, 32), np.uint8))
    if splits == ["train", "train"]:
        write_pair(root / "val", "unlabelled.png", pair(0)[:2], folders=["im1", "im2"])
    dataset = open_dataset(root)
    assert len(dataset.pairs) == 12
    for one in dataset.pairs:
        np.testing.assert_array_equal(truth_of(dataset, one), pair(int(one.name))[2:])
    assert train_and_rescore(tmp_path, [f"data.root={root}"])["classes"] == list(SECOND.names)


@pytest.mark.parametrize(("codes", "order"), [(np.arange(7, dtype=np.uint8), "A"), (ORDER_B, "B")])
def test_class_shares_tell_the_order_and_it_can_be_overridden(tmp_path, codes, order, capsys):
    like_second = [0] * 100 + [1] + [2] * 36 + [3] * 25 + [4] * 8 + [5] * 30
    for seed in range(12):
        ids = blocks(seed, like_second, 64)
        write_pair(tmp_path, f"{seed}.png", [*pair(seed, 64)[:2], codes[ids], codes[ids]], save_label=save)
    cli("inspect", f"data.root={tmp_path}", f"out={tmp_path / 'audit'}")
    assert read_json(tmp_path / "audit/audit.json")["all"]["class_shares"]["water"] < 0.05
    other = "B" if order == "A" else "A"
    output = capsys.readouterr().out
    assert f"order {order}" in output and f"data.order={other}" in output
    assert open_dataset(tmp_path, f"data.order={other}").order == other


def test_a_checkpoint_knows_the_order_of_its_own_pairs(tmp_path):
    like_second = [0] * 100 + [1] + [2] * 36 + [3] * 25 + [4] * 8 + [5] * 30
    for seed in range(12):
        split, ids = ("train", blocks(seed, like_second)) if seed else ("val", blocks(seed, [0, 2, 4]))
        write_pair(tmp_path / split, f"{seed}.png", [*pair(seed)[:2], ids, ids], save_label=save_order_b)
    trained = scd.train(f"data.root={tmp_path}", *TINY, f"out={tmp_path / 'run'}")
    again = scd.evaluate(f"data.root={tmp_path / 'val'}", f"checkpoint={tmp_path / 'run/best.pt'}")
    assert trained["per_class"]["tree"]["pixels"] and again["confusion"] == trained["confusion"]


def test_pairs_at_the_root_and_behind_links_are_found(tmp_path):
    write_second(tmp_path / "data", range(3))
    write_second(tmp_path / "data/test", [7])
    for folder in write_second(tmp_path / "elsewhere", [3, 4]).iterdir():
        (tmp_path / "data" / folder.name / "city").symlink_to(folder)
    assert {split: len(pairs) for split, pairs in open_dataset(tmp_path / "data").declared.items()} == {
        "train": 5,
        "test": 1,
    }


def test_a_mask_under_a_viewers_palette(tmp_path):
    change = blocks(0, [0, 1])
    write_pair(
        tmp_path,
        "1.png",
        [*pair(0)[:2], change],
        ["A", "B", "label"],
        lambda path, ids: save(path, ids, [(0, 0, 0), (128, 0, 0)]),
    )
    dataset = open_dataset(tmp_path, "data=levir_cd")
    np.testing.assert_array_equal(dataset.reader(dataset.pairs[0]).change, change)


def test_landsat_download(tmp_path):
    root = tmp_path / "data"
    names = [f"From1990To{year}_{place:02d}" for place in range(1, 6) for year in (1993, 1999)]
    for seed, name in enumerate(names):
        write_pair(root, f"{name}.png", [*pair(seed)[:2], blocks(seed, range(10))], ["A", "B", "label"], save)
    for folder, suffix in (("A", "ZheDang1"), ("B", "Zhedang1"), ("label", "zhedang1"), ("A", "rotate90")):
        save(root / folder / f"{names[0]}{suffix}.png", pair(0)[0])
    dataset = open_dataset(root, "data=landsat_scd")
    assert sorted(one.name for one in dataset.pairs) == sorted(names)
    expected = np.array([[0, 1, 1, 2, 2, 2, 3, 3, 4, 4], [0, 2, 3, 1, 3, 4, 1, 2, 1, 2]])[:, blocks(0, range(10))]
    np.testing.assert_array_equal(truth_of(dataset, dataset.pairs[0]), expected)
    assert "data=landsat_scd" in failure("inspect", f"data.root={root}")
    assert train_and_rescore(tmp_path, [f"data.root={root}"], "data=landsat_scd")["split"] == "test"
    places = [{name[-2:] for name in path.read_text().split()} for path in (tmp_path / "run/splits").iterdir()]
    assert sorted(map(len, places)) == [1, 1, 3]


def test_landsat_preprocessed(tmp_path, capsys):
    root = tmp_path / "data"
    names = [f"From1990To{year}_{place:02d}" for year in (1993, 1999, 2001) for place in range(1, 5)]
    for seed, name in enumerate(names):
        image1, image2 = (image.clip(max=254) for image in pair(seed)[:2])
        image1[:4], image2[:2] = 255, 255
        ids = blocks(seed, range(5))
        ids[:1] = 255
        write_pair(
            root, f"{name}.png", [image1, image2, *[LANDSAT_SCD.palette[ids]] * 2], ["A", "B", "labelA", "labelB"], save
        )
    for index, split in enumerate(("train", "val", "test")):
        (root / f"{split}_list.txt").write_text("\n".join(names[4 * index : 4 * index + 4]))
    assert "data=landsat_scd" in failure("inspect", f"data.root={root}")
    dataset = open_dataset(root, "data=landsat_scd")
    assert np.flatnonzero((dataset.reader(dataset.pairs[0]).change == 255).any(1)).tolist() == [0, 1]
    assert all(len({one.name[-2:] for one in pairs}) < 4 for pairs in dataset.splits().values())
    assert train_and_rescore(tmp_path, [f"data.root={root}"], "data=landsat_scd", "data.ratios=null")["pairs"] == 4
    assert "test shares 4 of its 4 places with train" in capsys.readouterr().out


def test_hi_ucd(tmp_path):
    root, folders = tmp_path / "data", ["image/2018", "image/2019", "mask/2018_2019"]
    for seed in range(8):
        mask = np.dstack([blocks(seed, range(10)), blocks(seed + 50, range(10)), blocks(seed + 99, range(3))])
        mask[0, :4] = [(3, 3, 1), (3, 5, 2), (0, 0, 0), (0, 0, 1)]
        write_pair(root / ("train" if seed < 6 else "val"), f"{seed}.png", [*pair(seed)[:2], mask], folders, save)
    write_pair(root / "test", "9.png", pair(9)[:2], folders[:2])
    dataset = open_dataset(root, "data=hi_ucd")
    sample = dataset.reader(dataset.pairs[0])
    assert np.array(sample[2:5])[:, 0, :4].T.tolist() == [[3, 3, 0], [3, 5, 1], [255, 255, 255], [0, 0, 0]]
    assert truth_of(dataset, dataset.pairs[0])[1][0, :4].tolist() == [0, 5, 255, 0]
    assert len(train_and_rescore(tmp_path, [f"data.root={root}"], "data=hi_ucd")["classes"]) == 10


def test_hrscd(tmp_path):
    root = tmp_path / "data"
    for seed in range(2):
        cover1, cover2 = blocks(seed, range(1, 6), 96), blocks(seed + 9, range(1, 6), 96)
        change = blocks(seed, [0, 0, 1], 96)
        cover1[:32, :32] = cover2[:32, :32] = change[:32, :32] = 0
        files = zip(
            ["images/2006", "images/2012", "labels/2006", "labels/2012", "labels/change"],
            [2005, 2012, 2012, 2012, 2012],
            [*pair(seed, 96)[:2], cover1, cover2, change],
            strict=True,
        )
        for folder, year, pixels in files:
            save_raster(root / folder / "D14" / f"14-{year}-041{seed}-6890.tif", pixels)
    dataset = open_dataset(root, "data=hrscd", "data.window=32")
    assert (len(dataset.pairs), sum(map(len, dataset.splits().values()))) == (18, 16)
    sample = dataset.reader(dataset.pairs[-1])
    np.testing.assert_array_equal(sample[2:5], [ids[64:, 64:] for ids in (cover1, cover2, change)])
    assert train_and_rescore(tmp_path, [f"data.root={root}"], "data=hrscd", "data.window=32")["classes"][3] == "forest"


@pytest.mark.parametrize(
    "mask", [lambda on: np.uint8(on), lambda on: np.uint8(255 * on), lambda on: on], ids=["1", "255", "bit"]
)
def test_levir_cd(tmp_path, mask):
    root = tmp_path / "data"
    for seed in range(8):
        image1, image2, ids, _ = pair(seed)
        write_pair(
            root / ("train" if seed < 6 else "val"),
            f"{seed}.png",
            [image1, image2, mask(ids > 0)],
            ["A", "B", "label"],
            save,
        )
    dataset = open_dataset(root, "data=levir_cd")
    np.testing.assert_array_equal(dataset.reader(dataset.pairs[-1]).change, ids > 0)
    metrics = train_and_rescore(tmp_path, [f"data.root={root}"], "data=levir_cd")
    assert metrics["SeK"] is None and metrics["change"]["F1"] is not None
    assert not load_checkpoint(tmp_path / "run/best.pt").model.semantic_heads


def write_scenes(folder, size=160):
    covers = [blocks(seed, [10, 10, 10, 20, 30, 0], size) for seed in (1, 2)]
    for date, (image, cover) in enumerate(zip(pair(0, size)[:2], covers, strict=True), 1):
        bands = np.dstack([image, image[..., :2]]).astype(np.float32) / 255
        bands[:8, :8, 1] = -9999
        save_raster(folder / f"im{date}.tif", bands[:-5], nodata=-9999, **GRID)
        save_raster(folder / f"label{date}.tif", cover[:-5], nodata=0, **GRID)
    (folder / "classes.yaml").write_text(CLASSES)
    return [cover[:-5] // 10 for cover in covers]


@pytest.mark.parametrize("by_root", [True, False])
def test_own_scenes(tmp_path, by_root):
    root = tmp_path / "data"
    cover1, cover2 = write_scenes(root)
    settings = "data=land_cover", "data.codes=[10,20,30]", "data.bands=[3,2,5]"
    dataset = open_dataset(root, *settings)
    covered, change = np.zeros(cover1.shape, int), np.zeros(cover1.shape, int)
    for one in (one for pairs in dataset.splits().values() for one in pairs):
        row, column, height, width = one.window
        area = np.s_[row : row + height, column : column + width]
        covered[area] += 1
        change[area] = dataset.reader(one).change
    expected = np.where((cover1 == 0) | (cover2 == 0), 255, cover1 != cover2)
    expected[:8, :8] = 255
    assert (covered == 1).all() and np.array_equal(change, expected)
    sample = dataset.reader(dataset.pairs[1])
    assert set(np.unique(sample.label1[sample.change == 0])) <= {1, 2, 3}

    files = [f"data.{name}={root / name}.tif" for name in ("im1", "im2", "label1", "label2")]
    train_and_rescore(tmp_path, [f"data.root={root}"] if by_root else files, *settings)
    normalisation = load_checkpoint(tmp_path / "run/best.pt").description.normalisation
    assert np.shape(normalisation.mean) == (2, 3) and 0 < np.min(normalisation.mean) < np.max(normalisation.mean) < 1


def test_labels_on_another_grid_are_brought_to_the_images(tmp_path):
    cover = write_scenes(tmp_path)[1]
    coarse = {"crs": GRID["crs"], "transform": from_origin(500_080, 4_000_000, 40, 40)}
    save_raster(tmp_path / "label2.tif", cover[::4, 8::4] * 10, **coarse)
    dataset = open_dataset(tmp_path, "data=land_cover", "data.codes=[10,20,30]", "data.window=256")
    np.testing.assert_array_equal(dataset.reader(dataset.pairs[0]).label2, np.where(cover, cover, 255)[:, 8:])
    save_raster(tmp_path / "label2.tif", cover * 10, crs=GRID["crs"], transform=from_origin(600_000, 4_000_000, 10, 10))
    assert "label2.tif do not overlap" in failure("inspect", "data=land_cover", f"data.root={tmp_path}")


def test_land_cover_is_not_mistaken_for_change_labels(tmp_path):
    root = write_splits(tmp_path, save_label=lambda path, ids: save(path, ids.clip(min=1)))
    assert "data=land_cover" in failure("train", f"data.root={root}", *TINY)
