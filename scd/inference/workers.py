"""Running the network on several tiles at once."""

from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch

from scd.devices.runtime import Runtime

_MAX_WORKERS = 4


def in_parallel[Job, Outcome](
    work: Callable[[Job], Outcome], jobs: Iterable[Job], runtime: Runtime, ahead: int
) -> Generator[Outcome]:
    """`map`, `ahead` jobs for each worker in advance. Close the iterator when done.

    On the CPU, threads with a tile each beat threads that share one, and they keep working while the caller reads
    and writes.
    """
    if runtime.device.type == "mps":  # Metal is not safe to drive from two threads.
        yield from map(work, jobs)
        return
    threads = torch.get_num_threads()
    workers = min(threads, _MAX_WORKERS) if runtime.device.type == "cpu" else 1
    pool = ThreadPoolExecutor(workers)
    torch.set_num_threads(threads // workers)
    try:
        # Entered here too: the setting is the whole process's, and the workers would undo each other's.
        with runtime.arithmetic():
            yield from pool.map(work, jobs, buffersize=ahead * workers)
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
