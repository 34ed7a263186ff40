"""A dataset on disk: its legend, pairs and splits."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from scd.config import SPLITS, DataConfig, Order
from scd.data.layouts.layout import BINARY, LAYOUTS, find_pairs
from scd.data.layouts.probing import fit_reader
from scd.data.pairs import Pair
from scd.data.splits.drawing import Splits, draw_splits, places
from scd.data.splits.lists import apply_lists, find_lists
from scd.data.splits.windows import choose_window, cut_into_windows
from scd.data.survey.cache import survey
from scd.data.survey.facts import PairFacts
from scd.errors import DataFaults, UserError, join_truncated
from scd.legend import Legend, read_legend
from scd.terminal import say


class DatasetFiles:
    """Opening one lists its files and looks at a few. `check` reads the pairs that a job needs.

    `legend` serves if the dataset has no classes.yaml, in place of its preset's. `orders` gives, by name, the class
    order in which pairs were read before, and serves if their files do not tell.
    """

    def __init__(self, config: DataConfig, legend: Legend | None = None, orders: Mapping[str, Order] = {}) -> None:
        self.config = config = config.model_copy(update={"layout": config.layout or "second"})
        self.notes: list[str] = []
        self.faults: list[str] = []
        self.facts: dict[Pair, PairFacts] = {}
        self._surveyed: set[Pair] = set()
        layout = LAYOUTS[config.layout or "second"]
        self.pairs = find_pairs(config, layout, self.notes, self.faults)
        self.legend = self._choose_legend(legend, layout.legend)
        is_own_scene = config.layout == "land_cover" and len(self.pairs) == 1
        if window := config.window or choose_window(self.pairs, is_own_scene):
            self.pairs = cut_into_windows(self.pairs, window)
        self.window = window if any(pair.window for pair in self.pairs) else None
        if self.window:
            self.notes.append(f"Scenes are read as {len(self.pairs)} windows of {window} px (data.window).")
        self.reader, self.order = fit_reader(self.pairs, config, self.legend, orders, self.notes)
        self.declared = self._declared_splits()
        for note in self.notes:
            say(note)

    @property
    def declared_pairs(self) -> list[Pair]:
        """All but those that the lists leave out."""
        return [pair for pairs in self.declared.values() for pair in pairs]

    @property
    def draws_splits(self) -> bool:
        """Whether `splits` must draw some, since the folders and lists do not settle them."""
        return self._redraws or ("train" in self.declared and "val" not in self.declared)

    def keep_change_only(self) -> None:
        """For a binary model."""
        if self.legend.num_classes > 1:
            self.legend, self.reader = BINARY, replace(self.reader, change_only=True)

    def survey(self, pairs: Sequence[Pair]) -> None:
        """Add the pairs to `facts`, or their faults to `faults`."""
        if new := [pair for pair in pairs if pair not in self._surveyed]:
            self.facts |= survey(new, self.reader, self.faults)
            self._surveyed.update(new)

    def check(self, pairs: Sequence[Pair]) -> None:
        """Survey the pairs, and raise every fault known so far."""
        self.survey(pairs)
        if self.faults:
            raise DataFaults(self.faults)

    def splits(self) -> Splits:
        """The sound pairs of each split: as declared, with val held out of train if need be, or by `ratios`."""
        self.survey(self.declared_pairs)
        splits = {split: self.usable(pairs) for split, pairs in self.declared.items()}
        config = self.config
        if not self.draws_splits:
            return splits
        if self._redraws:
            pool, ratios = self.usable(self.pairs), dict(zip(SPLITS, config.ratios or (), strict=False))
            splits = {}
        else:
            pool, ratios = splits["train"], {"train": 1 - config.val_fraction, "val": config.val_fraction}
        facts = {pair: self.facts[pair] for pair in pool}
        splits |= draw_splits(facts, ratios, config.place, config.levels, config.split_seed)
        return {split: splits[split] for split in SPLITS if split in splits}

    def warnings(self, splits: Splits) -> list[str]:
        """What makes scores on these splits doubtful."""
        warnings = []
        for split, pairs in splits.items():
            if not any(self.facts[pair].pixels_with_change(1) for pair in pairs):
                warnings.append(f"No pixel of {split} is labelled as changed. In index labels, 255 means unlabelled.")
        if self.config.place and "train" in splits:
            found = {split: set(places(pairs, self.config.place)) for split, pairs in splits.items()}
            trained = found.pop("train")
            warnings += [
                f"{split} shares {len(own & trained)} of its {len(own)} places with train, which inflates its "
                "scores. Split by place with data.ratios=6:2:2"
                for split, own in found.items()
                if own & trained
            ]
        return warnings

    @property
    def _redraws(self) -> bool:
        return bool(self.config.ratios) and not self.config.lists

    def usable(self, pairs: Sequence[Pair]) -> list[Pair]:
        """Without the faulty pairs, and the windows outside a scene's labelled area."""
        return [p for p in pairs if p in self.facts and (p.window is None or self.facts[p].has_labels)]

    def _choose_legend(self, given: Legend | None, preset: Legend | None) -> Legend:
        config = self.config
        folder = config.root or Path(self.pairs[0].files[2]).parent
        # A split folder given as the root still has its dataset's classes.
        folders = [folder, folder.resolve().parent] if folder.resolve().name.casefold() in SPLITS else [folder]
        found = (path for one in folders for path in sorted(one.glob("[Cc][Ll][Aa][Ss][Ss][Ee][Ss].*")))
        names = ("classes.yaml", "classes.yml", "classes.yaml.txt")
        if path := config.classes or next((path for path in found if path.name.casefold() in names), None):
            if not path.is_file():
                raise UserError(f"data.classes: {path} is not a file.")
            legend = read_legend(path)
            if (
                config.layout in ("binary", "landsat_scd", "hi_ucd")
                and preset
                and len(preset.names) != len(legend.names)
            ):
                raise UserError(f"{path}: it names {legend.num_classes} classes; this layout has {preset.num_classes}.")
            return legend
        if given:
            return given
        if preset is None:
            raise UserError(f"{folder} has no classes.yaml to name the classes. Add one, or set data.classes=FILE.")
        if config.layout == "second" and Path(self.pairs[0].files[2]).parent.name.casefold() == "labela":
            raise UserError(
                f"{folder} has Landsat-SCD's folders, whose classes are not SECOND's. "
                "Pass data=landsat_scd, or name the classes in a classes.yaml."
            )
        return preset

    def _declared_splits(self) -> Splits:
        """The user's lists come first, then the dataset's, then its folders. With none, everything is train."""
        config = self.config
        own = find_lists(config.root, but=config.lists) if config.root and not self._redraws else {}
        assigned: dict[Pair, str] = {}
        for lists in (own, config.lists):
            for split, pairs in apply_lists(lists, self.pairs, config.exclude, self.faults).items():
                assigned |= dict.fromkeys(pairs, split)
        lists = own | config.lists
        splits: Splits = {split: [] for split in SPLITS}
        for pair in self.pairs:
            if pair in assigned or (pair.folder or "train") not in lists:
                splits[assigned.get(pair, pair.folder or "train")].append(pair)
        if lists:
            unused = len(self.pairs) - sum(map(len, splits.values()))
            self.notes.append(
                f"Splits follow the lists {join_truncated(lists.values())}"
                + (f"; {unused} pairs are in none." if unused else ".")
            )
        return {split: pairs for split, pairs in splits.items() if pairs}
