"""Machines unlike this one: an old GPU, no connection, several processes."""

import sys
from importlib import import_module

import pytest
import timm
import torch
from safetensors.torch import save_file

import scd
from scd.devices.runtime import Runtime
from scd.errors import SharedError
from scd.host import hidden_module
from scd.models import build_model
from scd.models.layers.backbone import Backbone
from scd.terminal import failure_message
from scd.training.objectives import _has_idle_parameters


def test_a_gpu_without_kernels_is_named(monkeypatch):
    answers = {"device_count": 1, "get_device_capability": (7, 0), "get_device_name": "V100"}
    for name, answer in (answers | {"get_arch_list": ["sm_75", "sm_90a", "sm_120", "compute_120"]}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *_, answer=answer: answer)
    with pytest.raises(scd.UserError, match=r"V100 \(sm_70\).*CUDA 12.6"):
        Runtime.choose("cuda:0")


def test_an_unreachable_hub_is_asked_once(monkeypatch):
    calls = []

    def unreachable(url, timeout):
        calls.append(timeout)
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: None)
    monkeypatch.setattr("huggingface_hub.get_hf_file_metadata", unreachable)
    with pytest.raises(scd.UserError, match="could not be had: no route"):
        build_model({"name": "pyramid_small", "pretrained": True}, 3, 3)
    assert len(calls) == 1 and calls[0] < 5


def test_downloaded_weights_are_read_without_asking_the_hub(monkeypatch, tmp_path):
    downloaded = timm.create_model("test_resnet")
    save_file(downloaded.state_dict(), file := tmp_path / "model.safetensors")
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(file))
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("The hub was asked."))
    assert torch.equal(Backbone("test_resnet", 3, True).body.layer1[0].conv1.weight, downloaded.layer1[0].conv1.weight)


def test_a_module_is_hidden_only_for_a_while_and_only_if_nobody_has_it(monkeypatch):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with hidden_module("colorsys"), pytest.raises(ImportError):
        import_module("colorsys")
    loaded = import_module("colorsys")
    with hidden_module("colorsys"):
        assert import_module("colorsys") is loaded
    assert sys.modules["colorsys"] is loaded


def test_parameters_that_no_output_needs_are_found():
    network = build_model({"name": "pyramid_small", "width": 8}, 3, 3)
    assert not _has_idle_parameters(network, 3)
    network.spare = torch.nn.Linear(1, 1)
    assert _has_idle_parameters(network, 3)


def test_another_process_reports_its_own_errors_only(monkeypatch):
    monkeypatch.setattr("scd.terminal.IS_MAIN_PROCESS", False)
    monkeypatch.setenv("RANK", "1")
    assert failure_message(scd.UserError("a.png is missing")) == "Error in process 1: a.png is missing"
    assert failure_message(SharedError("no such key")) is None
