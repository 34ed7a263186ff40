"""Where each kind of dataset keeps its files, and finding them."""

import re
from dataclasses import dataclass
from pathlib import Path

from scd.config import DataConfig
from scd.data.pairs import Pair, find_folder, first_present, list_rasters, match_pairs
from scd.errors import UserError, join_truncated
from scd.legend import BLACK, SECOND, WHITE, Legend

Names = tuple[str, ...]

SPLIT_FOLDERS = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_IMAGES = (("im1", "im2"), ("T1", "T2"), ("A", "B"), ("before", "after"))
_LABELS = (
    ("label1", "label2"),
    ("label1_wo_cm", "label2_wo_cm"),
    ("GT_T1", "GT_T2"),
    ("labelA", "labelB"),
    ("label1_rgb", "label2_rgb"),
    ("GT_T1_COLORED", "GT_T2_COLORED"),
    ("labelA_rgb", "labelB_rgb"),
)

LANDSAT_SCD = Legend(
    ("unchanged", "farmland", "desert", "building", "water"),
    (WHITE, (0, 155, 0), (255, 165, 0), (230, 30, 100), (0, 170, 240)),
    unlabelled=BLACK,
)
HI_UCD = Legend.of(
    {
        "unchanged": WHITE,
        "water": (0, 153, 255),
        "grass": (202, 255, 122),
        "building": (230, 0, 0),
        "greenhouse": (230, 0, 255),
        "road": (255, 230, 0),
        "bridge": (255, 181, 197),
        "other": (0, 255, 230),
        "bare land": (175, 122, 255),
        "woodland": (26, 255, 0),
    }
)
# HRSCD publishes no colours; these are ours.
HRSCD = Legend.of(
    {
        "unchanged": WHITE,
        "artificial": (200, 30, 30),
        "agricultural": (240, 210, 90),
        "forest": (20, 120, 40),
        "wetland": (110, 190, 190),
        "water": (30, 80, 220),
    }
)
BINARY = Legend.of({"unchanged": BLACK, "changed": WHITE})


@dataclass(frozen=True)
class Layout:
    """The folder names that are accepted, best first. `varying` matches what differs within a pair's names."""

    legend: Legend | None
    images: tuple[Names, ...] = _IMAGES
    labels: tuple[Names, ...] = _LABELS
    varying: str | None = None


LAYOUTS = {
    "second": Layout(SECOND),
    "landsat_scd": Layout(LANDSAT_SCD, labels=(*_LABELS, ("label",))),
    "hi_ucd": Layout(HI_UCD, (("image/2018", "image/2019"),), (("mask/2018_2019",),)),
    "hrscd": Layout(
        HRSCD,
        (("images/2006", "images/2012"),),
        (("labels/2006", "labels/2012", "labels/change"),),
        varying=r"(?<!\d)20(05|06|12)(?!\d)",
    ),
    "binary": Layout(BINARY, labels=(("label",), ("GT_CD",), ("GT",), ("change",))),
    "land_cover": Layout(None),
}


def find_pairs(config: DataConfig, layout: Layout, notes: list[str], faults: list[str]) -> list[Pair]:
    """Every labelled pair, in a fixed order. Remarks go to `notes` and `faults`."""
    if scenes := _named_scenes(config):
        return scenes
    root = config.root
    if root is None:
        raise UserError("data.root is not set. Pass data.root=DIR, or try experiment=demo.")
    if not root.is_dir():
        raise UserError(f"data.root: {root} is not a folder.")
    parents = {
        split: folder for split, names in SPLIT_FOLDERS.items() for name in names if (folder := find_folder(root, name))
    }
    if first_present(root, layout.images):
        parents = {split: folder for split, folder in parents.items() if first_present(folder, layout.images)}
        if "train" in parents:  # Split folders beside a download are copies made from it.
            notes.append(f"The split folders are read, and the pairs at the root of {root} are not.")
        elif parents:
            parents = {"": root} | parents
    pairs = [
        pair
        for split, parent in (parents or {"": root}).items()
        for pair in _pairs_in(parent, split, layout, notes, faults)
    ]
    if config.exclude and (kept := [p for p in pairs if not re.search(config.exclude, p.scene)]) != pairs:
        notes.append(f"Left out {len(pairs) - len(kept)} pairs whose names match data.exclude={config.exclude}")
        pairs = kept
    if not pairs:
        raise UserError(f"{root}: no labelled pairs were found. Expected PNG, TIFF or JPEG files.")
    return pairs


def _named_scenes(config: DataConfig) -> list[Pair]:
    paths = {"im1": config.im1, "im2": config.im2, "label1": config.label1, "label2": config.label2}
    if not any(paths.values()):
        return []
    if config.layout != "land_cover":
        raise UserError("data.im1, data.im2, data.label1 and data.label2 need data=land_cover.")
    if unset := [f"data.{key}" for key, path in paths.items() if path is None]:
        raise UserError(f"Two scenes and two land-cover rasters are needed. Also set {join_truncated(unset)}.")
    return [Pair("scene", "", tuple(str(path) for path in paths.values()))]


def _pairs_in(parent: Path, split: str, layout: Layout, notes: list[str], faults: list[str]) -> list[Pair]:
    images, labels = first_present(parent, layout.images), first_present(parent, layout.labels)
    if images and labels:
        return match_pairs([*images, *labels], split, faults, layout.varying)
    has_some_labels = any(find_folder(parent, name) for names in layout.labels for name in names)
    if images and split in ("val", "test") and not has_some_labels:
        notes.append(f"{parent} has no labels, and is not used.")
        return []
    if not images and (scene := _single_files(parent, layout)):
        return [Pair("scene", split, scene)]
    present = sorted(path.name for path in parent.iterdir() if path.is_dir())
    wanted = layout.labels[0] if images else layout.images[0] + layout.labels[0]
    missing = [name for name in wanted if not find_folder(parent, name)]
    fits = [
        f" It fits data={'levir_cd' if name == 'binary' else name}."
        for name, other in LAYOUTS.items()
        if first_present(parent, other.images) and first_present(parent, other.labels)
    ]
    raise UserError(
        f"{parent}: the folders {', '.join(missing)} are missing; it holds {join_truncated(present, 8) or 'none'}. "
        f"A dataset has {' '.join(layout.images[0] + layout.labels[0])}, at its root or under train, val and test."
        + "".join(fits)
    )


def _single_files(parent: Path, layout: Layout) -> tuple[str, ...] | None:
    """One scene as `im1.tif`, `im2.tif`, `label1.tif` and `label2.tif`."""
    files = list_rasters(parent, [], deep=False)
    for images in layout.images:
        keys = [name.casefold() for name in images + layout.labels[0]]
        if all(key in files for key in keys):
            return tuple(files[key] for key in keys)
    return None
