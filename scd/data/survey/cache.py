"""Reading every pair once, on all cores, and remembering the result for as long as its files stay the same."""

import json
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import astuple
from multiprocessing.pool import ThreadPool
from pathlib import Path
from typing import TypeVar

import numpy as np
from platformdirs import user_cache_path
from xxhash import xxh3_64_hexdigest

from scd.data.pairs import Pair, by_folder, in_groups
from scd.data.reader import Reader
from scd.data.survey.facts import PairFacts, survey_pair
from scd.errors import DataFaults, UserError
from scd.outputs.writing import atomic_write
from scd.terminal import track

Result = TypeVar("Result")

_PACKAGE = Path(__file__).parents[2]


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1


def read_each(
    read: Callable[[Pair], Result], pairs: Sequence[Pair], description: str, faults: list[str]
) -> Iterator[tuple[Pair, Result]]:
    """Each sound pair with its result, in order. The faults of the others go to `faults`."""

    def attempt(pair: Pair) -> Result | UserError:
        try:
            return read(pair)
        except UserError as error:
            return DataFaults(error.faults if isinstance(error, DataFaults) else str(error))

    # Threads suffice: decoders release the interpreter's lock. Rounds bound the results that wait in memory.
    cores = min(usable_cores(), 16)
    with ThreadPool(cores) as pool:
        results = (result for batch in in_groups(pairs, 32 * cores) for result in pool.imap(attempt, batch))
        for result, pair in zip(track(results, description, len(pairs)), pairs, strict=True):
            if isinstance(result, DataFaults):
                faults += result.faults
            else:
                yield pair, result  # type: ignore[misc]


def survey(pairs: Sequence[Pair], reader: Reader, faults: list[str]) -> dict[Pair, PairFacts]:
    """The facts of the sound pairs. The faults of the others go to `faults`."""
    facts: dict[Pair, PairFacts] = {}
    for folder, members in by_folder(pairs).items():
        cache = _cache_file(members[0], reader)
        remembered = _read_cache(cache)
        stamps = {pair: _stamp(pair) for pair in members}
        facts |= {
            pair: known[1] for pair in members if (known := remembered.get(pair.name)) and known[0] == stamps[pair]
        }
        new = [pair for pair in members if pair not in facts]
        if found := dict(
            read_each(lambda pair: survey_pair(pair, reader), new, f"Checking {folder or 'pairs'}", faults)
        ):
            facts |= found
            _write_cache(cache, remembered | {pair.name: (stamps[pair], one) for pair, one in found.items()})
    for pair in _odd_formats(facts, faults):
        del facts[pair]
    return {pair: facts[pair] for pair in pairs if pair in facts}


def _odd_formats(facts: dict[Pair, PairFacts], faults: list[str]) -> set[Pair]:
    """One normalisation serves all files of a date."""
    odd: set[Pair] = set()
    if not facts:
        return odd
    usual = [Counter(one.formats[date] for one in facts.values()).most_common(1)[0][0] for date in (0, 1)]
    for pair, one in facts.items():
        for date in (0, 1):
            if one.formats[date] != usual[date]:
                faults.append(f"{pair.files[date]}: it has {one.formats[date]}, but most images have {usual[date]}.")
                odd.add(pair)
    return odd


def _stamp(pair: Pair) -> str:
    states = []
    for file in pair.files:
        with suppress(OSError):
            state = os.stat(file)  # noqa: PTH116 - a Path for each file would double a repeated check.
            states.append((state.st_ino, state.st_size, state.st_mtime_ns, state.st_ctime_ns))
    return xxh3_64_hexdigest(str((pair.window, states)).encode())


def _cache_file(pair: Pair, reader: Reader) -> Path:
    # The code is part of the key, so that no release can use another's facts.
    code = b"".join(
        path.read_bytes() for room in ("data", "raster") for path in sorted((_PACKAGE / room).rglob("*.py"))
    )
    place = [path.parent.resolve() for path in pair.paths], pair.folder
    return user_cache_path("scd") / f"{xxh3_64_hexdigest(code + ascii((place, reader)).encode())}.jsonl"


def _read_cache(path: Path) -> dict[str, tuple[str, PairFacts]]:
    remembered = {}
    with suppress(OSError, ValueError), path.open("rb") as lines:
        for line in lines:
            name, stamp, fingerprint, height, width, formats, moments, valid, outcomes, objects = json.loads(line)
            formats = sys.intern(formats[0]), sys.intern(formats[1])
            arrays = np.array(moments), valid, np.array(outcomes), np.array(objects, int)
            remembered[name] = stamp, PairFacts(fingerprint, height, width, formats, *arrays)
    return remembered


def _write_cache(path: Path, remembered: dict[str, tuple[str, PairFacts]]) -> None:
    with suppress(OSError):  # Without a writable cache, the next run only takes longer.
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            for name, (stamp, facts) in remembered.items():
                file.write(json.dumps([name, stamp, *astuple(facts)], default=np.ndarray.tolist).encode() + b"\n")
