"""The recipe that fits itself to the data, and the switches that it sets."""

import signal

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st

import scd
from scd.cli.jobs import check_config, compose_config
from scd.config import AugmentConfig
from scd.data.augment import Augmenter
from scd.data.normalisation import SECOND_NORMALISATION
from scd.data.sample import Sample
from scd.data.survey.facts import PairFacts
from scd.errors import Interrupted
from scd.models import PyramidNet
from scd.training.loop import Loop
from scd.training.recipe import fitted_recipe
from scd.training.trainer import Trainer
from tests.helpers import TINY, cli, failure, history, write_splits
from tests.test_survival import on_step
from tests.test_trainer import trainer

SMALL = "model=pyramid_small", "model.encoder=test_resnet", "model.pretrained=false", "model.width=8", TINY[-1]
WIDENING = (
    *SMALL,
    "augment.crop=32",
    "augment.final_crop=48",
    "trainer.batch_size=3",
    "trainer.steps=8",
    "trainer.epochs=2",
)


def fitted(*settings, pairs=360, side=512, changed=0.07, object_power=12):
    pixels = side * side
    outcomes = np.array([[0, 0, 0, round(pixels * (1 - changed))], [1, 1, 1, round(pixels * changed)]])
    facts = PairFacts(
        "", side, side, ("", ""), np.ones((2, 2, 3)), pixels, outcomes, np.eye(16, dtype=int)[object_power]
    )
    config = check_config("train", compose_config("train", ["model=pyramid_small", *settings]))
    return fitted_recipe(config, [facts] * pairs, 1, None)


def test_the_scale_and_the_crop_follow_the_objects_and_the_images():
    choices = [fitted(), fitted(object_power=5), fitted(side=256), fitted(side=64), fitted("model.downscale=1")]
    assert [(one.model["downscale"], one.augment.crop) for one in choices] == [
        (2, 256),
        (1, 128),
        (1, 128),
        (1, None),
        (1, 128),
    ]
    assert fitted().augment.on_change > fitted(changed=0.4).augment.on_change > 0


def test_more_pairs_get_more_steps_and_fewer_passes():
    few, many = (fitted(pairs=pairs).trainer.steps for pairs in (8, 3000))
    assert 500 <= few < many < few * 3000 / 8 / 10
    assert (fitted("trainer.steps=7").trainer.epochs, fitted("trainer.epochs=2").trainer.steps) == (7, 2 * 360 * 4 / 8)
    assert fitted("trainer.epochs=2", "augment.crop=64").trainer.steps is None


def test_choices_are_kept_and_a_sweep_finds_them_again(tmp_path, capsys):
    command = (
        "train",
        "-m",
        f"data.root={write_splits(tmp_path / 'data')}",
        *SMALL,
        "trainer.steps=3",
        f"out={tmp_path / 'sweep'}",
    )
    cli(*command)
    (run,) = (path.parent for path in tmp_path.glob("sweep/*/best.pt"))
    config = yaml.safe_load((run / "config.yaml").read_text())
    assert "Fitted to the data: model.downscale=1" in capsys.readouterr().out and len(history(run)) == 3
    assert config["trainer"]["epochs"] == 3 and "trainer.epochs" in config["derived"]
    (run / "metrics.json").unlink()
    cli(*command)
    assert "Resuming after 3 epochs" in capsys.readouterr().out
    assert scd.train(f"resume={run}", *SMALL, "trainer.steps=3")["settings"]["model.downscale"] == 1


def test_fine_tuning_keeps_the_working_scale(tmp_path):
    arguments = f"data.root={write_splits(tmp_path / 'data')}", *SMALL, "trainer.epochs=1"
    scd.train(*arguments, "model.downscale=2", f"out={tmp_path / 'first'}")
    assert scd.train(*arguments, f"init={tmp_path / 'first/best.pt'}")["settings"]["model.downscale"] == 2


@pytest.mark.parametrize("encoder", ["test_resnet", "test_vit"])
def test_a_smaller_working_scale_gives_whole_outputs(encoder):
    logits = PyramidNet(3, encoder=encoder, downscale=2)(*torch.randn(2, 2, 3, 45, 70))
    assert {values.shape[2:] for values in logits} == {(45, 70)}


@given(st.integers(0, 999), st.booleans())
def test_change_is_cropped_or_pasted_with_its_images(seed, by_pasting):
    def read(position):
        change = np.zeros((90, 70), np.uint8)
        change[seed % 90, seed % 70] = position
        return Sample(*[np.dstack([change * np.uint16(900)] * 3)] * 2, change, change, change, 0 * change)

    config = AugmentConfig(turns_and_flips=True, crop=32, on_change=not by_pasting, paste=by_pasting)
    sample = Augmenter(config, SECOND_NORMALISATION).draw(read, 0, 2, [seed], with_change=[1])
    assert sample.change.sum() == 1 and np.array_equal(sample.image2[..., 2], 900 * sample.label1.astype(int))


def test_a_budget_of_time_compresses_the_schedule():
    one = trainer("optim.power=1")
    one.steps, one.time_spent = 1, 0.75
    assert one.rate == pytest.approx(0.1 * 0.25)


@given(
    st.integers(0, 999),
    st.sampled_from([None, 32, 80]),
    st.sampled_from(["uint8", "int16", "float32"]),
    st.integers(1, 6),
)
def test_a_warp_moves_images_and_maps_together(seed, crop, dtype, bands):
    change = np.kron(np.random.default_rng(seed).integers(2, size=(4, 3)), np.ones((16, 16))).astype(np.uint8)
    image = np.dstack([100 * change] * bands).astype(dtype)
    augment = Augmenter(AugmentConfig(turns_and_flips=True, crop=crop, warp=1), SECOND_NORMALISATION)
    result = augment(Sample(image, image, change, change, change, 0 * change), [seed], on_change=seed % 2)
    known = result.change != 255
    assert result.image2.shape == (*result.change.shape, bands) and set(result.change[known]) <= {0, 1}
    assert np.mean((result.image2[..., -1] > 50)[known] == result.change[known]) > 0.98


def test_only_rare_change_is_warped_and_only_half_size_gets_a_second_view():
    assert fitted().augment.warp > fitted(changed=0.3).augment.warp == 0
    assert fitted().model["half_turn"] and not fitted("model.downscale=1").model["half_turn"]


def test_a_half_turn_of_the_pair_turns_the_maps():
    model = PyramidNet(3, encoder="test_resnet", width=8, downscale=2, half_turn=True).eval()
    images = torch.randn(2, 1, 3, 64, 128)
    for plain, turned in zip(model(*images), model(*images.flip(3, 4)), strict=True):
        assert torch.allclose(plain, turned.flip(2, 3), atol=1e-5)


def test_the_final_crop_is_twice_as_wide_within_the_image_unless_the_crop_is_the_users():
    choices = [fitted(), fitted(side=4000), fitted(side=200), fitted(side=64), fitted("augment.crop=96")]
    assert [one.augment.final_crop for one in choices] == [512, 512, 200, None, None]


@pytest.fixture
def batch_shapes(monkeypatch):
    shapes, compute = [], Trainer.compute_gradients

    def noting(self, batches):
        shapes.append([tuple(batch.change.shape) for batch in batches])
        return compute(self, batches)

    monkeypatch.setattr(Trainer, "compute_gradients", noting)
    return shapes


@pytest.mark.parametrize("workers", [0, 1])
def test_training_ends_on_half_as_many_wider_crops(tmp_path, batch_shapes, workers):
    scd.train(
        f"data.root={write_splits(tmp_path / 'data')}",
        *WIDENING,
        "augment.final_share=0.375",
        "trainer.accumulate=2",
        f"trainer.workers={workers}",
        f"out={tmp_path / 'run'}",
    )
    assert batch_shapes == 5 * [2 * [(3, 32, 32)]] + 3 * [2 * [(2, 48, 48)]]


def test_a_budget_of_time_brings_the_final_crops_forward(tmp_path, batch_shapes, monkeypatch):
    monkeypatch.setattr(Loop, "_time_spent", lambda self, seconds: 0.4 * self.trainer.steps)
    scd.train(f"data.root={write_splits(tmp_path / 'data')}", *WIDENING, f"out={tmp_path / 'run'}")
    assert batch_shapes == 2 * [[(3, 32, 32)]] + [[(2, 48, 48)]]


def test_a_run_that_is_cut_among_the_final_crops_resumes_exactly(tmp_path, monkeypatch):
    arguments = f"data.root={write_splits(tmp_path / 'data')}", *WIDENING
    scd.train(*arguments, f"out={tmp_path / 'whole'}")
    on_step(monkeypatch, 7, lambda: signal.raise_signal(signal.SIGTERM))
    with pytest.raises(Interrupted):
        scd.train(*arguments, f"out={tmp_path / 'cut'}")
    scd.train(f"resume={tmp_path / 'cut'}")
    assert history(tmp_path / "cut")[-1]["train/loss"] == history(tmp_path / "whole")[-1]["train/loss"]


def test_fine_tuning_names_all_that_a_wide_checkpoint_needs(tmp_path):
    arguments = f"data.root={write_splits(tmp_path / 'data')}", *SMALL, "trainer.steps=1"
    wide = "model.width=12", "model.self_attention=true", "model.cross_attention=true"
    scd.train(*arguments, *wide, f"out={tmp_path / 'first'}")
    assert failure("train", *arguments, f"init={tmp_path / 'first/best.pt'}").rstrip().endswith(" ".join(wide))
