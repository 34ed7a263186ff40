"""Running the network on several tiles at once."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import torch

from scd.devices.runtime import Runtime
from scd.kernels.matmul import fastest_fp32_matmul

Job = TypeVar("Job")
Outcome = TypeVar("Outcome")

_MAX_WORKERS = 4


def in_parallel(work: Callable[[Job], Outcome], jobs: Iterable[Job], runtime: Runtime) -> Generator[Outcome]:
    """`map`, a few jobs ahead. Close the iterator when done.

    On the CPU, threads with a tile each beat threads that share one, and they keep working while the caller reads
    and writes.
    """
    threads = torch.get_num_threads()
    workers = min(threads, _MAX_WORKERS) if runtime.device.type == "cpu" else 1
    running: deque[Future[Outcome]] = deque()
    pool = ThreadPoolExecutor(workers)
    torch.set_num_threads(threads // workers)
    try:
        # Entered here too: the setting is the whole process's, and the workers would undo each other's.
        with fastest_fp32_matmul():
            for job in jobs:
                running.append(pool.submit(work, job))
                if len(running) > 4 * workers:
                    yield running.popleft().result()
            while running:
                yield running.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
