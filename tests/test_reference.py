"""Agreement with values computed by the published implementations, and with real files."""

import runpy

import numpy as np
import pytest
import torch
from PIL import Image

from scd import load_checkpoint, losses
from scd.data.normalisation import SECOND_NORMALISATION
from tests.helpers import SECOND_FOLDERS, TINY, cli, open_dataset, prepared, read_json, save, truth_of, write_pair


@pytest.fixture(scope="module")
def seeded(shared):
    return runpy.run_path(str(shared / "reference/seeded.py"))


@pytest.mark.parametrize("layout", ["bisrnet", "bisrnet_2022", "sscdl"])
def test_published_weights_give_published_outputs(shared, seeded, layout, tmp_path):
    reference = read_json(shared / "reference/network.json")[layout]
    state = {key: torch.tensor(seeded["weight"](key, tuple(shape))) for key, shape in reference["state_dict"].items()}
    torch.save(state, tmp_path / "published.pth")
    checkpoint = load_checkpoint(tmp_path / "published.pth")
    assert checkpoint.description.normalisation == SECOND_NORMALISATION
    assert sum(parameter.numel() for parameter in checkpoint.model.parameters()) == reference["parameters"]
    images = [torch.tensor(seeded["normal"](name, (1, 3, 96, 128))) for name in ("im1", "im2")]
    for prepare in (lambda model: model, lambda model: prepared(model, "fp32")):
        with torch.no_grad():
            logits = prepare(checkpoint.model)(*images)
        for name, values in logits._asdict().items():
            np.testing.assert_allclose(values[0, :, 5::16, 7::16], reference[name], atol=1e-3, rtol=0)


def test_losses(shared, seeded):
    def normal(name, *shape):
        return torch.tensor(seeded["normal"](name, shape))

    logits1, logits2 = (2 * normal(name, 2, 7, 16, 16) for name in ("semantic1", "semantic2"))
    logit, changed = 2 * normal("change", 2, 1, 16, 16), normal("changed", 2, 16, 16) > 0.5
    label1, label2 = ((normal(name, 2, 6, 16, 16).argmax(1) + 1) * changed for name in ("label1", "label2"))
    ours = {
        "semantic": (losses.semantic_loss(logits1, label1) + losses.semantic_loss(logits2, label2)) / 2,
        "change_balanced": losses.change_loss(logit, changed.byte()),
        "change_plain": losses.change_loss(logit, changed.byte(), balanced=False),
        "consistency": losses.consistency_loss(logits1, logits2, changed.byte()),
    }
    expected = read_json(shared / "reference/losses.json")
    assert {name: value.item() for name, value in ours.items()} == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("model", ["mambafcs", "scannet"])
def test_scores(shared, model, tmp_path):
    data = shared / "data"
    cli(
        "evaluate",
        f"predictions={data / 'second-predictions' / model}",
        f"data.root={data / 'second'}",
        f"out={tmp_path}",
    )
    ours, expected = read_json(tmp_path / "metrics.json"), read_json(shared / "reference/scores.json")[model]
    assert ours["confusion"] == expected.pop("confusion_rows_true")
    for found, wanted in ((ours["from_to"], expected.pop("from_to")), (ours, expected)):
        assert {name: found[name] for name in wanted} == pytest.approx(wanted, abs=1e-9)


def test_wetland_audit(shared, tmp_path):
    cli("inspect", f"data.root={shared / 'data/wetland'}", f"out={tmp_path}")
    audit = read_json(tmp_path / "audit.json")
    assert {split: one["pairs"] for split, one in audit["splits"].items()} == {"train": 168, "val": 48}
    assert audit["copies_of_train"] == {"val": [], "test": []}
    from_to = np.array(audit["all"]["from_to"])
    assert audit["classes"][1] == "water" and from_to[0].sum() / from_to.sum() > 0.98


@pytest.mark.parametrize(("order", "codes"), [("A", [0, 1, 2, 3, 4, 5, 6]), ("B", [0, 4, 2, 1, 3, 5, 6])])
def test_real_class_shares_tell_the_order(shared, order, codes, tmp_path):
    download = open_dataset(shared / "data/second")
    for pair in download.pairs:
        labels = [np.uint8(codes)[ids] for ids in truth_of(download, pair)]
        write_pair(tmp_path, f"{pair.name}.png", [*download.reader(pair)[:2], *labels], save_label=save)
    converted = open_dataset(tmp_path)
    assert converted.order == order
    for ours, theirs in zip(converted.pairs, download.pairs, strict=True):
        np.testing.assert_array_equal(truth_of(converted, ours), truth_of(download, theirs))


def test_the_papers_lists(shared, tmp_path):
    lists = shared / "data/second-lists"
    for folder in SECOND_FOLDERS:
        (tmp_path / folder).mkdir()
        for name in (lists / "train_set.txt").read_text().split():
            (tmp_path / folder / name).touch()
    dataset = open_dataset(tmp_path, *(f"data.{split}_list={lists}/{split}_list.txt" for split in ("train", "val")))
    assert not dataset.faults
    assert {split: len(pairs) for split, pairs in dataset.declared.items()} == {"train": 2375, "val": 593}


def test_hi_ucd_mask(shared, tmp_path):
    mask = np.array(Image.open(shared / "data/hiucd/mask.png"))
    for folder in ("image/2018", "image/2019", "mask/2018_2019"):
        save(tmp_path / "train" / folder / "1.png", mask)
    dataset = open_dataset(tmp_path, "data=hi_ucd", "data.find_fill=false")  # As an image, the mask is mostly black.
    sample = dataset.reader(dataset.pairs[0])
    np.testing.assert_array_equal(sample.change, np.uint8([255, 0, 1])[mask[..., 2]])
    for date, label in enumerate((sample.label1, sample.label2)):
        labelled = mask[..., date] > 0
        np.testing.assert_array_equal(label[labelled], mask[..., date][labelled])


def test_sentinel_scenes_train(shared, tmp_path):
    import rasterio

    scenes = [shared / f"data/scenes/rennes_t{date}.tif" for date in (1, 2)]
    for date, scene in enumerate(scenes, 1):
        with rasterio.open(scene) as file:
            red, infrared, profile = file.read(1), file.read(4), file.profile | {"count": 1, "dtype": "uint8"}
        with rasterio.open(tmp_path / f"cover{date}.tif", "w", **profile) as file:
            file.write(np.uint8(1 + (infrared > 2.0 * red)), 1)
    (tmp_path / "classes.yaml").write_text("unchanged: [255, 255, 255]\nbare: [9, 9, 9]\ngreen: [0, 99, 0]\n")
    files = [f"data.im{n}={scenes[n - 1]}" for n in (1, 2)] + [f"data.label{n}={tmp_path}/cover{n}.tif" for n in (1, 2)]
    cli("train", "data=land_cover", *files, *TINY, f"out={tmp_path / 'run'}")
    assert load_checkpoint(tmp_path / "run/best.pt").description.formats == ("4 bands of uint16",) * 2
