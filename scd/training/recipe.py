"""Fitting a recipe to its dataset: each key that is `auto` follows from what the survey knows of the training pairs."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from scd.config import TrainConfig
from scd.data.normalisation import Normalisation
from scd.data.survey.facts import PairFacts
from scd.metadata import CheckpointMetadata
from scd.outputs.run_folder import flatten

AUTO = "auto"
KEYS = (
    "model.downscale",
    "model.half_turn",
    "augment.crop",
    "augment.final_crop",
    "augment.on_change",
    "augment.warp",
    "augment.colour_jitter",
    "augment.brightness_jitter",
    "trainer.steps",
    "trainer.epochs",
)

# In the pixels that the network works on.
_CROP, _LEAST_IMAGE, _LEAST_OBJECT = 128, 256, 8
_STEPS_FOR_ONE_BATCH, _PIXELS_IN_A_BATCH = 370, 8 * _CROP**2
_VALIDATIONS = 10
_RARE = 0.2


def fitted_recipe(
    config: TrainConfig, facts: Sequence[PairFacts], classes: int, start: CheckpointMetadata | None
) -> TrainConfig:
    """`config` without `auto`, and with those keys listed in `derived`. `start` is a checkpoint to fine-tune."""
    values = flatten(config.plain())
    derived = [key for key in KEYS if values.get(key) == AUTO]

    def settle(key: str, value: Any) -> Any:
        if key in derived:
            values[key] = value
        return values.get(key)

    side = int(np.median([min(one.height, one.width) for one in facts]))
    model = fitted_model(config.model, start.model.get("downscale", 1) if start else _downscale(facts, side))
    values |= flatten(model, "model.")
    downscale = model.get("downscale") or 1
    crop = settle("augment.crop", _CROP * downscale if side > _CROP * downscale else None)
    # Nearly every pixel of a small crop sees its edge, and few of a whole image do. A user's own crop stays.
    settle("augment.final_crop", min(2 * crop, side) if crop and "augment.crop" in derived else None)
    changed = sum(one.pixels_with_change(1) for one in facts)
    labelled = changed + sum(one.pixels_with_change(0) for one in facts)
    # Enough that about a third of all crops' pixels have changed or lie near change, and never all.
    settle("augment.on_change", round(float(np.clip(0.8 - 1.3 * changed / labelled, 0.2, 0.7)), 1) if crop else 0.0)
    # Rare change is drawn so often that a network would learn each object by heart.
    settle("augment.warp", 0.7 if changed / labelled < _RARE else 0.0)
    # Classes are known by their colours. Change alone must be told from other light, and gains from more jitter.
    spread = _spread_of_light(facts) if classes == 1 else 0
    settle("augment.colour_jitter", round(float(np.clip(spread / 2, 0.1, 0.3)), 2))
    settle("augment.brightness_jitter", round(float(np.clip(spread / 2, 0, 0.3)), 2))

    if config.trainer.epochs == AUTO:
        # More data needs more steps, but fewer passes.
        passes_worth = labelled / downscale**2 / _PIXELS_IN_A_BATCH
        steps = settle("trainer.steps", max(100, round(_STEPS_FOR_ONE_BATCH * math.sqrt(passes_worth), -2)))
        settle("trainer.epochs", min(_VALIDATIONS, steps) if steps else 50)
    elif "augment.crop" in derived:  # The user's epochs are passes over the data, as far as the crop is ours.
        pixels = sum(one.height * one.width for one in facts)
        batch = config.trainer.batch_size * config.trainer.accumulate
        steps_for_a_pass = pixels / (batch * (crop**2 if crop else pixels / len(facts)))
        settle("trainer.steps", config.trainer.epochs * math.ceil(steps_for_a_pass))
    else:
        settle("trainer.steps", None)

    plain = config.plain()
    for section, _, name in (key.partition(".") for key in derived):
        plain[section][name] = values[f"{section}.{name}"]
    return config.model_validate(plain | {"derived": derived or config.derived})


def fitted_model(spec: dict[str, Any], downscale: int = 1) -> dict[str, Any]:
    """A model's config without `auto`. `downscale` is what the data suggests, if there is any."""
    if spec.get("downscale") == AUTO:
        spec = spec | {"downscale": downscale}
    # A second view costs a third of what the smaller size saves.
    return spec | {"half_turn": spec.get("downscale") != 1} if spec.get("half_turn") == AUTO else spec


def _downscale(facts: Sequence[PairFacts], side: int) -> int:
    """Half size shows twice as far for the same work, if the images and nearly all that changed are large enough."""
    powers = max(len(one.objects) for one in facts)
    pixels = sum(np.pad(one.objects, (0, powers - len(one.objects))) for one in facts) * 2.0 ** np.arange(powers)
    in_small_objects = pixels[: int(math.log2((2 * _LEAST_OBJECT) ** 2))].sum() / pixels.sum()
    return 2 if side >= 2 * _LEAST_IMAGE and in_small_objects < 0.1 else 1


def _spread_of_light(facts: Sequence[PairFacts]) -> float:
    """How far a pair's dates differ in brightness, in standard deviations of the pixels."""
    normalisation = Normalisation.measure(facts, pooled=True)
    means = np.array([one.moments[:, 0] for one in facts if one.valid])
    return float(np.sqrt(np.mean(((means[:, 1] - means[:, 0]) / normalisation.std[0]) ** 2)))
