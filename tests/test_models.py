from itertools import product

import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.utils.flop_counter import FlopCounterMode

from scd.cli.jobs import check_config, compose_config
from scd.devices.runtime import Runtime
from scd.errors import UserError
from scd.models import BiSRNet, PyramidNet, build_model, is_level_classifier
from scd.models.building import model_keys
from scd.models.layers.encoder import Encoder
from scd.registry import MODELS
from scd.training.recipe import fitted_model

ENCODERS = [
    "resnet10t",
    "test_efficientnet",
    "test_convnext",
    "test_vit",
    "swin_tiny_patch4_window7_224",
    "pvt_v2_b0",
    "levit_128s",
]


def parameter_names(network=BiSRNet, **switches):
    return set(dict(network(encoder="test_resnet", **switches).named_parameters()))


@pytest.mark.parametrize(
    ("name", "encoder"),
    [
        *(
            (name, "test_resnet")
            for name in MODELS
            if name not in MODELS.plugins and not is_level_classifier({"name": name})
        ),
        *product(["bisrnet", "pyramid_small"], ENCODERS),
        *product(["ted", "changemask"], ["test_convnext", "test_vit"]),
    ],
)
def test_contract(name, encoder):
    """Any bands, classes and size; every parameter learns."""
    model = build_model(
        {"name": name} | ({} if name.startswith(("ddpm", "hrscd")) else {"encoder": encoder}), num_classes=4, bands=5
    )
    logits = model(torch.randn(2, 5, 45, 70), torch.randn(2, 5, 45, 70))
    assert [tuple(x.shape) for x in logits] == [(2, 5, 45, 70), (2, 5, 45, 70), (2, 1, 45, 70)]
    sum(x.square().mean() for x in logits).backward()
    assert [
        key for key, parameter in model.named_parameters() if parameter.requires_grad and parameter.grad is None
    ] == []


@pytest.mark.parametrize("encoder", ["resnet10t", "resnet26", "test_efficientnet", "regnety_002", "levit_128s"])
def test_folding_batch_norm_changes_nothing(encoder):
    model, images = PyramidNet(encoder=encoder), torch.randn(2, 2, 3, 64, 64)
    with torch.no_grad():
        for norm in (module for module in model.modules() if isinstance(module, torch.nn.BatchNorm2d)):
            norm.weight.uniform_(0.5, 1.5), norm.running_mean.normal_(0, 0.1), norm.running_var.uniform_(0.5, 2)
        frozen = Runtime.choose("cpu", "fp32").frozen_copy(model.eval(), 3)
        torch.testing.assert_close(frozen(*images), model(*images), atol=1e-4, rtol=1e-3)
    assert len(frozen.state_dict()) < len(model.state_dict())


@pytest.mark.parametrize("encoder", ["convnext_atto", "test_convnext", "convnextv2_atto"])
def test_the_fast_path_of_a_convnext_changes_nothing(encoder):
    model, images = PyramidNet(encoder=encoder), torch.randn(2, 2, 3, 64, 64)
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            if key.endswith(("gamma", "fc2.bias")):
                parameter.normal_()
        frozen = Runtime.choose("cpu", "fp32").frozen_copy(model.eval(), 3)
        torch.testing.assert_close(frozen(*images), model(*images), atol=1e-4, rtol=1e-3)
    assert not any(key.endswith("gamma") for key in frozen.encoder.state_dict())


def test_a_pyramid_reads_the_other_date_to_name_a_class():
    model, (first, second, third) = (
        PyramidNet(encoder="test_resnet"),
        torch.randn(3, 1, 3, 64, 64),
    )
    assert not torch.allclose(model.eval()(first, second).semantic1, model(first, third).semantic1)


@pytest.mark.parametrize("name", ["pyramid_small", "pyramid_base", "pyramid_large"])
def test_a_pyramid_by_name_is_that_of_its_config(name):
    spec, keys = check_config("profile", compose_config("profile", [f"model={name}"])).model, model_keys(MODELS[name])
    assert {key for key in keys if keys[key] != spec[key]} == {"pretrained", "downscale", "half_turn"}


def test_pyramid_base_stays_within_its_budget():
    spec = check_config("profile", compose_config("profile", ["model=pyramid_base", "model.pretrained=false"])).model
    with torch.device("meta"), FlopCounterMode(display=False) as counter:
        build_model(fitted_model(spec), 6, 3).eval()(*torch.empty(2, 1, 3, 512, 512))
    assert counter.get_total_flops() <= 80e9


@pytest.mark.parametrize("network", [BiSRNet, PyramidNet])
def test_a_part_that_is_off_has_no_parameters(network):
    parts = {"self_attention": True, "cross_attention": True}
    whole = parameter_names(network, **parts)
    for part in parts:
        missing = whole - parameter_names(network, **parts | {part: False})
        assert missing and missing == {key for key in whole if key.startswith(part)}


def test_a_binary_network_has_no_semantic_parts():
    assert not any(key.startswith(("semantic", "cross")) for key in parameter_names(num_classes=1))


@pytest.mark.parametrize(("name", "millions"), [("ted", 24.2), ("scannet", 27.9), ("hrscd4", 13.7)])
def test_a_baseline_has_its_published_size(name, millions):
    with torch.device("meta"):
        assert round(sum(weights.numel() for weights in build_model(name, 6, 3).parameters()) / 1e6, 1) == millions


def test_changemask_finds_the_same_change_in_either_order():
    model, images = build_model({"name": "changemask", "encoder": "test_resnet"}, 1, 3), torch.randn(2, 1, 3, 40, 40)
    torch.testing.assert_close(model.eval()(*images).change, model(*images.flip(0)).change)


def test_ablations_start_their_common_parts_alike():
    states = []
    for cross_attention in (True, False):
        torch.manual_seed(0)
        states.append(BiSRNet(encoder="test_resnet", cross_attention=cross_attention).state_dict())
    assert all(torch.equal(states[0][key], value) for key, value in states[1].items())


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"name": "unet"}, "Choose from .*bisrnet.*plugins="),
        ({"cross_attention": "flase"}, "model.cross_attention: .*flase"),
        ({"depth": 3}, "model.depth"),
        ({"encoder": "resnet35"}, "no network 'resnet35'"),
        ({"encoder": "hf-hub:timm/resnet18.a1_in1k"}, "no network"),
        ({"encoder": "resnet18.no_such_tag"}, "model.encoder"),
        ({"pretrained": "missing.pth"}, "missing.pth is not a file"),
    ],
)
def test_mistakes_name_their_key(spec, message):
    with pytest.raises(UserError, match=message):
        build_model({"name": "bisrnet", "encoder": "test_resnet"} | spec, 6, 3)


def test_weights_that_cannot_be_had_stop_the_run(monkeypatch):
    def offline(*arguments, **options):
        raise ConnectionError("no route")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", offline)
    with pytest.raises(UserError, match=r"(?s)could not be had.*model\.pretrained=FILE"):
        Encoder("resnet18.a1_in1k", pretrained=True)


@pytest.mark.parametrize(
    ("name", "stem"), [("test_resnet", "conv1.0.weight"), ("test_efficientnet", "conv_stem.weight")]
)
def test_weights_from_a_file(name, stem, tmp_path):
    state = timm.create_model(name).state_dict()
    save_file(state, tmp_path / "right.safetensors")
    assert torch.equal(Encoder(name, pretrained=tmp_path / "right.safetensors").body.state_dict()[stem], state[stem])
    torch.save(timm.create_model("test_vit").state_dict(), tmp_path / "wrong.pth")
    with pytest.raises(UserError, match="does not hold weights of"):
        Encoder(name, pretrained=tmp_path / "wrong.pth")
