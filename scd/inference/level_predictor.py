"""From raw images to change levels: by a classifier, or by counting the objects that a change network finds."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from scd.checkpoint import Checkpoint
from scd.data.splits.levels import levels_of
from scd.data.survey.facts import count_predicted_objects
from scd.devices.runtime import Runtime
from scd.errors import UserError
from scd.inference.networks import TorchNetwork
from scd.inference.predictor import Predictor
from scd.models import is_level_classifier
from scd.models.output import ChangeProbabilities


class LevelPrediction(NamedTuple):
    """For each pair: its level from 0, and the chance of change by which it is screened."""

    levels: np.ndarray
    chances: np.ndarray


class LevelPredictor:
    """For a checkpoint that has `levels`.

    A classifier's chance of change is that of any level but the lowest. A change network's is its highest pixel's.
    """

    def __init__(self, checkpoint: Checkpoint, runtime: Runtime) -> None:
        assert checkpoint.description.levels
        self.description, self.levels, self.runtime = checkpoint.description, checkpoint.description.levels, runtime
        is_classifier = is_level_classifier(self.description.model)
        self._network = TorchNetwork(checkpoint, runtime) if is_classifier else Predictor([checkpoint], runtime)

    def __call__(
        self, image1: Tensor, image2: Tensor, nodata: Tensor, true_change: Tensor, by_class: bool = True
    ) -> LevelPrediction:
        """For a batch as a `Predictor` takes it.

        Objects are counted as the truth's are: where `true_change` is known, and `by_class` if it has classes.
        """
        if isinstance(self._network, TorchNetwork):
            probabilities = _level_probabilities(self._network, image1, image2, nodata)
            return LevelPrediction(probabilities.argmax(1), probabilities[:, 1:].sum(1))
        found = self._network.probabilities(image1, image2, nodata)
        predicted = self._network.decode(found if by_class else found.without_classes(), nodata)
        maps = (ids.cpu().numpy() for ids in (*predicted[:2], true_change))
        levels = levels_of(list(map(count_predicted_objects, *maps, strict=True)), self.levels.limits)
        return LevelPrediction(np.array(levels), _highest_chances(found, nodata))

    def chances(self, image1: Tensor, image2: Tensor, nodata: Tensor) -> np.ndarray:
        """The chances alone, for which nothing is decoded or counted."""
        if isinstance(self._network, TorchNetwork):
            return _level_probabilities(self._network, image1, image2, nodata)[:, 1:].sum(1)
        return _highest_chances(self._network.probabilities(image1, image2, nodata), nodata)


@torch.no_grad()
def _level_probabilities(classifier: TorchNetwork, *batch: Tensor) -> np.ndarray:
    (logits,) = classifier(*batch)[:1]
    assert logits is not None
    probabilities = logits.softmax(1).cpu().numpy()
    if not np.isfinite(probabilities).all():
        raise UserError("The classifier's output is not finite. Check for extreme values, or try precision=fp32.")
    return probabilities


def _highest_chances(found: ChangeProbabilities, nodata: Tensor) -> np.ndarray:
    return (found.change[:, 0] * (nodata == 0)).amax((1, 2)).cpu().numpy()
