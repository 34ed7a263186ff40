"""`scd predict` with and without each screen, on a mosaic of val tiles of which nine in ten are unchanged."""

import argparse
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rasterio

import scd
from benchmarks.measure import open_dataset, processor, report
from benchmarks.scenes import write_mosaic
from scd.terminal import hushed

_SIDE, _ACROSS = 256, 30


class Prediction(NamedTuple):
    seconds: float
    change: np.ndarray
    screen: dict[str, int]


def mosaic_tiles(root: Path) -> list[list[np.ndarray]]:
    """Each as two images and a change map. Tiles repeat where val has too few of a kind."""
    dataset, generator = open_dataset(root, "data=binary", f"data.window={_SIDE}"), np.random.default_rng(0)
    tiles = [[*one[:2], one.change == 1] for one in map(dataset.reader, dataset.splits()["val"])]
    chosen = [
        np.resize(generator.permutation([index for index, tile in enumerate(tiles) if tile[2].any() == changed]), count)
        for changed, count in ((True, _ACROSS**2 // 10), (False, _ACROSS**2 * 9 // 10))
    ]
    return [tiles[index] for index in generator.permutation(np.concatenate(chosen))]


def predicted(folder: Path, **keys: object) -> Prediction:
    start, out = time.perf_counter(), Path(tempfile.mkdtemp(dir=folder))
    with hushed():
        summary = scd.predict(before=folder / "before.tif", after=folder / "after.tif", out=out, **keys)
    seconds = time.perf_counter() - start
    with rasterio.open(out / "label1.tif") as file:
        return Prediction(seconds, file.read(1) == 1, summary["screen"])


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.screening", description=__doc__)
    parser.add_argument("dataset", type=Path, help="of binary change, such as CLCD")
    parser.add_argument("--checkpoint", type=Path, nargs="+", required=True, help="several make an ensemble")
    parser.add_argument("--screens", type=Path, nargs="+", required=True)
    parser.add_argument("--tile", type=int, default=_SIDE)
    parser.add_argument("--overlap", type=int, default=0)
    parser.add_argument("--turns", type=int, default=3, help="each time is the median of this many")
    arguments = parser.parse_args()
    scd.tune_process()
    print(processor())
    tiles = mosaic_tiles(arguments.dataset)
    truth = np.block([[tile[2] for tile in tiles[row * _ACROSS :][:_ACROSS]] for row in range(_ACROSS)])
    keys = {key: getattr(arguments, key) for key in ("checkpoint", "tile", "overlap")}
    with tempfile.TemporaryDirectory() as temporary:
        write_mosaic(folder := Path(temporary), tiles, _SIDE, 1)
        predicted(folder, **keys)  # To warm up.
        write_mosaic(folder, tiles, _SIDE * _ACROSS, 1)
        # In turns, so that a machine whose speed drifts slows all alike.
        screens = [None, *arguments.screens]
        turns = [[predicted(folder, **keys, screen=screen) for screen in screens] for _ in range(arguments.turns)]
    seconds = np.median([[one.seconds for one in turn] for turn in turns], axis=0)
    unscreened, *screened = turns[0]
    found = unscreened.change & truth
    for screen, one, its_seconds in zip(arguments.screens, screened, seconds[1:], strict=True):
        skipped, kept = one.screen["skipped"] / one.screen["tiles"], one.change[found].mean()
        report(f"{screen.parent.name}: skips {skipped:.0%}, keeps {kept:.1%}", its_seconds, seconds[0], "s")


if __name__ == "__main__":
    main()
