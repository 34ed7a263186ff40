"""Reading, augmenting and auditing, against the baseline's loader or against decoding alone."""

import time
import warnings
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path

import numpy as np
import rasterio
import torch

from benchmarks import baseline
from benchmarks.measure import FOLDERS, Bench, median_seconds, open_dataset, report, run_module
from scd.config import AugmentConfig
from scd.data.augment import Augmenter
from scd.data.dataset import DatasetFiles
from scd.data.normalisation import SECOND_NORMALISATION
from scd.data.pairs import Pair
from scd.data.reader import open_scene
from scd.data.splits.checked import training_splits
from scd.data.survey.cache import usable_cores
from scd.legend import SECOND
from scd.terminal import console

_AUGMENT = Augmenter(AugmentConfig(turns_and_flips=True, crop=None), SECOND_NORMALISATION)
_PAIRS = 16
warnings.simplefilter("ignore", rasterio.errors.NotGeoreferencedWarning)
console.quiet = True


def reading(bench: Bench) -> None:
    """From four files to normalised tensors."""
    root = bench.write(bench.scratch / "data", range(_PAIRS))
    dataset, theirs = open_dataset(root), baseline.Pairs(root, augment=True)

    def ours(index: int) -> None:
        sample = _AUGMENT(dataset.reader(dataset.pairs[index]), [index])
        SECOND_NORMALISATION(*(torch.from_numpy(array)[None] for array in (*sample[:2], sample.nodata)))

    times = [
        median_seconds(lambda read=read: [read(i) for i in range(_PAIRS)], 7) for read in (ours, theirs.__getitem__)
    ]
    report("a pair", *(1e3 * seconds / _PAIRS for seconds in times), "ms")


def layouts(bench: Bench) -> None:
    """Reading and augmenting a pair, as a share of only decoding its files."""
    for index, (title, (settings, extension, files)) in enumerate(_layouts(*bench.pairs[0]).items()):
        root = bench.scratch / str(index)
        for folder, pixels in files.items():
            for number in range(1 if len(pixels) > 1024 else _PAIRS):
                _save(root / folder / f"tile_{number}.{extension}", pixels)
        if "data=land_cover" in settings:
            entries = (f"{name}: {list(colour)}\n" for name, colour in zip(SECOND.names, SECOND.colours, strict=True))
            (root / "classes.yaml").write_text("".join(entries))
        _report_layout(title, open_dataset(root, *settings))


def audit(bench: Bench) -> None:
    """On hard links to 24 pairs with colour labels, so that both sides read from memory."""
    originals = bench.write(bench.scratch / "originals", range(24))
    for path in originals.glob("label?/*.png"):
        with rasterio.open(path) as file:
            ids = file.read(1)
        _save(path, SECOND.palette[ids])
    for count in (3000, 30_000):
        root = link_pairs(originals, bench.scratch / str(count), count)
        pairs = open_dataset(root).pairs
        start = time.perf_counter()
        with ThreadPool(usable_cores()) as pool:
            pool.map(_decode, pairs)
        decoding = time.perf_counter() - start
        ours = run_module(["scd", "inspect", f"data.root={root}", f"out={root}-audit"])
        report(f"scd inspect, {count} pairs, {ours.peak_megabytes:.0f} MB", ours.seconds, decoding, "s", as_cost=True)
        checks = median_seconds(lambda root=root: training_splits(open_dataset(root)), 1)
        print(f"  the checks before a repeated run: {checks:.2f} s")


def _layouts(
    image1: np.ndarray, image2: np.ndarray, label1: np.ndarray, label2: np.ndarray
) -> dict[str, tuple[list[str], str, dict[str, np.ndarray]]]:
    def files(*arrays: np.ndarray, folders: Sequence[str] = FOLDERS) -> dict[str, np.ndarray]:
        return dict(zip(folders, arrays, strict=True))

    changed, three = (label1 > 0).astype(np.uint8), ("A", "B", "label")
    covers = label1.clip(1, 5), label2.clip(1, 5)
    cut = [np.where(np.tri(512, k=-200, dtype=bool)[..., None], np.uint8(255), image) for image in (image1, image2)]
    deep = [np.dstack([image, image[..., 0]]) * np.uint16(37) for image in (image1, image2)]
    scenes = [np.tile(np.atleast_3d(array), (4, 4, 1)) for array in (image1, image2, *covers, changed)]
    hi_ucd = "image/2018", "image/2019", "mask/2018_2019"
    hrscd = "images/2006", "images/2012", "labels/2006", "labels/2012", "labels/change"
    return {
        "SECOND, colours": ([], "png", files(image1, image2, SECOND.palette[label1], SECOND.palette[label2])),
        "SECOND, indices": ([], "png", files(image1, image2, label1, label2)),
        "Landsat-SCD, with no-data": (["data=landsat_scd"], "png", files(*cut, label1, folders=three)),
        "Hi-UCD": (["data=hi_ucd"], "png", files(image1, image2, np.dstack([*covers, changed + 1]), folders=hi_ucd)),
        "LEVIR-CD": (["data=levir_cd"], "png", files(image1, image2, 255 * changed, folders=three)),
        "HRSCD, windows": (["data=hrscd"], "tif", files(*scenes, folders=hrscd)),
        "land cover, 4 bands of uint16": (["data=land_cover", "data.nodata=0"], "tif", files(*deep, *covers)),
        "land cover, 4 bands of float32": (["data=land_cover"], "tif", files(*(np.float32(d) for d in deep), *covers)),
    }


def _report_layout(title: str, dataset: DatasetFiles) -> None:
    pairs = dataset.pairs
    decoding = median_seconds(lambda: [_decode(pair) for pair in pairs], 7)

    def read() -> None:
        open_scene.cache_clear()  # Or later passes would find a small scene already decoded.
        for index, pair in enumerate(pairs):
            _AUGMENT(dataset.reader(pair), [index])

    ours = median_seconds(read, 7)
    report(title, 1e3 * ours / len(pairs), 1e3 * decoding / len(pairs), "ms", as_cost=True)


def _decode(pair: Pair) -> None:
    """With the quickest decoder that we know, and no check."""
    with rasterio.Env(GDAL_DISABLE_READDIR_ON_OPEN="EMPTY_DIR"):
        for path in pair.files:
            with rasterio.DatasetReader(path) as file:
                row, column, height, width = pair.window or (0, 0, *file.shape)
                file.read(window=((row, row + height), (column, column + width)))


def _save(path: Path, pixels: np.ndarray) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    bands = np.atleast_3d(pixels).transpose(2, 0, 1)
    options = {"tiled": True, "compress": "deflate"} if path.suffix == ".tif" else {}
    count, height, width = bands.shape
    with rasterio.open(path, "w", count=count, height=height, width=width, dtype=bands.dtype, **options) as file:
        file.write(bands)


def link_pairs(originals: Path, root: Path, count: int) -> Path:
    for number in range(count):
        split, original = ("val", 20 + number % 4) if number % 5 == 0 else ("train", number % 20)
        for folder in FOLDERS:
            (root / split / folder).mkdir(parents=True, exist_ok=True)
            (root / split / folder / f"{number:05d}.png").hardlink_to(originals / folder / f"{original:05d}.png")
    return root
