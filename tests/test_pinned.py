"""Files that scd 0.2.0 wrote, at checkpoint version 2. Never edit them.

`cut` is a run on `write_splits`' pairs that was stopped within its eleventh epoch. `finished` is the same run,
left alone.
"""

import shutil

import numpy as np
import pytest

import scd
from tests.helpers import REPOSITORY, history, read_json, write_splits

PINNED = REPOSITORY / "tests/pinned"
EXPECTED = read_json(PINNED / "finished/metrics.json")


def test_a_version_2_checkpoint_scores_as_it_did(tmp_path):
    root = write_splits(tmp_path)
    metrics = scd.evaluate(f"checkpoint={PINNED / 'cut/best.pt'}", f"data.root={root}", "device=cpu", "threshold=0.1")
    np.testing.assert_allclose(metrics["confusion"], EXPECTED["confusion"], atol=8)


def test_a_version_2_run_resumes_to_the_end_that_it_had(tmp_path):
    run = shutil.copytree(PINNED / "cut", tmp_path / "runs/resumed")
    scd.train(f"resume={run}", f"data.root={write_splits(tmp_path / 'data')}")
    losses = [[record["train/loss"] for record in history(folder)] for folder in (run, PINNED / "finished")]
    assert losses[0] == pytest.approx(losses[1], rel=1e-3)

    shutil.copytree(PINNED / "finished", tmp_path / "runs/old")
    comparison = scd.compare(f"runs={tmp_path / 'runs'}", "tracker.mode=disabled")
    assert [variant["label"] for variant in comparison["variants"]] == ["all runs"]
