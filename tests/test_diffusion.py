"""Pretraining a U-Net, and the three models on its features."""

import os
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest
import torch

import scd
from scd.cli.jobs import check_config, compose_config
from scd.data.unlabelled import Unlabelled
from scd.models import DDPMSCD, DDPMSegmentation, UNetSpec, build_model
from scd.models.diffusion import _shared_out, _vote
from scd.training.trainer import Trainer
from tests.helpers import TINY, cli, failure, history, pair, read_json, save, save_raster, write_second, write_splits

diffusers = pytest.importorskip("diffusers")
from benchmarks.diffusion import PlainForm  # noqa: E402

QUICK = "trainer.epochs=2", "trainer.batch_size=4", "augment.crop=32", "tracker.mode=disabled"
SMALL = "unet.widths=[8,16,16]", *QUICK


@pytest.fixture(scope="module")
def pretrained(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pretrained")
    cli("pretrain", f"data.root={write_splits(folder / 'data')}", *SMALL, f"out={folder / 'unet'}")
    return folder / "data", folder / "unet"


def weights(folder):
    return diffusers.DDPMPipeline.from_pretrained(folder).unet.state_dict()


def images_under(root, *settings):
    config = check_config("pretrain", compose_config("pretrain", [f"data.root={root}", *settings]))
    return {os.path.relpath(image.files[image.only_date], root) for image in Unlabelled.open(config.data).facts}


def test_the_folder_is_diffusers_own_and_has_samples(pretrained):
    assert weights(pretrained[1])["conv_in.weight"].shape == (8, 3, 3, 3)
    assert [path.name for path in sorted((pretrained[1] / "samples").iterdir())] == ["epoch_0001.png", "epoch_0002.png"]
    assert history(pretrained[1])[1]["train/noise"] < history(pretrained[1])[0]["train/noise"]
    assert "Nothing is overwritten" in failure("pretrain", f"data.root={pretrained[0]}", f"out={pretrained[1]}")
    assert "scd pretrain" in failure("train", f"resume={pretrained[1]}")


def test_pretraining_never_sees_val_or_test(trained, tmp_path):
    data, run = trained
    training = (run / "splits/train.txt").read_text().split()
    assert images_under(data, "data.split_seed=5") == {f"im{date}/{name}.png" for name in training for date in (1, 2)}
    for seed, name in enumerate(
        ["a.png", "train/im1/b.png", "train/im2/b.png", "Val/c.png", "x/SECOND_test_set/d.png"]
    ):
        save(tmp_path / name, pair(seed)[0])
    assert images_under(tmp_path) == {"a.png", "train/im1/b.png", "train/im2/b.png"}
    save(tmp_path / "train/label/b.png", pair(0)[2])
    with pytest.raises(scd.UserError, match="data=binary"):
        images_under(tmp_path)


def test_training_says_if_the_unet_saw_held_out_images(pretrained, tmp_path, capsys):
    write_second(tmp_path / "train", range(20, 24)), write_second(tmp_path / "val", [0, 30])
    cli("train", f"data.root={tmp_path}", "model=ddpm_cd", f"model.unet={pretrained[1]}", *QUICK)
    assert "pretrained on 2 images of val" in capsys.readouterr().out


def test_a_resumed_pretraining_ends_like_one_left_alone(pretrained, tmp_path, monkeypatch, capsys):
    original = Trainer.apply_gradients

    def apply_gradients(self):
        original(self)
        if self.steps == 6:
            os.kill(os.getpid(), signal.SIGTERM)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Trainer, "apply_gradients", apply_gradients)
        cli("pretrain", f"data.root={pretrained[0]}", *SMALL, f"out={tmp_path}")
    assert "scd pretrain resume=" in capsys.readouterr().out and not (tmp_path / "unet").exists()
    cli("pretrain", f"resume={tmp_path}")
    torch.testing.assert_close(weights(tmp_path), weights(pretrained[1]), atol=0, rtol=0)


def test_pretraining_in_two_processes_on_16_bit_images(tmp_path):
    for seed in range(5):
        save_raster(tmp_path / f"images/{seed}.tif", np.dstack(pair(seed, 40)[:2])[..., :4].astype("u2") * 40)
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
    ]
    settings = f"data.root={tmp_path / 'images'}", *SMALL, "tracker.mode=offline", f"out={tmp_path / 'unet'}"
    subprocess.run([*torchrun, "-m", "scd", "pretrain", *settings], check=True, timeout=240)
    spec = UNetSpec.read(str(tmp_path / "unet"))
    assert spec.network["in_channels"] == 4 and min(spec.centre) > 255
    assert len(list((tmp_path / "unet/wandb").glob("offline-run-*"))) == 1


@pytest.mark.parametrize("model", ["ddpm_scd", "ddpm_cd", "ddpm_seg"])
def test_a_diffusion_model_is_an_ordinary_one(model, pretrained, tmp_path):
    data, unet = pretrained[0], shutil.copytree(pretrained[1], tmp_path / "unet")
    metrics = scd.train(f"data.root={data}", f"model={model}", f"model.unet={unet}", *QUICK, f"out={tmp_path / 'run'}")
    assert (len(metrics["classes"]) == 2) == (model == "ddpm_cd")
    original, kept = weights(unet), scd.load_checkpoint(tmp_path / "run/best.pt").model.features.unet.state_dict()
    assert all(torch.equal(value, original[key]) for key, value in kept.items())

    shutil.rmtree(unet)
    best = f"checkpoint={tmp_path / 'run/best.pt'}"
    assert scd.evaluate(best, f"data.root={data}")["confusion"] == metrics["confusion"]
    assert scd.predict(best, f"before={data / 'val/im1'}", f"after={data / 'val/im2'}")["mapped"] == 4 * 32 * 32
    assert scd.profile(best, "size=32")["gflops"] > 0
    (tmp_path / "run/metrics.json").unlink()
    assert scd.train(f"resume={tmp_path / 'run'}")["confusion"] == metrics["confusion"]


def test_the_fast_form_gives_the_plain_forms_outputs():
    spec = UNetSpec.plain(3, (8, 16, 16), layers=2)
    spec.network |= {"up_block_types": ["UpBlock2D", "AttnUpBlock2D", "UpBlock2D"], "add_attention": True}
    model, images = DDPMSCD(unet=spec, blocks=[1, 2, 4]), torch.randn(2, 1, 3, 24, 40)
    torch.testing.assert_close(PlainForm(model, spec)(*images), tuple(model(*images)), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("network", [DDPMSCD, DDPMSegmentation])
def test_evaluation_repeats_whatever_the_batch(network):
    model, images = network().eval(), torch.randn(2, 3, 3, 30, 140)
    with torch.no_grad():
        together, reversed_, alone = model(*images), model(*images.flip(1)), model(*images[:, 1:2])
    assert all(
        torch.equal(a, b.flip(0)) and torch.equal(a[1:2], c) for a, b, c in zip(together, reversed_, alone, strict=True)
    )


def test_the_majority_wins_and_members_learn_apart():
    lukewarm, certain = torch.tensor([[0, 0.1, 0], [0, 0, 99]]).view(2, 1, 3, 1, 1)
    assert _vote([lukewarm, lukewarm, certain]).argmax() == 1 and _vote([lukewarm, certain]).argmax() == 2
    columns = _shared_out([torch.full((1, 1, 1, 6), float(member)) for member in range(3)])
    assert sorted(columns.flatten().tolist()) == [0, 0, 1, 1, 2, 2]


def test_a_checkpoint_cannot_name_a_unet_to_fetch():
    with pytest.raises(scd.UserError, match=r"model\.unet"):
        build_model({"name": "ddpm_scd", "unet": "someone/something", "pretrained": False}, 6, 3)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("model.unet=null", "model.unet is not set"),
        ("model.unet=nowhere", "neither a folder nor a name"),
        ("model.unet=.", "no finished U-Net"),
        ("model.blocks=[6]", "model.blocks: this U-Net has 0 to 5"),
        ("model.timesteps=[1000]", "model.timesteps: this U-Net has 0 to 999"),
        ("data.bands=[1]", "takes 3 bands"),
        ("data.labelled=9", "only 8 pairs"),
    ],
)
def test_mistakes_name_their_key(pretrained, settings, message):
    assert message in failure(
        "train", f"data.root={pretrained[0]}", "model=ddpm_scd", f"model.unet={pretrained[1]}", settings
    )


def test_without_the_extra_the_error_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "diffusers", None)
    assert "pip install '.[diffusion]'" in failure("pretrain", "data.root=.")


def test_a_smaller_label_budget_is_part_of_a_larger_one(tmp_path):
    root, chosen = write_second(tmp_path / "data", range(15)), {}
    for budget in (3, 6):
        scd.train(
            f"data.root={root}",
            *TINY,
            f"data.labelled={budget}",
            f"seed={budget}",
            f"out={tmp_path / f'runs/{budget}'}",
        )
        chosen[budget] = set((tmp_path / f"runs/{budget}/splits/train.txt").read_text().split())
    assert (len(chosen[3]), len(chosen[6])) == (3, 6) and chosen[3] < chosen[6]
    cli("compare", f"runs={tmp_path / 'runs'}", "tracker.mode=disabled", f"out={tmp_path / 'table'}")
    assert read_json(tmp_path / "table/comparison.json")["variants"][0]["settings"]["data.labelled"] == "3"
