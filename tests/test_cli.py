import re
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import scd
from scd.cli import COMMANDS
from scd.cli.jobs import check_config, compose_config
from scd.cli.quoting import quote_text
from scd.config import CONF
from tests.helpers import REPOSITORY, cli, failure, read_json, write_splits


def python(*arguments, **options):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, **options)


@pytest.mark.parametrize("path", sorted(CONF.glob("*/*.yaml")), ids=lambda path: f"{path.parent.name}={path.stem}")
def test_every_config_composes(path):
    assert check_config("train", compose_config("train", [f"{path.parent.name}={path.stem}"])).trainer.epochs


def test_the_clcd_experiment_has_three_different_members():
    ((key, names),) = compose_config("train", ["experiment=clcd"], with_hydra=True).hydra.sweeper.params.items()
    efficientnet, full, ordered = (
        check_config("train", compose_config("train", ["experiment=clcd", f"{key}={name}"]))
        for name in names.split(",")
    )
    assert [one.model["downscale"] for one in (efficientnet, full, ordered)] == ["auto", 1, "auto"]
    assert efficientnet.model["encoder"] != full.model["encoder"] == ordered.model["encoder"]
    whole = check_config("train", compose_config("train", ["experiment=clcd_whole"]))
    assert whole.init.parent.name == f"{names.split(',').index('ordered')}_experiment-clcd-ordered"
    assert whole.model == ordered.model and whole.augment == ordered.augment.model_copy(update={"crop": None})
    assert full.augment.swap_dates and not ordered.augment.swap_dates and full.data.layout == "binary"


def test_sscdl_is_bisrnet_with_its_three_switches_off():
    config = check_config("train", compose_config("train", ["model=sscdl"]))
    assert not (config.model["self_attention"] or config.model["cross_attention"] or config.loss.consistency)


@pytest.mark.parametrize("command", COMMANDS)
def test_the_manual_explains_every_key(command):
    manual = (REPOSITORY / "docs/configuration.md").read_text()
    keys = [
        f"{section}.{key}" if isinstance(value, dict) else section
        for section, value in check_config(command, compose_config(command, [])).plain().items()
        for key in (value if isinstance(value, dict) else [None])
    ]
    assert [key for key in keys if f"`{key}`" not in manual] == []


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("train", "data.root is not set"),
        ("train data.root=nowhere", "nowhere does not exist"),
        ("train trainer.epoch=3", "Did you mean trainer.epochs"),
        ("train trainer.epochs=0", "trainer.epochs: .* greater than 0"),
        ("train trainer.precision=int8", "trainer.precision: .*'bf16'"),
        ("train trainer.precision=fp16 trainer.device=cpu", "needs a GPU"),
        ("train trainer.device=cuda:99", "CUDA devices"),
        ("train model=unet", "Choose from bisrnet, .*sscdl"),
        ("train seed=1,2", "add -m"),
        ("train some/folder", "key=value"),
        ("train data.place=(", "data.place: .*regular expression"),
        ("train data.ratios=1:0", "6:2:2"),
        ("train experiment=demo data.root=.", "would not read data.root"),
        ("evaluate data.root=.", "checkpoint=FILE and predictions=DIR"),
        ("evaluate checkpoint=none.pt", "none.pt does not exist"),
        ("evaluate split=dev", "split: .*'val'"),
    ],
)
def test_mistakes_name_the_key_and_the_fix(arguments, message):
    assert re.search(message, failure(*arguments.split()))


def test_a_mistake_ends_without_a_traceback():
    result = python(REPOSITORY / "evaluate.py", "checkpoint=none.pt")
    assert result.returncode == 1 and result.stderr == f"Error: checkpoint: {Path.cwd()}/none.pt does not exist.\n"


@pytest.mark.parametrize(
    "arguments", [["--help"], ["train", "--help"], ["inspect", "data=synthetic", "data.synthetic.pairs=4"]]
)
def test_commands_without_a_network_do_not_import_torch(arguments):
    result = python("-X", "importtime", "-m", "scd", *arguments)
    assert result.returncode == 0 and "train" in result.stdout and " torch\n" not in result.stderr


@pytest.mark.parametrize("name", ["습지 자료", "a,b=c [1] (2)", "2024", "it's #1!", "${x}", "~old", "back\\"])
def test_paths_work_as_typed(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_splits(tmp_path / name)
    cli("inspect", f"data.root={name}", "out=결과, a=b")
    assert read_json(tmp_path / "결과, a=b/audit.json")["all"]["pairs"] == 12


def test_a_tilde_is_the_home_folder(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    write_splits(tmp_path / "data")
    cli("inspect", "data.root=~/data", "out=~/out")
    assert (tmp_path / "out/audit.json").exists()


@given(st.text("ab ,=[](){}'\"\\:#한", min_size=1))
def test_any_name_survives_hydras_grammar(text):
    assert compose_config("train", [quote_text(f"tracker.name=x{text}")]).tracker.name == f"x{text}"


def test_a_sweep_splits_only_between_paths_and_survives_a_failed_job(tmp_path, capsys):
    roots = ["missing", write_splits(tmp_path / "a,b"), write_splits(tmp_path / "c")]
    message = failure("inspect", f"data.root={','.join(map(str, roots))}", "-m", f"out={tmp_path / 'sweep'}")
    assert "missing does not exist" in message and "Job data.root=missing failed" in capsys.readouterr().err
    assert [read_json(path)["root"] for path in sorted(tmp_path.glob("sweep/*/audit.json"))] == [*map(str, roots[1:])]


def test_a_users_own_config_folder_serves_a_sweep(tmp_path):
    (tmp_path / "mine/data").mkdir(parents=True)
    (tmp_path / "mine/data/own.yaml").write_text(f"defaults: [second, _self_]\nroot: {write_splits(tmp_path / 'data')}")
    cli("inspect", "-m", "--config-dir", tmp_path / "mine", "data=own", "data.levels=2,3", f"out={tmp_path / 'sweep'}")
    assert len(list(tmp_path.glob("sweep/*/audit.json"))) == 2


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        cli("--version")
    assert capsys.readouterr().out == f"scd {scd.__version__}\n"


def test_imports_point_one_way():
    layers = [
        {"cli"},
        {"commands"},
        {"training"},
        {"reporting"},
        {"evaluation"},
        {"scenes"},
        {"inference"},
        {"checkpoint"},
        {"metadata"},
        {"losses"},
        {"data", "metrics"},
        {"devices"},
        {"kernels"},
        {"models"},
        {"raster"},
        {"legend", "outputs"},
        {"config"},
        {"registry"},
        {"plugins"},
        {"source_hash"},
        {"terminal", "host"},
        {"errors"},
    ]
    depth = {name: index for index, names in enumerate(layers) for name in names}
    for path in (REPOSITORY / "scd").rglob("*.py"):
        owner, source = path.relative_to(REPOSITORY / "scd").parts[0].removesuffix(".py"), path.read_text()
        if not owner.startswith("__"):
            imported = set(re.findall(r"from scd\.(\w+)", source)) - {owner}
            assert all(depth[name] > depth[owner] for name in imported), path
            assert owner == "cli" or not re.search(r"(from|import) (hydra|omegaconf)", source), path


def test_only_raster_opens_a_raster():
    opening = re.compile(r"rasterio\.(open|DatasetReader)|Image\.open|imread|import pyogrio")
    paths = [path for path in (REPOSITORY / "scd").rglob("*.py") if opening.search(path.read_text())]
    assert {path.parent.name for path in paths} == {"raster"}
