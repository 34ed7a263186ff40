"""Datasets on disk, and the command line."""

import json
import warnings
from pathlib import Path

import numpy as np
import pytest
import rasterio
from PIL import Image

from scd import plugins, registry
from scd.cli import main
from scd.cli.jobs import check_config, compose_config
from scd.cli.quoting import quote_text
from scd.data.dataset import DatasetFiles
from scd.data.sample import scored_form
from scd.data.synthetic import synthetic_pair
from scd.devices.runtime import Runtime
from scd.legend import SECOND
from scd.models.contract import example_logits

REPOSITORY = Path(__file__).parents[1]
SECOND_FOLDERS = ("im1", "im2", "label1", "label2")
TINY = (
    "model.encoder=test_resnet",
    "model.pretrained=false",
    "optim=adamw",
    "trainer.epochs=1",
    "trainer.batch_size=4",
    "tracker.mode=disabled",
)


def cli(*arguments):
    main([str(argument) for argument in arguments])


def failure(*arguments):
    """The message with which the command exits."""
    with pytest.raises(SystemExit) as caught:
        cli(*arguments)
    assert isinstance(caught.value.code, str)
    return caught.value.code


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


def history(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def forget_plugins():
    plugins._forget_files()
    for kind in (registry.MODELS, registry.LOSSES, registry.LAYOUTS):
        for name in kind.plugins:
            del kind._entries[name]


def prepared(model, precision):
    return Runtime.choose("cpu", precision).prepare(model, lambda network: example_logits(network, 3))


def open_dataset(root, *overrides):
    arguments = [quote_text(argument) for argument in (f"data.root={root}", *overrides)]
    return DatasetFiles(check_config("inspect", compose_config("inspect", arguments)).data)


def truth_of(dataset, pair):
    sample = dataset.reader(pair)
    return [scored_form(label, sample.change) for label in (sample.label1, sample.label2)]


def pair(seed, size=32):
    return synthetic_pair(np.random.default_rng(seed), size)


def save(path, pixels, palette=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    image = Image.fromarray(np.ascontiguousarray(pixels))
    if palette is not None:
        image.putpalette(np.asarray(palette, np.uint8).tobytes())
    image.save(path)


def save_raster(path, pixels, **profile):
    pixels = np.atleast_3d(pixels)
    path.parent.mkdir(parents=True, exist_ok=True)
    height, width, count = pixels.shape
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        with rasterio.open(path, "w", height=height, width=width, count=count, dtype=pixels.dtype, **profile) as file:
            file.write(pixels.transpose(2, 0, 1))


def save_colours(path, ids):
    save(path, SECOND.palette[ids])


def write_pair(root, name, arrays, folders=SECOND_FOLDERS, save_label=save_colours, save_image=save):
    for index, (folder, array) in enumerate(zip(folders, arrays, strict=True)):
        (save_image if index < 2 else save_label)(root / folder / name, array)


def write_second(root, seeds, extension="png", size=32, **options):
    """Each pair is named after its seed."""
    for seed in seeds:
        write_pair(root, f"{seed:05d}.{extension}", pair(seed, size), **options)
    return root


def write_splits(root, **options):
    write_second(root / "train", range(8), **options)
    write_second(root / "val", range(8, 12), **options)
    return root
