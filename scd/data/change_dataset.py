"""Any layout as a torch Dataset, for a training loop of one's own."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
import yaml
from torch import Tensor

from scd.config import CONF, DataConfig
from scd.data.dataset import DatasetFiles
from scd.data.normalisation import Normalisation
from scd.data.sample import Sample
from scd.data.splits.checked import training_splits
from scd.errors import UserError, join_truncated, validation_errors
from scd.registry import LAYOUTS


class ChangeDataset(torch.utils.data.Dataset[Sample[Tensor]]):
    """One split of a dataset on disk, with the checks, the splits and the leak guards of `scd train`.

    `layout` is what `data=` takes, and `keys` are those under `data.`. `split` is train, val, test or all. An item is
    a `Sample` of tensors: (H, W, bands) images in their files' own values, and (H, W) uint8 maps. `transform` gets
    and returns that `Sample` as NumPy arrays.
    """

    def __init__(
        self,
        root: str | Path | None = None,
        split: str = "train",
        layout: str = "second",
        transform: Callable[[Sample[np.ndarray]], Sample[np.ndarray]] | None = None,
        **keys: Any,
    ) -> None:
        with validation_errors("data."):
            config = DataConfig.model_validate(_preset(layout) | keys | {"root": root})
        self.files, self.split, self.transform = DatasetFiles(config), split, transform
        self.legend = self.files.legend
        if split != "all" and "train" in self.files.declared:
            self.splits = training_splits(self.files)[0]
        else:
            self.files.check(self.files.declared_pairs)
            self.splits = {name: self.files.usable(pairs) for name, pairs in self.files.declared.items()}
        if split not in (*self.splits, "all"):
            raise UserError(f"split={split!r}: the dataset has only {join_truncated(self.splits)}, and all.")
        self.pairs = [pair for name, pairs in self.splits.items() if split in (name, "all") for pair in pairs]

    @cached_property
    def normalisation(self) -> Normalisation:
        """The training split's. Called with a batch's `image1`, `image2` and `nodata`, it gives a network's inputs."""
        return Normalisation.measure([self.files.facts[pair] for pair in self.splits.get("train", self.pairs)])

    def __len__(self) -> int:
        return len(self.pairs)

    def __getitem__(self, index: int) -> Sample[Tensor]:
        sample = self.files.reader(self.pairs[index])
        # Copies: a binary dataset's three maps are one array.
        return Sample(
            *(torch.from_numpy(array.copy()) for array in (self.transform(sample) if self.transform else sample))
        )


def _preset(name: str) -> dict[str, Any]:
    """The keys that `data=NAME` gives."""
    base, path = yaml.safe_load((CONF / "data/base.yaml").read_bytes()), CONF / f"data/{name}.yaml"
    own = yaml.safe_load(path.read_bytes()) if path.is_file() else {"layout": name, **LAYOUTS[name].defaults}
    return base | {key: value for key, value in own.items() if key != "defaults"}
