"""Label pixels to ids, whether a file holds colours, a palette or plain values."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

from scd.errors import UserError, join_truncated
from scd.legend import UNKNOWN, Colour
from scd.raster.files import Raster
from scd.raster.run_length import find_runs

_NO_ID = 254  # Above the largest class id.


@dataclass(frozen=True)
class LabelDecoder:
    """The ids of colours and of stored values, and which of the two a folder's files go by.

    One file cannot always tell: all white is "unchanged" as a colour and "unknown" as a value.
    """

    colours: Mapping[Colour, int]
    values: Mapping[int, int]
    by_value: bool = True
    palette_by_value: bool = True

    def fitted_to(self, examples: Iterable[Raster]) -> "LabelDecoder":
        """Learn from some of a folder's files how they are to be read."""
        evidence: list[bool] = []
        palettes, used, could_be_colour = [], set(), False
        for raster in examples:
            could_be_colour |= raster.palette is not None or raster.pixels.shape[2] >= 3
            if raster.palette:
                palettes.append(raster.palette)
                used.update(np.flatnonzero(np.bincount(raster.pixels[..., 0].ravel())).tolist())
            elif len(evidence) < 3:
                evidence += [form for form in (True, False) if self._is_evidently(raster, by_value=form)]
        by_value = 2 * sum(evidence) > len(evidence) if evidence else not could_be_colour
        # One palette throughout, mostly of colours foreign to the legend, is only a way to view indices.
        # In a mask, where no class can be mistaken for another, one foreign colour is enough.
        is_mask = max(set(self.values.values()) - {UNKNOWN}) == 1
        palette_by_value = (
            bool(palettes)
            and all(palette == palettes[0] for palette in palettes)
            and used <= self.values.keys()
            and 2 * sum(palettes[0].get(index, ())[:3] in self.colours for index in used) < len(used) + is_mask
        )
        return replace(self, by_value=by_value, palette_by_value=palette_by_value)

    @property
    def reads_any_values(self) -> bool:
        return self.by_value or self.palette_by_value

    def reads_values(self, raster: Raster) -> bool:
        return self.palette_by_value if raster.palette else self.by_value

    def __call__(self, raster: Raster) -> np.ndarray:
        """(H, W) uint8 ids."""
        by_value = self.reads_values(raster)
        try:
            return self._decode(raster, by_value)
        except UserError:
            if raster.palette is None and self._is_evidently(raster, not by_value):
                return self._decode(raster, not by_value)
            raise

    def _is_evidently(self, raster: Raster, by_value: bool) -> bool:
        """Whether the file reads this way, and shows more than the black and white that either form has."""
        try:
            ids = self._decode(raster, by_value)
        except UserError:
            return False
        has_class = bool(((ids != 0) & (ids != UNKNOWN)).any())
        return has_class or (by_value and raster.pixels.shape[2] == 1 and bool((raster.pixels == 0).any()))

    def _decode(self, raster: Raster, by_value: bool) -> np.ndarray:
        if raster.pixels.shape[2] > 4:
            raise UserError(f"{raster.path}: it has {raster.pixels.shape[2]} bands; a label has 1, 3 or 4.")
        return self._by_value(raster) if by_value else self._by_colour(raster)

    def _by_value(self, raster: Raster) -> np.ndarray:
        band, *others = cv2.split(raster.pixels) if raster.pixels.shape[2] >= 3 else [raster.pixels[..., 0]]
        if not all(np.array_equal(band, other) for other in others[:2]):
            raise UserError(f"{raster.path}: it has colours that are not in the legend, among labels of indices.")
        return ids_of_values(raster, band, self.values)

    def _by_colour(self, raster: Raster) -> np.ndarray:
        pixels = _as_bytes(raster)
        colour_of: Callable[[int], tuple[int, ...]]
        if pixels.shape[2] >= 3:
            rgba = pixels if pixels.shape[2] == 4 else cv2.cvtColor(pixels, cv2.COLOR_RGB2RGBA)
            keys, colour_of = rgba.view("<u4")[..., 0], lambda key: tuple(key.to_bytes(4, "little")[:3])
        else:
            palette = raster.palette
            keys, colour_of = pixels[..., 0], lambda key: palette.get(key, ())[:3] if palette else (key,) * 3

        def id_of(key: int) -> int | None:
            marked_unknown = (
                raster.palette and key in (UNKNOWN, raster.nodata) and self.values.get(key, UNKNOWN) == UNKNOWN
            )
            return self.colours.get(colour_of(key), UNKNOWN if marked_unknown else None)  # type: ignore[arg-type]

        fix = "Correct the file, or add the colour to classes.yaml."
        return _look_up(raster, keys, id_of, lambda key: f"colour {colour_of(key)}", fix)


def ids_of_values(raster: Raster, band: np.ndarray, values: Mapping[int, int]) -> np.ndarray:
    """Look one band up in `values`. NaN and the declared no-data are unknown, unless they are a class."""
    if band.dtype == np.uint8:
        table = np.full(256, _NO_ID, np.uint8)
        storable = [value for value in values if 0 <= value <= 255]
        table[storable] = [values[value] for value in storable]
        ids = cv2.LUT(band, table)
        if not (ids == _NO_ID).any():
            return ids

    def id_of(value: Any) -> int | None:
        return values.get(value, UNKNOWN if value == raster.nodata or math.isnan(value) else None)

    fix = f"The known values are {join_truncated(sorted(values), 12)}. Correct the file, classes.yaml or data.codes."
    return _look_up(raster, band, id_of, lambda value: f"value {value}", fix)


def _as_bytes(raster: Raster) -> np.ndarray:
    pixels = raster.pixels
    if pixels.dtype == np.uint8 or raster.palette:
        return pixels
    for scale in (1, 257):  # 16-bit colour repeats each byte.
        narrow = np.nan_to_num(pixels // scale).astype(np.uint8)
        if np.array_equal(narrow.astype(int) * scale, pixels):
            return narrow
    raise UserError(f"{raster.path}: its {pixels.dtype} pixels are neither colours nor known class values.")


def _look_up(
    raster: Raster, keys: np.ndarray, id_of: Callable[[Any], int | None], name: Callable[[Any], str], fix: str
) -> np.ndarray:
    starts, lengths = find_runs(keys)
    distinct, kinds = np.unique(keys.ravel()[starts], return_inverse=True)
    ids = [id_of(key) for key in distinct.tolist()]
    if None in ids:
        strange = np.flatnonzero([found is None for found in ids])
        sizes = np.bincount(kinds, lengths)[strange].astype(int)
        commonest = strange[sizes.argmax()]
        row, column = divmod(int(starts[np.argmax(kinds == commonest)]), keys.shape[1])
        others = f", and {len(strange) - 1} others" if len(strange) > 1 else ""
        raise UserError(
            f"{raster.path}: unknown {name(distinct[commonest].item())} on {sizes.max()} pixels, first at "
            f"row {row}, column {column}{others}. {fix}"
        )
    return np.repeat(np.array(ids, np.uint8)[kinds], lengths).reshape(keys.shape)
