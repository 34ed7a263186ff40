"""The shape of each command's config, checked once. The defaults, with their meanings, are in conf/."""

import os
import re
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

SPLITS = ("train", "val", "test")
MAX_WINDOW = 2048


def _expand_home(path: Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 - pathlib raises on a folder named ~old.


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


UserPath = Annotated[Path, AfterValidator(_expand_home)]
Pattern = Annotated[str, AfterValidator(_check_pattern)]
Ratios = Annotated[
    list[NonNegativeFloat],
    BeforeValidator(lambda value: value.split(":") if isinstance(value, str) else value),
    AfterValidator(_check_ratios),
]
Seed = Annotated[int, Field(ge=0, lt=2**32)]
Device = Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")]
Precision = Literal["auto", "fp32", "bf16", "fp16"]
Order = Literal["A", "B"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    def plain(self) -> dict[str, Any]:
        return self.model_dump(mode="json")


class Reading(Section):
    """How files become samples. A checkpoint keeps these, and None takes the checkpoint's value."""

    layout: Literal["second", "landsat_scd", "hi_ucd", "hrscd", "binary", "land_cover"] | None = None
    order: Order | None = None
    codes: list[int] | None = None
    bands: Annotated[list[PositiveInt], Field(min_length=1)] | None = None
    nodata: float | None = None
    window: Annotated[int, Field(ge=32, le=MAX_WINDOW)] | None = None
    exclude: Pattern | None = None


class SyntheticConfig(Section):
    pairs: Annotated[int, Field(ge=2)]
    size: Annotated[int, Field(ge=32, le=MAX_WINDOW)]


class DataConfig(Reading):
    root: UserPath | None
    im1: UserPath | None
    im2: UserPath | None
    label1: UserPath | None
    label2: UserPath | None
    classes: UserPath | None
    train_list: UserPath | None
    val_list: UserPath | None
    test_list: UserPath | None
    val_fraction: Annotated[float, Field(gt=0, lt=1)]
    ratios: Ratios | None
    place: Pattern | None
    levels: Annotated[int, Field(ge=2, le=5)]
    split_seed: Seed
    sampling: Literal["uniform", "change", "rare"]
    synthetic: SyntheticConfig | None

    @property
    def lists(self) -> dict[str, Path]:
        paths = zip(SPLITS, (self.train_list, self.val_list, self.test_list), strict=True)
        return {split: path for split, path in paths if path}

    @property
    def reading(self) -> Reading:
        return Reading(**{key: getattr(self, key) for key in Reading.model_fields})

    def read_like(self, training: Reading) -> "DataConfig":
        """Fill what is unset from a checkpoint. Only its bands carry over to another layout."""
        keys = Reading.model_fields if self.layout in (None, training.layout) else ["bands"]
        return self.model_copy(update={key: getattr(training, key) for key in keys if getattr(self, key) is None})


class LossConfig(Section):
    consistency: bool
    balanced_change: bool


class AugmentConfig(Section):
    turns_and_flips: bool
    crop: Annotated[int, Field(ge=32, le=MAX_WINDOW)] | None


class OptimConfig(Section):
    name: Literal["sgd", "adamw"]
    lr: PositiveFloat
    momentum: Annotated[float, Field(ge=0, lt=1)]
    weight_decay: NonNegativeFloat
    power: NonNegativeFloat


class TrainerConfig(Section):
    epochs: PositiveInt
    batch_size: PositiveInt
    device: Device
    precision: Precision
    workers: NonNegativeInt | None


class TrackerConfig(Section):
    mode: Literal["offline", "online", "disabled"]
    project: str
    entity: str | None
    group: str | None
    name: str | None


class Job(Section):
    out: UserPath | None
    data: DataConfig


class TrainConfig(Job):
    model: dict[str, Any]
    loss: LossConfig
    augment: AugmentConfig
    optim: OptimConfig
    trainer: TrainerConfig
    tracker: TrackerConfig
    seed: Seed
    preview: bool


class EvaluateConfig(Job):
    checkpoint: UserPath | None
    predictions: UserPath | None
    prediction_order: Order | None
    split: Literal["train", "val", "test", "all"] | None
    flips: bool
    save_maps: bool
    device: Device
    precision: Precision | None
