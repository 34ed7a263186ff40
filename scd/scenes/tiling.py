"""Overlapping tiles, blended into blocks that do not overlap. Only the overlaps are held in between."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import torch
from torch import Tensor

from scd.raster.grid import Window


class Span(NamedTuple):
    """Along one axis, a tile is read from `first` to `stop`, used from `start`, and is final up to `done`.

    Only the last tile has `first` before `start`: it reaches back, so that it sees as much as the others.
    """

    first: int
    start: int
    done: int
    stop: int


class Tile(NamedTuple):
    """One pass of the network over a scene."""

    rows: Span
    columns: Span

    @property
    def window(self) -> Window:
        rows, columns = self
        return Window(rows.first, columns.first, rows.stop - rows.first, columns.stop - columns.first)

    @property
    def block(self) -> Window:
        """The pixels that no later tile touches."""
        rows, columns = self
        return Window(rows.start, columns.start, rows.done - rows.start, columns.done - columns.start)

    @property
    def block_slices(self) -> tuple[slice, ...]:
        """The block within the window."""
        return tuple(slice(span.start - span.first, span.done - span.first) for span in self)


@dataclass(frozen=True)
class Tiling:
    """Square tiles of `side` px, each of which shares `overlap` px with the next."""

    side: int
    overlap: int

    def tiles(self, height: int, width: int) -> Iterator[Tile]:
        """Row by row."""
        return map(Tile._make, product(self._spans(height), self._spans(width)))

    def _spans(self, length: int) -> list[Span]:
        step = self.side - self.overlap
        *starts, last = range(0, max(1, length - self.overlap), step)
        spans = [Span(start, start, start + step, start + self.side) for start in starts]
        return [*spans, Span(max(0, length - self.side), last, length, length)]


class Blender:
    """Takes one image's tiles in order. Weights ramp across each overlap, and sum to 1 at every pixel."""

    def __init__(self) -> None:
        self._from_left: Tensor | None = None
        self._from_above: dict[int, Tensor] = {}

    def add(self, tile: Tile, values: Tensor) -> Tensor:
        """The (C, H, W) values of a tile's window, which are overwritten, to those of its block."""
        rows, columns = tile
        values = values[:, rows.start - rows.first :, columns.start - columns.first :]
        if columns.start and self._from_left is not None:
            _fade_in(values, self._from_left)
        block, self._from_left = values.tensor_split([columns.done - columns.start], 2)
        if rows.start:
            _fade_in(block.mT, self._from_above[columns.start].mT)
        block, below = block.tensor_split([rows.done - rows.start], 1)
        self._from_above[columns.start] = below.clone()
        return block


def _fade_in(values: Tensor, earlier: Tensor) -> None:
    width = earlier.shape[2]
    values[..., :width].lerp_(earlier, (torch.arange(width, 0, -1, device=values.device) - 0.5) / max(1, width))
