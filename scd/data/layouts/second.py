"""SECOND's form: two maps that give classes only where something changed.

Its index labels circulate in two class orders, and only the class shares may tell which.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from scd.config import Order
from scd.data.layouts.base import DecodedLayout, Folders, LabelFiles, Maps, examples
from scd.data.layouts.label_decoder import LabelDecoder, class_values
from scd.data.pairs import Pair, by_folder, evenly_spaced
from scd.data.splits.names import splits_named
from scd.errors import UserError
from scd.legend import SECOND, Legend
from scd.raster.files import Raster
from scd.registry import register_layout

# The stored value of water, ground, low vegetation, tree, building and playground.
CODES: dict[Order, list[int]] = {"A": [1, 2, 3, 4, 5, 6], "B": [4, 2, 1, 3, 5, 6]}
_SHARES_IN_SECOND = np.array([0.013, 0.360, 0.248, 0.078, 0.295, 0.006])
_EXAMPLES_FOR_SHARES = 128


@register_layout("second")
class SecondLayout(DecodedLayout):
    """As SECOND is downloaded, and as each of the toolboxes that use it lays it out."""

    legend = SECOND
    labels: ClassVar[Folders] = (
        ("label1", "label2"),
        ("label1_wo_cm", "label2_wo_cm"),
        ("GT_T1", "GT_T2"),
        ("labelA", "labelB"),
        ("label1_rgb", "label2_rgb"),
        ("GT_T1_COLORED", "GT_T2_COLORED"),
        ("labelA_rgb", "labelB_rgb"),
    )

    def default_legend(self, pairs: Sequence[Pair]) -> Legend | None:
        if self.legend == SECOND and _label_folder(pairs) == "labela":
            raise UserError(
                f"{Path(pairs[0].labels[0]).parents[1]} has Landsat-SCD's folders, whose classes are not SECOND's. "
                "Pass data=landsat_scd, or name the classes in a classes.yaml."
            )
        return self.legend

    def decoder(self, files: LabelFiles, position: int) -> LabelDecoder:
        legend = files.legend
        plain = LabelDecoder(legend.ids_by_colour, class_values(range(1, legend.num_classes + 1)))
        return plain.with_codes(files.config.codes, legend)

    def fit(self, files: LabelFiles) -> None:
        super().fit(files)
        if files.legend == SECOND and not files.config.codes:
            self.order = self._choose_order(files)
            values = class_values(CODES[self.order or "A"])
            self.decoders = {
                name: [replace(one, values=values) for one in both] for name, both in self.decoders.items()
            }

    def decode(self, *labels: np.ndarray) -> Maps:
        label1, label2 = labels
        # Changed where either date has a class, and unknown only where both are.
        larger = np.maximum(label1 + 1, label2 + 1)  # 255 wraps round to 0.
        return label1, label2, larger.clip(max=2) - 1

    def check_outcomes(self, outcomes: np.ndarray) -> None:
        """Read as SECOND's labels, maps with a class everywhere would say that everything changed."""
        before, after, change, pixels = outcomes.T
        if not (change == 0).any() and 2 * pixels[(before == after) & (change == 1)].sum() > pixels[change == 1].sum():
            raise UserError(
                "No training pixel is labelled unchanged, yet most keep their class. "
                "For land-cover maps that are labelled everywhere, pass data=land_cover."
            )

    def _choose_order(self, files: LabelFiles) -> Order | None:
        by_value = [pair for pair in files.pairs if any(one.reads_any_values for one in self.decoders[pair.folder])]
        if not by_value:
            return files.config.order
        order: Order
        if files.config.order:
            order, reason = files.config.order, "as set"
        elif _label_folder(files.pairs) == "gt_t1":
            order, reason = "B", "from the folder names"
        else:
            found = order_from_shares(
                values
                for folder, members in by_folder(evenly_spaced(by_value, _EXAMPLES_FOR_SHARES)).items()
                for position, decoder in enumerate(self.decoders[folder])
                for values in stored_values(members, files.reader(position), decoder)
            )
            order, reason = (found, "from the class shares") if found else ("A", "the default")
            if not found and all(pair.name in files.orders for pair in files.pairs):
                order, reason = files.orders[files.pairs[0].name], "as in training"
        files.notes.append(describe_order("Index labels", order, reason, "data.order"))
        return order


def stored_values(pairs: Sequence[Pair], read: Callable[[Pair], Raster], decoder: LabelDecoder) -> Iterator[np.ndarray]:
    """Those example maps that go by value, through a decoder of order A."""
    for raster in examples(pairs, read, _EXAMPLES_FOR_SHARES) if decoder.reads_any_values else ():
        with suppress(UserError):
            if decoder.reads_values(raster):
                yield decoder(raster)


def order_from_shares(maps: Iterable[np.ndarray]) -> Order | None:
    """The order under which these maps of stored values clearly resemble SECOND, if any."""
    counts = sum((np.bincount(values[::2, ::2].ravel(), minlength=256) for values in maps), np.zeros(256))
    changed = counts[1:7].sum()
    if not changed:
        return None
    # As total variation distances. The two orders themselves lie 0.235 apart.
    distance = {order: np.abs(counts[codes] / changed - _SHARES_IN_SECOND).sum() / 2 for order, codes in CODES.items()}
    nearer, further = sorted(distance, key=distance.__getitem__)
    return nearer if distance[nearer] < 0.25 and distance[further] - distance[nearer] > 0.08 else None


def describe_order(subject: str, order: Order, reason: str, key: str) -> str:
    """A note on which order was chosen, why, and how to choose the other."""
    classes = ", ".join(f"{code} {name}" for code, name in sorted(zip(CODES[order], SECOND.names[1:], strict=True)))
    other = "B" if order == "A" else "A"
    return f"{subject} are read in order {order} ({reason}): {classes}. Override with {key}={other}"


def _label_folder(pairs: Sequence[Pair]) -> str:
    """The name of the first label's folder, above any that divides it by split."""
    folders = Path(pairs[0].labels[0]).parent.parts[-2:]
    return folders[0 if splits_named(folders[-1]) else -1].casefold()
