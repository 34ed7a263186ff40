"""The config groups' options that no file in conf/ holds: the published loss, and whatever plug-ins register."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import yaml
from hydra.core.config_store import ConfigStore
from hydra.core.override_parser.overrides_parser import OverridesParser

from scd.config import CONF, LossConfig, as_list
from scd.errors import UserError
from scd.plugins import load_installed_plugins, load_plugins
from scd.registry import LAYOUTS, LOSSES, MODELS, Entry

_RECIPE_GROUPS = ("loss", "augment", "optim", "trainer")


def load_named_plugins(command: str, overrides: Sequence[str]) -> None:
    """Before Hydra composes, since plug-ins add to what it can choose from."""
    wanted = [
        one for one in overrides if one.partition("=")[0] in ("plugins", "experiment", "data", "hydra.searchpath")
    ]
    named = {override.key_or_group: override for override in OverridesParser.create().parse_overrides(wanted)}
    if "plugins" in named and named["plugins"].is_sweep_override():
        raise UserError("plugins cannot be swept. For several, write plugins=[a.py,b.py].")
    values = {key: _unquoted(override.value()) for key, override in named.items() if not override.is_sweep_override()}
    # They may import torch, which other commands must be able to do without.
    if command in ("train", "profile") or ("data" in named and not (CONF / f"data/{values.get('data')}.yaml").exists()):
        load_installed_plugins()
    load_plugins(as_list(values["plugins"] if "plugins" in values else _plugins_of_experiment(values)))


@contextmanager
def registered_options() -> Iterator[None]:
    """Hydra's store belongs to the whole process, so a user's own application gets it back as it was."""
    store = ConfigStore.instance()
    outer = {group: store.repo.pop(group, None) for group in ("loss", "model", "data")}
    store.store("published", LossConfig().plain() | dict.fromkeys(LOSSES.plugins, 0.0), "loss")
    for name, entry in MODELS.plugins.items():
        store.store(name, _model_option(name, entry), "model", "_global_")
    for name, entry in LAYOUTS.plugins.items():
        store.store(name, {"defaults": ["base", "_self_"], "layout": name, **entry.defaults}, "data")
    try:
        yield
    finally:
        for group, options in outer.items():
            store.repo.pop(group, None)
            store.repo.update({group: options} if options else {})


def _model_option(name: str, entry: Entry) -> dict[str, Any]:
    from scd.models.building import model_keys  # The plug-in has imported torch already.

    option = {"model": {"name": name, **model_keys(entry)}}
    if entry.recipe is None:
        return option
    recipe = [{f"override /{group}": entry.recipe} for group in _RECIPE_GROUPS]
    # These two need to know the network's parts, and so wait until the user sets them.
    return option | {
        "defaults": ["_self_", *recipe],
        "loss": {"deep_supervision": 0.0},
        "optim": {"encoder_share": 1.0},
    }


def _plugins_of_experiment(values: dict[str, Any]) -> Any:
    for folder in as_list(values.get("hydra.searchpath")):
        path = Path(folder.removeprefix("file://"), "experiment", f"{values.get('experiment')}.yaml")
        if path.is_file():
            with suppress(yaml.YAMLError, AttributeError):  # Hydra will report it.
                return yaml.safe_load(path.read_bytes()).get("plugins")
    return None


def _unquoted(value: Any) -> Any:
    if isinstance(value, list):
        return [_unquoted(item) for item in value]
    return value.replace("\\${", "${") if isinstance(value, str) else value
