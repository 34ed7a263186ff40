"""Single images for pretraining: a plain folder's, or a dataset's training split. Never those of val or test."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from scd.config import DataConfig
from scd.data.dataset import DatasetFiles
from scd.data.layouts.layout import LAYOUTS, SPLIT_FOLDERS
from scd.data.pairs import Pair, evenly_spaced, is_litter, list_rasters
from scd.data.sample import Sample
from scd.data.splits.drawing import Splits
from scd.data.splits.leaks import copies_of
from scd.data.splits.lists import find_lists
from scd.data.splits.windows import choose_window, cut_into_windows
from scd.data.survey.cache import survey
from scd.data.survey.facts import PairFacts
from scd.errors import DataFaults, UserError
from scd.raster.files import read_raster
from scd.raster.images import Image, ImageDecoder, alpha_holds_data
from scd.terminal import say

_LABEL_FOLDERS = {
    name.partition("/")[0].casefold() for layout in LAYOUTS.values() for names in layout.labels for name in names
}


@dataclass(frozen=True)
class ImageReader:
    """An image as a `Sample` in which nothing changed, so that surveying, augmenting and batching serve it too."""

    images: ImageDecoder

    def __call__(self, pair: Pair) -> Sample[np.ndarray]:
        return self.with_sources(pair)[0]

    def with_sources(self, pair: Pair) -> tuple[Sample[np.ndarray], list[Image]]:
        image = self.images(read_raster(pair.paths[0], pair.window))
        pixels = self.images.select(image.pixels)
        nodata = np.zeros(pixels.shape[:2], np.uint8) if image.nodata is None else image.nodata
        return Sample(pixels, pixels, nodata, nodata, nodata, nodata), [image, image]


@dataclass(frozen=True)
class Unlabelled:
    """Each `Pair` of `facts` names one image twice."""

    facts: dict[Pair, PairFacts]
    reader: ImageReader

    @classmethod
    def open(cls, config: DataConfig) -> "Unlabelled":
        folders = _folders(config.root) if config.root and config.root.is_dir() else []
        if folders and not any(folder.name.casefold() in _LABEL_FOLDERS for folder in folders[1:]):
            return cls._of_folders(folders, config)
        dataset = DatasetFiles(config)
        dataset.check(dataset.declared_pairs)
        splits = dataset.splits()
        training = splits.pop("train", [])
        leaked = set(copies_of(dataset.facts, training, [pair for pairs in splits.values() for pair in pairs]))
        return cls.of_pairs([pair for pair in training if pair not in leaked], dataset)

    @classmethod
    def of_pairs(cls, pairs: list[Pair], dataset: DatasetFiles) -> "Unlabelled":
        images = [
            replace(pair, scene=f"{pair.scene}_{date + 1}", files=(pair.files[date],) * 2)
            for pair in pairs
            for date in (0, 1)
        ]
        return cls._checked(images, dataset.reader.images)

    @property
    def fingerprints(self) -> list[str]:
        return sorted(own.fingerprint for own in self.facts.values())

    @classmethod
    def _of_folders(cls, folders: list[Path], config: DataConfig) -> "Unlabelled":
        if config.lists or config.ratios or find_lists(folders[0], but={}):
            raise UserError(f"{folders[0]} has no labels, so it cannot be split. Give a folder of training images.")
        faults: list[str] = []
        files = (Path(file) for folder in folders for file in list_rasters(folder, faults, deep=False).values())
        images = [Pair(str(file.relative_to(folders[0])), "", (str(file),) * 2) for file in files]
        images = [image for image in images if not (config.exclude and re.search(config.exclude, image.scene))]
        if faults:
            raise DataFaults(faults)
        if window := config.window or choose_window(images, is_own_scene=False):
            images = cut_into_windows(images, window)
        examples = (read_raster(image.paths[0], image.window) for image in evenly_spaced(images, 8))
        return cls._checked(images, ImageDecoder(config.bands, config.nodata, alpha_holds_data(examples)))

    @classmethod
    def _checked(cls, images: list[Pair], decoder: ImageDecoder) -> "Unlabelled":
        faults: list[str] = []
        facts = survey(images, reader := ImageReader(decoder), faults)
        facts = {image: own for image, own in facts.items() if own.valid}
        if faults or not facts:
            raise DataFaults(faults or "data.root holds no images to train on. Expected PNG, TIFF or JPEG files.")
        return cls(facts, reader)


def _folders(root: Path) -> list[Path]:
    """`root` and all under it, but for those of val and test."""
    found = []
    for parent, subfolders, _ in os.walk(root, followlinks=True):
        subfolders[:] = sorted(name for name in subfolders if not (is_litter(name) or _is_held_out(name)))
        found.append(Path(parent))
    return found


def _is_held_out(folder: str) -> bool:
    return bool({*SPLIT_FOLDERS["val"], *SPLIT_FOLDERS["test"]} & set(re.findall("[a-z]+", folder.casefold())))


def say_if_pretrained_on(dataset: DatasetFiles, splits: Splits, fingerprints: Iterable[str]) -> None:
    """Warn if a U-Net, whose images have these fingerprints, has seen held-out ones."""
    known = set(fingerprints)
    for split in [split for split in splits if split != "train" and known]:
        if seen := known.intersection(Unlabelled.of_pairs(splits[split], dataset).fingerprints):
            say(f"The U-Net was pretrained on {len(seen)} images of {split}, which flatters its scores.", "yellow")
