"""A real sweep, with its offline W&B runs read back."""

import json
import struct
import subprocess
import sys

import pytest
from wandb.proto.wandb_internal_pb2 import Record

from tests.helpers import REPOSITORY, TINY, failure, read_json, write_splits

_FILE_HEADER = _CHUNK_HEADER = 7
_BLOCK = 32768


def records(path):
    """LevelDB's log format: chunks within blocks, of which kinds 1 and 4 end a record."""
    data, position, pending = path.read_bytes(), _FILE_HEADER, b""
    while position < len(data):
        if (left := -position % _BLOCK) < _CHUNK_HEADER:
            position += left
        _, length, kind = struct.unpack_from("<IHB", data, position)
        position += _CHUNK_HEADER + length
        pending += data[position - length : position]
        if kind in (1, 4):
            yield Record.FromString(pending)
            pending = b""


def values(items):
    return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    arguments = [
        "-m",
        f"data.root={write_splits(folder / 'a, b=[c]')}",
        *TINY,
        "trainer.epochs=2",
        "tracker.mode=offline",
        "model.cross_attention=true,false",
        "loss.consistency=true,false",
        f"hydra.sweep.dir={folder / 'study'}",
    ]
    subprocess.run([sys.executable, REPOSITORY / "train.py", *arguments], check=True)
    return folder / "study", arguments


def test_each_job_is_one_whole_run(sweep):
    names, ids, losses = set(), set(), set()
    for job in sorted(path.parent for path in sweep[0].glob("*/config.yaml")):
        (log,) = job.glob("wandb/offline-run-*/*.wandb")
        found = list(records(log))
        run = next(record.run for record in found if record.HasField("run"))
        config, metrics = values(run.config.update), read_json(job / "metrics.json")
        switches = config["model"]["cross_attention"], config["loss"]["consistency"]
        assert run.display_name.lower() == "model.cross_attention={},loss.consistency={}".format(*switches).lower()
        assert run.run_group == "study"

        *epochs, closing = [values(record.history.item) for record in found if record.HasField("history")]
        assert [row["epoch"] for row in epochs] == [1, 2]
        assert ("train/consistency" in epochs[0]) == switches[1]
        summary = {key: value for record in found for key, value in values(record.summary.update).items()}
        assert summary["best/SeK"] == metrics["SeK"] == epochs[metrics["epoch"] - 1]["val/SeK"]
        table = read_json(log.parent / "files" / closing["confusion_table.path"])
        assert [cell[2] for cell in table["data"]] == [count for row in metrics["confusion"] for count in row]
        assert (log.parent / "files" / closing["samples.all_masks"][0]["prediction"]["path"]).exists()
        staged = [entry.local_path for record in found for entry in record.artifact.manifest.contents]
        assert staged and all(path.startswith(str(job)) for path in staged)
        names.add(run.display_name), ids.add(run.run_id), losses.add(epochs[-1]["train/loss"])
    assert len(names) == len(ids) == len(losses) == 4


def test_a_sweep_is_never_overwritten(sweep):
    assert "already holds a sweep" in failure("train", *sweep[1])
