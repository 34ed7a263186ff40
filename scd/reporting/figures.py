"""The picture of predictions beside their truth, as a file and in the terminal."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from PIL import Image
from rich.color import Color
from rich.style import Style
from rich.text import Text

from scd.data.examples import Example
from scd.legend import UNKNOWN, Legend
from scd.outputs.writing import atomic_write
from scd.reporting.pictures import display_image, panels, shrink
from scd.reporting.plots import plot_style
from scd.terminal import console, say

_PANEL_INCHES = 1.9
_LEGEND_COLUMNS = 7


def save_predictions(path: Path, examples: Sequence[Example], legend: Legend) -> None:
    """One picture, with a row for each example: its images, truth and prediction."""
    rows = [panels(example, legend) for example in examples]
    present = np.unique(np.concatenate([np.unique(ids) for one in examples for ids in (*one.truth, *one.predicted)]))
    names = ["unlabelled" if index == UNKNOWN else legend.names[index] for index in present]
    with plot_style():
        height = _PANEL_INCHES * len(rows) + 0.5 + 0.25 * len(names) / _LEGEND_COLUMNS
        figure = Figure((_PANEL_INCHES * len(rows[0]) + 0.2, height), layout="constrained")
        grid = figure.subplots(len(rows), len(rows[0]), squeeze=False, subplot_kw={"xticks": [], "yticks": []})
        for cells, row, example in zip(grid, rows, examples, strict=True):
            cells[0].set_ylabel(example.name[-26:])
            for axes, picture in zip(cells, row.values(), strict=True):
                axes.imshow(shrink(picture, 512))
        for axes, title in zip(grid[0], rows[0], strict=True):
            axes.set_title(title)
        swatches = [Patch(facecolor=legend.palette[index] / 255, edgecolor="grey") for index in present]
        figure.legend(swatches, names, loc="outside lower center", ncols=_LEGEND_COLUMNS, frameon=False)
        with atomic_write(path) as file:
            figure.savefig(file, format="png", dpi=110)


def save_samples(path: Path, images: np.ndarray) -> None:
    """(N, H, W, bands), with N a square, as one grid."""
    grid = np.vstack([np.hstack(list(row)) for row in np.split(images, math.isqrt(len(images)))])
    path.parent.mkdir(exist_ok=True)
    with atomic_write(path) as file:
        Image.fromarray(display_image(grid, np.zeros(grid.shape[:2]))).save(file, "PNG")


def preview_predictions(examples: Sequence[Example], legend: Legend) -> None:
    """Two pixels to a character, on terminals that have colour."""
    if not console.is_terminal or console.no_color:
        return
    rows = [panels(example, legend) for example in examples[:3]]
    side = min(24, console.width // len(rows[0]) - 1)
    say("".join(f"{title.replace('predicted', 'pred.'):<{side + 1}.{side}}" for title in rows[0]), "bold")
    for row in rows:
        pictures = [shrink(picture, side).tolist() for picture in row.values()]
        for top in range(0, len(pictures[0]) - 1, 2):
            line = Text()
            for picture in pictures:
                for upper, lower in zip(picture[top], picture[top + 1], strict=True):
                    line.append("▀", Style(color=Color.from_rgb(*upper), bgcolor=Color.from_rgb(*lower)))
                line.append(" " * (side + 1 - len(picture[0])))
            console.print(line, soft_wrap=True)
        say("")
