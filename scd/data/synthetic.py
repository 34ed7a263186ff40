"""Made-up pairs in SECOND's format, for the demo, tests and benchmarks.

The task is fair. The dates differ everywhere in light and noise, so differing pixels do not mark change, and
some changes keep their class, so differing classes do not mark all of it.
"""

from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from scd.config import DataConfig
from scd.errors import UserError
from scd.legend import SECOND

SYNTHETIC_FOLDER = "synthetic"

_WATER, _GROUND, _GRASS, _TREE, _BUILDING, _PLAYGROUND = range(1, 7)
# The looks of each class, as RGB, and the strength of its texture.
_LOOKS = {
    _WATER: ([(40, 75, 110)], 2),
    _GROUND: ([(165, 140, 105)], 7),
    _GRASS: ([(115, 155, 80)], 6),
    _TREE: ([(45, 90, 50)], 18),
    _BUILDING: ([(215, 215, 220), (95, 95, 105), (90, 140, 205)], 3),
    _PLAYGROUND: ([(185, 70, 65)], 3),
}
_SHARES = np.array([0.1, 0.22, 0.2, 0.16, 0.24, 0.08])
_VAL_SHARE = 0.2


def with_synthetic_pairs(config: DataConfig, folder: Path) -> DataConfig:
    """If the config asks for made-up pairs, write them inside `folder` and make them its root."""
    if config.synthetic is None:
        return config
    if config.root:
        raise UserError("data=synthetic makes its own pairs and would not read data.root. Add data=second to read it.")
    write_synthetic(folder / SYNTHETIC_FOLDER, config.synthetic.pairs, config.synthetic.size)
    return config.model_copy(update={"root": folder / SYNTHETIC_FOLDER})


def write_synthetic(root: Path, pairs: int, size: int) -> None:
    """`train` and `val` folders, with colour labels."""
    held_out = max(1, round(pairs * _VAL_SHARE))
    for index in range(pairs):
        image1, image2, label1, label2 = synthetic_pair(np.random.default_rng([0, index]), size)
        files = {"im1": image1, "im2": image2, "label1": SECOND.palette[label1], "label2": SECOND.palette[label2]}
        for name, pixels in files.items():
            folder = root / ("val" if index < held_out else "train") / name
            folder.mkdir(parents=True, exist_ok=True)
            Image.fromarray(pixels).save(folder / f"{index:05d}.png", compress_level=1)


def synthetic_pair(random: np.random.Generator, size: int) -> list[np.ndarray]:
    """Two (size, size, 3) images, and two label maps in SECOND's form."""
    classes1 = np.zeros((size, size), np.uint8)
    scene1 = np.zeros((size, size, 3), np.float32)
    _paint(random, scene1, classes1, np.ones((size, size), bool), int(random.choice([_GROUND, _GRASS])))
    for kind in random.choice(list(_LOOKS), 7, p=_SHARES).tolist():
        _paint(random, scene1, classes1, _shape(random, size, kind), kind)

    scene2, classes2, changed = scene1.copy(), classes1.copy(), np.zeros((size, size), bool)
    for kind in random.choice(list(_LOOKS), random.integers(0, 5), p=_SHARES).tolist():
        area = _shape(random, size, kind) & ~changed
        if kind != _BUILDING:
            area &= classes1 != kind  # Grass laid over grass would be a change that nobody can see.
        _paint(random, scene2, classes2, area, kind, unlike=scene1[area & (classes1 == kind)])
        changed |= area
    return [_photograph(random, scene1), _photograph(random, scene2), classes1 * changed, classes2 * changed]


def _shape(random: np.random.Generator, size: int, kind: int) -> np.ndarray:
    box = (
        random.uniform(0, size, 2).tolist(),
        random.uniform(0.25 * size, 0.55 * size, 2).tolist(),
        random.uniform(0, 180),
    )
    canvas = np.zeros((size, size), np.uint8)
    if kind in (_BUILDING, _PLAYGROUND):
        cv2.fillConvexPoly(canvas, cv2.boxPoints(box).astype(np.int32), [1])
    else:
        cv2.ellipse(canvas, box, [1], -1)
    return canvas > 0


def _paint(
    random: np.random.Generator,
    scene: np.ndarray,
    classes: np.ndarray,
    area: np.ndarray,
    kind: int,
    unlike: np.ndarray | None = None,
) -> None:
    """`unlike` holds the pixels of what is replaced by its own class: a new roof must look different."""
    looks, texture = _LOOKS[kind]
    look = np.array(looks[random.integers(len(looks))])
    if unlike is not None and len(unlike):
        look = max(map(np.array, looks), key=lambda colour: np.abs(unlike - colour).sum(1).min())
    grain = cv2.GaussianBlur(random.standard_normal(area.shape, np.float32), (0, 0), 1.2) * 4 * texture
    scene[area] = look + random.normal(0, 5, 3) + grain[area][:, None]
    classes[area] = kind


def _photograph(random: np.random.Generator, scene: np.ndarray) -> np.ndarray:
    light = cv2.resize(random.uniform(0.9, 1.1, (3, 3)), scene.shape[:2], interpolation=cv2.INTER_CUBIC)
    tint = random.uniform(0.8, 1.15) * random.uniform(0.94, 1.06, 3)
    noise = random.standard_normal(scene.shape, np.float32) * random.uniform(2, 8)
    return (scene * light[..., None] * tint + noise).clip(0, 255).astype(np.uint8)
