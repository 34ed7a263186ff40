"""All that a checkpoint says of its network, beside the weights."""

from base64 import b64decode, b64encode
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any

from pydantic import JsonValue, PositiveFloat, PositiveInt, TypeAdapter

from scd.config import DEFAULT_LAYOUT, Order, Precision, Reading, Share
from scd.data.imagery import Imagery
from scd.data.normalisation import Normalisation
from scd.data.splits.leaks import Seen, Trace
from scd.data.survey.facts import Place
from scd.errors import UserError, validation_errors
from scd.legend import Legend
from scd.raster.images import RGB, ImageOptions
from scd.registry import LAYOUTS

FORMAT = "scd"
VERSION = 3


@dataclass(frozen=True)
class Provenance:
    """What a network was trained on, and how.

    `splits` has each pair's fingerprint, by split and key. `drawn` says that the dataset's own folders and lists
    would not give these splits again. `checksum` covers their labels too, which were read in `order`. `inherited`
    has the fingerprints that a fine-tuned network's ancestors trained on, and `windows` every size at which
    fingerprints were taken. `history` has a record for each finished epoch. `origin` has scd's version, and hashes
    of the code and the data. `sketches` and `ground` are the thumbnails and footprints of all pairs that were trained
    on. `own_splits` are those that the dataset settled itself, and `unused` its pairs that are in no split.
    """

    splits: dict[str, dict[str, str]]
    drawn: bool
    checksum: str
    order: Order | None
    inherited: list[str]
    windows: list[int | None]
    device: str
    precision: Precision
    seed: int
    settings: dict[str, JsonValue]
    history: list[dict[str, int | float | None]]
    origin: dict[str, str] = field(default_factory=dict)
    sketches: list[str] = field(default_factory=list)
    ground: list[tuple[Place, tuple[int, int, int, int]]] = field(default_factory=list)
    own_splits: list[str] | None = None
    unused: list[str] | None = None

    @property
    def epoch(self) -> int:
        return len(self.history)

    @property
    def trained_on(self) -> set[str]:
        return {*self.splits["train"].values(), *self.inherited}

    @property
    def seen(self) -> Seen:
        """All that the pairs which it learned from are known by."""
        traces = [*map(Trace, self.trained_on), *(Trace("", b64decode(sketch)) for sketch in self.sketches)]
        return Seen([*traces, *(Trace("", b"", *footprint) for footprint in self.ground)], self.windows)

    def having_seen(self, *more: Seen) -> Provenance:
        """With what its starting weights, its teachers or its fellows in an ensemble have learned from."""
        traces = [trace for seen in (self.seen, *more) for trace in seen.traces]
        return replace(
            self,
            inherited=sorted({trace.fingerprint for trace in traces} - {"", *self.splits["train"].values()}),
            windows=list(dict.fromkeys(window for seen in (*more, self.seen) for window in seen.windows)),
            sketches=sorted({b64encode(trace.sketch).decode() for trace in traces if trace.sketch}),
            ground=sorted({(trace.place, trace.window) for trace in traces if trace.place}),
        )


@dataclass(frozen=True)
class Levels:
    """`limits` are the most objects in each change level but the last, in pairs of about `side` px.

    As a screen, the network passes a part of that size whose chance of change is `cut_off` or more.
    """

    limits: list[int]
    side: PositiveInt
    cut_off: float = 0.0

    def hold_for(self, side: int) -> bool:
        """Whether pairs of this size have about as many objects, and as high a chance of change."""
        return 3 / 4 < side / self.side < 4 / 3


@dataclass(frozen=True)
class CheckpointMetadata:
    """What rebuilds a network and prepares its inputs: architecture, classes, normalisation and threshold.

    `model` is a registered name with plain arguments. A pixel has changed above the probability `threshold`.
    `pixel_size` is the training data's in metres, if known. `same_class_change` says whether a class can change into
    itself. Imported weights have no `provenance`, and neither they nor those before version 3 have `imagery`.
    A level classifier has `levels`, and so has a change network that serves as one.
    """

    model: dict[str, Any]
    legend: Legend
    normalisation: Normalisation
    formats: tuple[str, str] = ("3 bands of uint8", "3 bands of uint8")
    reading: Reading = field(default_factory=Reading)
    provenance: Provenance | None = None
    threshold: Share = 0.5
    pixel_size: PositiveFloat | None = None
    imagery: Imagery | None = None
    same_class_change: bool = True
    levels: Levels | None = None

    @property
    def image_options(self) -> ImageOptions:
        """What reading must know to give the network images like its own."""
        if imagery := self.imagery:
            return ImageOptions(colours=imagery.colours, nodata_needs_both_dates=imagery.nodata_needs_both_dates)
        layout = LAYOUTS[self.reading.layout or DEFAULT_LAYOUT].target
        return ImageOptions(
            colours=None if self.reading.bands else RGB, nodata_needs_both_dates=layout.nodata_needs_both_dates
        )

    def plain(self) -> dict[str, Any]:
        parts = {key: vars(part) for key, part in vars(self).items() if is_dataclass(part)}
        return {"format": FORMAT, "version": VERSION, **vars(self), **parts, "reading": self.reading.plain()}

    @staticmethod
    def parse(content: Any) -> CheckpointMetadata:
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise UserError("neither a checkpoint of scd nor a state dict of the published Bi-SRNet or SSCD-l.")
        if (version := content.get("version")) not in range(1, VERSION + 1):
            raise UserError(f"its format is version {version}, and this scd reads up to {VERSION}. Upgrade scd.")
        if version in (1, 2) and str(content.get("model", {}).get("name")).startswith("pyramid_"):
            content = content | {"model": {"downscale": 1, "upsample_patches": False} | content["model"]}
        with validation_errors():
            return TypeAdapter(CheckpointMetadata).validate_python(content)
