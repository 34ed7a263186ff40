"""The switches of the recipe, on both kinds of network."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
import yaml
from hypothesis import given
from hypothesis import strategies as st

import scd
from scd.cli.jobs import check_config, compose_config
from scd.config import AugmentConfig, Reading, implied_settings
from scd.data.augment import Augmenter
from scd.data.normalisation import SECOND_NORMALISATION, Normalisation
from scd.data.sample import Sample
from scd.losses import coarse_change_loss, dice_loss, distillation_loss, lovasz_loss, pseudo_label_loss
from scd.models import ChangeLogits
from tests.helpers import TINY, failure, history, open_dataset, pair, read_json, write_second

EVERYTHING = [
    *(f"loss.{term}=0.5" for term in ("dice", "lovasz", "deep_supervision", "pseudo_labels")),
    "augment.swap_dates=true",
    "augment.colour_jitter=0.2",
    "augment.mix=0.5",
    "trainer.ema=0.9",
    "trainer.freeze_norms=0.5",
    "trainer.tune_threshold=true",
]


def change_case(seed):
    generator = torch.Generator().manual_seed(seed)
    change = torch.tensor([0, 0, 1, 255], dtype=torch.uint8)[torch.randint(4, (2, 9, 14), generator=generator)]
    return (2 * torch.randn(2, 1, 9, 14, generator=generator)).requires_grad_(), change


@given(st.integers(0, 999))
def test_lovasz_by_bins_is_lovasz_by_sorting(seed):
    logits, change = change_case(seed)
    truth = change[change != 255].float()
    errors, order = (logits[:, 0].sigmoid()[change != 255] - truth).abs().sort(descending=True)
    jaccard = 1 - (truth.sum() - truth[order].cumsum(0)) / (truth.sum() + (1 - truth[order]).cumsum(0))
    expected = errors @ jaccard.diff(prepend=torch.zeros(1))
    assert lovasz_loss(logits, change).item() == pytest.approx(expected.item(), abs=1e-3)


@pytest.mark.parametrize("loss", [dice_loss, lovasz_loss, coarse_change_loss])
def test_change_losses_ignore_unknown_pixels_and_survive_empty_batches(loss):
    logits, change = change_case(0)
    (gradient,) = torch.autograd.grad(loss(logits, change), logits)
    assert not gradient[:, 0][change == 255].any() and (gradient[:, 0][change == 1] < 0).all()
    assert loss(torch.where(change[:, None] == 1, 30.0, -30.0), change) < 1e-6
    for value in (0, 255):
        (gradient,) = torch.autograd.grad(loss(logits, torch.full_like(change, value)), logits)
        assert gradient.isfinite().all()


def test_coarse_logits_are_matched_to_the_cells_that_they_cover():
    change = torch.zeros(1, 45, 70, dtype=torch.uint8)
    change[:, 16:32, 64:] = 1
    logits = torch.full((1, 1, 4, 6), -30.0)
    logits[0, 0, 1, 4] = 30
    assert coarse_change_loss(logits, change) < 1e-6 < coarse_change_loss(logits.roll(-1, 3), change)


def test_pseudo_labels_need_both_dates_to_be_sure_of_one_class():
    first = torch.tensor([[0.0, 0, 0], [5, 5, 5], [0, 0, 0]]).view(1, 3, 1, 3).requires_grad_()
    second = torch.tensor([[0.0, 0, 0], [4, 0, 4], [0, 4, 0]]).view(1, 3, 1, 3)
    pseudo_label_loss(first, second, torch.tensor([[[True, True, False]]])).backward()
    assert (first.grad[0, 1, 0] < 0).tolist() == [True, False, False]


def test_distillation_is_at_rest_when_the_student_is_the_teacher():
    logits = ChangeLogits(*(torch.randn(2, channels, 5, 5, requires_grad=True) for channels in (4, 4, 1)))
    change = torch.zeros(2, 5, 5, dtype=torch.uint8)
    with torch.no_grad():
        teacher = logits.probabilities()
    assert max(g.abs().max() for g in torch.autograd.grad(distillation_loss(logits, teacher, change), logits)) < 1e-7
    other = teacher._replace(semantic1=F.one_hot(torch.zeros(2, 5, 5).long(), 3).permute(0, 3, 1, 2).float())
    assert (torch.autograd.grad(distillation_loss(logits, other, change), logits)[0][:, 1] < 0).all()


def augmented(seed, **switches):
    image1, image2, label1, label2 = pair(3)
    sample = Sample(image1, image2, label1, label2, (label1 > 0).view(np.uint8), 0 * label1)
    config = AugmentConfig(turns_and_flips=False, crop=None, **switches)
    return sample, Augmenter(config, SECOND_NORMALISATION)(sample, [seed])


def test_labels_are_swapped_with_their_images():
    orders = set()
    for seed in range(12):
        sample, result = augmented(seed, swap_dates=True)
        order = (0, 1, 2, 3) if np.array_equal(result.image1, sample.image1) else (1, 0, 3, 2)
        assert all(np.array_equal(result[new], sample[old]) for new, old in enumerate(order))
        orders.add(order)
    assert len(orders) == 2


@given(st.integers(0, 999))
def test_mixing_pastes_one_rectangle_into_images_and_maps_alike(seed):
    def read(position):
        return Sample(*(np.full((40 - position, 33, *bands), position, "u1") for bands in [(3,)] * 2 + [()] * 4))

    mixed = Augmenter(AugmentConfig(turns_and_flips=True, crop=None, mix=1), SECOND_NORMALISATION).draw(
        read, 9, 9, [seed]
    )
    pasted = mixed.change != 9
    assert pasted.any() and np.array_equal(pasted, np.outer(pasted.any(1), pasted.any(0)))
    assert all((np.atleast_3d(array) == mixed.change[..., None]).all() for array in mixed)


def test_each_date_has_its_own_jitter():
    sample, result = augmented(0, colour_jitter=0.2)
    gains = [result[date].std((0, 1)) / sample[date].std((0, 1)) for date in (0, 1)]
    assert np.abs(np.array(gains) - 1).max() <= 0.3 and not np.allclose(*gains, atol=0.01)
    assert np.array_equal(result.label1, sample.label1)


def test_pooled_normalisation_is_that_of_all_pixels(trained):
    dataset = open_dataset(trained[0])
    dataset.check(dataset.pairs)
    pooled = Normalisation.measure(list(dataset.facts.values()), pooled=True)
    pixels = np.array([dataset.reader(one)[:2] for one in dataset.pairs], float).reshape(-1, 3)
    np.testing.assert_allclose([pooled.mean, pooled.std], [[pixels.mean(0)] * 2, [pixels.std(0)] * 2])


@pytest.mark.parametrize("model", ["bisrnet", "pyramid_small"])
def test_every_switch_works_for_every_model(model, trained, tmp_path):
    data, unswapped = trained
    arguments = f"data.root={data}", f"model={model}", *TINY, *EVERYTHING, "data.split_seed=5"
    assert "never seen swapped dates" in failure("train", *arguments, f"teacher={unswapped / 'best.pt'}")
    scd.train(*arguments, f"out={tmp_path / 'teacher'}")
    metrics = scd.train(*arguments, f"teacher={tmp_path / 'teacher/best.pt'}", f"out={tmp_path / 'run'}")
    terms = {key.removeprefix("train/") for key in history(tmp_path / "run")[0]}
    assert terms >= {"dice", "lovasz", "deep_supervision", "pseudo_labels", "distillation"}
    best = f"checkpoint={tmp_path / 'run/best.pt'}", f"data.root={data}"
    again = scd.evaluate(*best)
    assert (again["confusion"], again["threshold"]) == (metrics["confusion"], metrics["threshold"])
    assert all(scd.evaluate(*best, f"threshold={other}")["SeK"] <= metrics["SeK"] for other in (0.3, 0.5, 0.7))


def test_what_a_teacher_saw_is_never_held_out(trained, tmp_path):
    _data, run = trained
    write_second(tmp_path / "train", range(50, 54))
    write_second(tmp_path / "val", [60, 61, int((run / "splits/train.txt").read_text().split()[0])])
    assert scd.train(f"data.root={tmp_path}", *TINY, f"teacher={run / 'best.pt'}")["pairs"] == 2


def test_an_ensemble_averages_its_members_and_knows_all_their_pairs(trained, tmp_path):
    data, run = trained
    scd.train(f"data.root={data}", "model=pyramid_small", *TINY, "data.split_seed=1", f"out={tmp_path / 'a, b'}")
    paths = [run / "best.pt", tmp_path / "a, b/best.pt"]
    batch = [torch.from_numpy(array)[None] for array in (*pair(0)[:2], np.zeros((32, 32), np.uint8))]
    first, second, both = (scd.Predictor.load(one).probabilities(*batch) for one in (*paths, paths))
    torch.testing.assert_close(list(both), [(a + b) / 2 for a, b in zip(first, second, strict=True)])
    seen = {name for path in paths for name in (path.parent / "splits/train.txt").read_text().split()}
    metrics = scd.evaluate(f"checkpoint=[{paths[0]},{paths[1]}]", f"data.root={data}", "split=all")
    assert metrics["trained_on"] == len(seen) > 16

    other = scd.load_checkpoint(paths[1])
    legend = replace(other.description.legend, names=(*other.description.legend.names[:-1], "lava"))
    replace(other, description=replace(other.description, legend=legend)).save(tmp_path / "lava.pt")
    assert "different classes" in failure("evaluate", f"checkpoint=[{paths[0]},{tmp_path / 'lava.pt'}]")
    assert "different classes" in failure("train", f"data.root={data}", *TINY, f"teacher={tmp_path / 'lava.pt'}")


def test_a_model_brings_its_recipe_and_the_user_has_the_last_word():
    config = check_config("train", compose_config("train", ["model=pyramid_small", "optim=sgd", "loss.dice=0"]))
    assert (config.augment.swap_dates, config.optim.lr, config.loss.dice) == (True, 0.1, 0)


def test_a_run_of_format_1_resumes_and_compares_with_new_ones(trained, tmp_path):
    """Format 1 is this one without the keys that have defaults, and without a few entries of its files."""
    _data, run = trained
    old = shutil.copytree(run, tmp_path / "old")
    config, metrics = yaml.safe_load((old / "config.yaml").read_text()), read_json(old / "metrics.json")
    for key in implied_settings().keys() - {f"data.{name}" for name in Reading.model_fields}:
        section, _, name = key.rpartition(".")
        (config[section] if section else config).pop(name)
        metrics["settings"].pop(key, None)
    (old / "config.yaml").write_text(yaml.safe_dump(config))
    (old / "metrics.json").write_text(json.dumps(metrics | {"seed": 1}))
    shutil.copytree(run, tmp_path / "new")
    assert [row["seeds"] for row in scd.compare(f"runs={tmp_path}", "tracker.mode=disabled")["variants"]] == [[0, 1]]

    for name in ("best.pt", "last.pt"):
        content = torch.load(old / name) | {"version": 1}
        del content["threshold"], content["pixel_size"]
        if content["training"]:
            del content["training"]["trainer"]["heads"]
        torch.save(content, old / name)
    (old / "metrics.json").unlink()
    assert scd.train(f"resume={old}", "loss.dice=0")["confusion"] == metrics["confusion"]
