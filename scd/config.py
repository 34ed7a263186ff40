"""The shape of each command's config, checked once. The defaults are in conf/.

A default here is what a key means in a run folder that was written without it.
"""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    JsonValue,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from scd.plugins import plugin_source
from scd.registry import MODELS

_PACKAGE = Path(__file__).parent
# Inside the package when installed from a wheel, and beside it in a clone.
CONF = next(folder for folder in (_PACKAGE / "conf", _PACKAGE.parent / "conf") if folder.is_dir())

SPLITS = ("train", "val", "test")
DEFAULT_LAYOUT = "second"
MAX_WINDOW = 2048
MAX_CLASSES = 250
MAX_FIGURE_PAIRS = 24
MAX_POINTS = 100_000

# A run may be resumed with other values for these, since they do not change what it learns.
FREE_ON_RESUME = re.compile(
    r"out|plugins|derived|resume|conditions|preview|compare|tracker\..*|trainer\.(device|workers)|data\.(root|classes|im.|label.|samples|.*_list|allow_network)"
)


def as_list(one_or_more: Any) -> list[Any]:
    """A list as it is, None as an empty one, and anything else as a list of one."""
    if one_or_more is None:
        return []
    return one_or_more if isinstance(one_or_more, list) else [one_or_more]


def _expand_home(path: Path) -> Path:
    """Absolute too, so that a run can be resumed from another folder."""
    return Path(os.path.expanduser(path)).absolute()  # noqa: PTH111 - pathlib raises on a folder named ~old.


def _locate_weights(spec: dict[str, Any]) -> dict[str, Any]:
    """A U-Net may also be a name on the hub, `owner/name`, unless a folder is called like its owner."""
    sources = {key: spec[key] for key in ("pretrained", "unet") if isinstance(spec.get(key), str)}
    if spec.get("name") in MODELS.plugins:  # Its words may mean anything.
        sources = {key: source for key, source in sources.items() if _expand_home(Path(source)).exists()}
    if (name := re.fullmatch(r"(\w[\w.-]*)/[\w.-]+", sources.get("unet", ""))) and not Path(name[1]).exists():
        del sources["unet"]
    return spec | {key: str(_expand_home(Path(source))) for key, source in sources.items()}


def _check_pattern(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"not a regular expression: {error}") from error
    return pattern


def _check_ratios(ratios: list[float]) -> list[float]:
    if len(ratios) not in (2, 3) or 0 in ratios[:2]:
        raise ValueError("give train:val or train:val:test, such as 6:2:2")
    return ratios


def _read_codes(codes: Any) -> Any:
    """A file's mapping takes the place of its name, so that a checkpoint holds all of it."""
    if isinstance(codes, str | Path):
        try:
            content = _expand_home(Path(codes)).read_bytes()
            codes = yaml.load(content, yaml.CBaseLoader)
        except (OSError, yaml.YAMLError) as error:
            raise ValueError(f"not a list, a mapping or a YAML file of one: {' '.join(str(error).split())}") from error
        if not codes:
            raise ValueError("the file is empty")
        nodes = yaml.compose(content, yaml.CBaseLoader)  # Loading keeps only the last of a repeated name.
        if isinstance(nodes, yaml.MappingNode) and len(nodes.value) > len(codes):
            raise ValueError("the file names a class twice. Give its codes in one list, as in `changed: [1, 2]`")
    if not isinstance(codes, dict):
        return codes
    return {str(name): [_code(code) for code in as_list(own)] for name, own in codes.items()}


def _code(code: Any) -> int | str:
    """A stored value, or a colour as #rrggbb."""
    if isinstance(code, list | tuple) and len(code) == 3:
        return f"#{bytes(map(int, code)).hex()}"
    if re.fullmatch(r"#[0-9a-fA-F]{6}", str(code)):
        return code.lower()
    if not re.fullmatch(r"-?\d+", str(code)):
        raise ValueError(f"{code!r} is neither a whole number, nor a colour as [red,green,blue] or '#rrggbb'")
    return int(code)


def _check_file_pattern(pattern: str) -> str:
    if "{name}" not in pattern or Path(pattern).is_absolute():
        raise ValueError("give a path under data.root with {name} in it, such as images/{name}_before.png")
    return pattern


UserPath = Annotated[Path, AfterValidator(_expand_home)]
UserPaths = UserPath | Annotated[list[UserPath], Field(min_length=1)]
Side = Annotated[int, Field(ge=32, le=MAX_WINDOW)]
Share = Annotated[float, Field(gt=0, lt=1)]
Chance = Annotated[float, Field(ge=0, le=1)]
# To be derived from the dataset.
Auto = Literal["auto"]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Ratios = Annotated[
    list[NonNegativeFloat],
    BeforeValidator(lambda value: value.split(":") if isinstance(value, str) else value),
    AfterValidator(_check_ratios),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|mps|cuda(:\d+)?)$")]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Score = Literal["SeK", "F_scd", "mIoU", "Kappa", "OA", "Score", "change_F1"]
# Hydra reads a name such as 2024 as a number.
Text = Annotated[str, BeforeValidator(lambda value: str(value) if isinstance(value, int | float) else value)]
Order = Literal["A", "B"]
Measure = Literal["softmax", "dirichlet_mean", "dirichlet_variance"]
Bands = Annotated[list[PositiveInt], Field(min_length=1)]
# NaN is no-data in any case.
NoData = Annotated[float | None, BeforeValidator(lambda value: None if value != value else value)]
Codes = Annotated[list[int] | dict[str, list[int | str]], BeforeValidator(_read_codes)]
FilePatterns = Annotated[list[Annotated[str, AfterValidator(_check_file_pattern)]], BeforeValidator(as_list)]
_for_both_dates = BeforeValidator(lambda value: value if isinstance(value, list | tuple) else (value, value))
Scales = Annotated[tuple[PositiveFloat, PositiveFloat], _for_both_dates]
Offsets = Annotated[tuple[float, float], _for_both_dates]
MaskKind = Literal["auto", "plain", "scl", "qa_pixel"]
Transform = Annotated[dict[str, JsonValue], BeforeValidator(lambda one: {"name": one} if isinstance(one, str) else one)]
Plugins = Annotated[list[Annotated[str, AfterValidator(plugin_source)]], BeforeValidator(as_list)]
ModelSpec = Annotated[dict[str, Any], AfterValidator(_locate_weights)]


class Section(BaseModel):
    """A part of a config: frozen, finite, and without unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Reading(Section):
    """How files become samples. A checkpoint keeps these, and None takes the checkpoint's value."""

    layout: str | None = None
    order: Order | None = None
    codes: Codes | None = None
    im1_pattern: FilePatterns | None = None
    im2_pattern: FilePatterns | None = None
    label_pattern: FilePatterns | None = None
    bands: Bands | None = None
    nodata: NoData = None
    find_fill: bool | None = None
    scale: Scales | None = None
    offset: Offsets | None = None
    window: Side | None = None
    exclude: Pattern | None = None


class SyntheticConfig(Section):
    """How many made-up pairs `data=synthetic` writes, and their side."""

    pairs: Annotated[int, Field(ge=2)]
    size: Side


class DataConfig(Reading):
    """The keys under `data.`: where a dataset lies, how it is read, and how it is split."""

    root: UserPath | None
    im1: UserPaths | None
    im2: UserPaths | None
    label1: UserPath | None
    label2: UserPath | None
    samples: UserPath | None = None
    fields: Annotated[list[Text], BeforeValidator(as_list), Field(min_length=1, max_length=2)] | None = None
    classes: UserPath | None
    train_list: UserPath | None
    val_list: UserPath | None
    test_list: UserPath | None
    val_fraction: Share
    ratios: Ratios | None
    place: Pattern | None
    levels: Annotated[int, Field(ge=2, le=5)]
    split_seed: Seed
    fold: NonNegativeInt | None = None
    folds: Annotated[int, Field(ge=3, le=100)] = 5
    labelled: PositiveInt | None = None
    sampling: Literal["uniform", "change", "rare"]
    spectral_labels: bool = True
    synthetic: SyntheticConfig | None
    allow_network: bool = False

    @model_validator(mode="after")
    def _fold_exists(self) -> DataConfig:
        if self.fold is not None and self.fold >= self.folds:
            raise ValueError(f"with data.folds={self.folds}, data.fold counts from 0 to {self.folds - 1}")
        return self

    @property
    def lists(self) -> dict[str, Path]:
        paths = zip(SPLITS, (self.train_list, self.val_list, self.test_list), strict=True)
        return {split: path for split, path in paths if path}

    @property
    def pattern_folders(self) -> list[Path]:
        """Those under the root that the patterns start in."""
        patterns = [Path(one) for own in (self.im1_pattern, self.im2_pattern, self.label_pattern) for one in own or ()]
        return [self.root / one.parts[0] for one in patterns if self.root and len(one.parts) > 1]

    @property
    def reading(self) -> Reading:
        return Reading(**{key: getattr(self, key) for key in Reading.model_fields})

    def read_like(self, training: Reading) -> DataConfig:
        """Fill what is unset from a checkpoint. Only its bands carry over to another layout."""
        keys = Reading.model_fields if self.layout in (None, training.layout) else ["bands"]
        return self.model_copy(update={key: getattr(training, key) for key in keys if getattr(self, key) is None})


class LossConfig(Section):
    """Each term's weight. These defaults are `loss=published`. Plug-ins' terms are further keys."""

    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, NonNegativeFloat] = Field(init=False)

    change: NonNegativeFloat = 1.0
    dice: NonNegativeFloat = 0.0
    lovasz: NonNegativeFloat = 0.0
    deep_supervision: NonNegativeFloat = 0.0
    distillation: NonNegativeFloat = 1.0
    semantic: NonNegativeFloat = 1.0
    semantic_dice: NonNegativeFloat = 0.0
    # The paper's switch, or any other weight.
    consistency: Annotated[bool | NonNegativeFloat, Field(union_mode="left_to_right")] = True
    pseudo_labels: NonNegativeFloat = 0.0
    outlines: NonNegativeFloat = 0.0
    balanced_change: bool = True

    @property
    def weights(self) -> dict[str, float]:
        """Of the terms that are on."""
        return {name: weight for name, weight in self.plain().items() if weight and name != "balanced_change"}


class AugmentConfig(Section):
    """The keys under `augment.`."""

    turns_and_flips: bool
    crop: Side | Auto | None
    final_crop: Side | Auto | None = None
    final_share: Chance = 0.25
    on_change: Chance | Auto = 0.0
    paste: Chance = 0.0
    patchwork: Annotated[int, Field(ge=0, le=8)] = 0
    warp: Chance | Auto = 0.0
    brightness_jitter: NonNegativeFloat | Auto = 0.0
    swap_dates: bool = False
    mix: Chance = 0.0
    colour_jitter: Annotated[float, Field(ge=0, le=0.5)] | Auto = 0.0
    transforms: Annotated[list[Transform], BeforeValidator(as_list)] = []


class OptimConfig(Section):
    """The keys under `optim.`."""

    name: Literal["sgd", "adamw"]
    lr: PositiveFloat
    momentum: Annotated[float, Field(ge=0, lt=1)]
    weight_decay: NonNegativeFloat
    schedule: Literal["poly", "cosine"] = "poly"
    power: NonNegativeFloat
    warmup: Annotated[float, Field(ge=0, lt=1)] = 0.0
    encoder_share: NonNegativeFloat = 1.0


class TrainerConfig(Section):
    """The keys under `trainer.`."""

    epochs: PositiveInt | Auto
    steps: PositiveInt | Auto | None = None
    batch_size: PositiveInt
    device: Device
    precision: Precision
    workers: NonNegativeInt | None
    accumulate: PositiveInt
    clip_norm: PositiveFloat | None
    ema: Share | None
    patience: PositiveInt | None
    max_minutes: PositiveFloat | None
    freeze_norms: Share | None = None
    tune_threshold: bool = False
    select_by: Score = "F_scd"


class TrackerConfig(Section):
    """The keys under `tracker.`: where a run appears in W&B."""

    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None
    group: str | None
    name: str | None


class Job(Section):
    """The keys that every command has."""

    out: UserPath | None
    plugins: Plugins = []


class DataJob(Job):
    """Those of a command that reads a dataset."""

    data: DataConfig


class LearningJob(DataJob):
    """Those of a command that trains, and can be resumed."""

    optim: OptimConfig
    trainer: TrainerConfig
    tracker: TrackerConfig
    seed: Seed
    resume: UserPath | None


class UNetConfig(Section):
    """The size of the U-Net that `scd pretrain` trains."""

    widths: Annotated[list[Annotated[int, Field(gt=0, multiple_of=8)]], Field(min_length=1, max_length=7)]
    layers: PositiveInt


class CropConfig(AugmentConfig):
    """Augmentation for pretraining, which always crops."""

    crop: Side
    colour_jitter: Annotated[float, Field(ge=0, le=0.5)] = 0.0


class PretrainConfig(LearningJob):
    """The keys of `scd pretrain`."""

    unet: UNetConfig
    augment: CropConfig


class TrainConfig(LearningJob):
    """The keys of `scd train`."""

    model: ModelSpec
    loss: LossConfig
    augment: AugmentConfig
    init: UserPath | None
    teacher: UserPaths | None = None
    conditions: UserPath | None
    preview: bool
    # The keys whose values were derived from the dataset.
    derived: list[str] = []
    compare: bool


class EvaluateConfig(DataJob):
    """The keys of `scd evaluate`."""

    checkpoint: UserPaths | None
    predictions: UserPath | None
    prediction_order: Order | None
    prediction_codes: Codes | None
    split: Literal["train", "val", "test", "all"] | None
    conditions: UserPath | None
    strict: bool
    flips: bool
    threshold: Share | None
    save_maps: bool
    tracker: TrackerConfig
    device: Device
    precision: Precision | None


class PredictConfig(Job):
    """The keys of `scd predict`."""

    method: Literal["network", "irmad"]
    checkpoint: UserPaths | None
    screen: UserPath | None
    before: UserPaths | None
    after: UserPaths | None
    bands: Bands | None
    nodata: NoData
    find_fill: bool
    scale: Scales
    offset: Offsets
    align: bool
    allow_network: bool
    mask: UserPaths | None
    mask_kind: MaskKind
    aoi: tuple[float, float, float, float] | UserPath | None
    pixel_size: PositiveFloat | None
    match_values: bool
    strict: bool
    tile: Annotated[int, Field(ge=64, le=MAX_WINDOW)]
    overlap: NonNegativeInt
    flips: bool
    threshold: Share | None
    uncertainty: Measure
    device: Device
    precision: Precision | None
    min_area: NonNegativeFloat
    geojson: bool
    zones: UserPath | None
    zone_field: Text | None

    @field_validator("overlap")
    @classmethod
    def _within_half_a_tile(cls, overlap: int, known: ValidationInfo) -> int:
        if 2 * overlap > known.data.get("tile", MAX_WINDOW):
            raise ValueError("it can be half of tile at most")
        return overlap


class SampleConfig(Job):
    """The keys of `scd sample`."""

    map: UserPath | None
    points: Annotated[int, Field(ge=20, le=MAX_POINTS)]
    seed: Seed


class AssessConfig(Job):
    """The keys of `scd assess`."""

    map: UserPath | None
    reference: UserPath | None
    zones: UserPath | None
    zone_field: Text | None


class ExportConfig(DataJob):
    """The keys of `scd export`."""

    checkpoint: UserPath | None
    int8: bool


class CompareConfig(Job):
    """The keys of `scd compare`."""

    runs: UserPaths | None
    quoted: UserPath | None
    names: Annotated[dict[Text, Text], BeforeValidator(lambda names: names or {})]
    baseline: str | None
    score: Score | None
    columns: Annotated[list[str], BeforeValidator(as_list)]
    profile: bool
    size: Side
    figure: bool
    pairs: Annotated[list[Text], BeforeValidator(as_list)]
    rows: Annotated[int, Field(ge=1, le=MAX_FIGURE_PAIRS)]
    errors: bool
    tracker: TrackerConfig


class ProfileConfig(Job):
    """The keys of `scd profile`."""

    model: ModelSpec
    checkpoint: UserPath | None
    size: Side
    classes: Annotated[int, Field(ge=1, le=MAX_CLASSES)]
    bands: PositiveInt
    device: Device
    precision: Precision

    @model_validator(mode="before")
    @classmethod
    def _without_recipe(cls, values: dict[str, Any]) -> dict[str, Any]:
        """A model brings its recipe, which a profile has no use for."""
        return {key: value for key, value in values.items() if key not in ("loss", "augment", "optim", "trainer")}


def implied_settings(section: type[Section] = TrainConfig, prefix: str = "") -> dict[str, Any]:
    """By dotted key, the values that a run had for the keys that its files lack."""
    implied: dict[str, Any] = {}
    for key, field in section.model_fields.items():
        if isinstance(field.annotation, type) and issubclass(field.annotation, Section):
            implied |= implied_settings(field.annotation, f"{prefix}{key}.")
        elif not field.is_required() and key not in ("plugins", "derived"):
            implied[f"{prefix}{key}"] = field.default
    return implied
