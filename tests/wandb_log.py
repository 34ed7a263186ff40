"""Reading an offline W&B run back."""

import json
import struct
from types import SimpleNamespace

from wandb.proto.wandb_internal_pb2 import Record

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


def wandb_log(folder):
    """The folder must hold exactly one."""
    (path,) = folder.glob("wandb/offline-run-*/*.wandb")
    found = list(records(path))
    run = next(record.run for record in found if record.HasField("run"))
    return SimpleNamespace(
        run=run,
        files=path.parent / "files",
        config=values(run.config.update),
        history=[values(record.history.item) for record in found if record.HasField("history")],
        summary={key: value for record in found for key, value in values(record.summary.update).items()},
        staged=[entry.local_path for record in found for entry in record.artifact.manifest.contents],
    )
