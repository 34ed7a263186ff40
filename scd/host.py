"""Settings that belong to the whole process. The command line tunes its own; a library call only borrows them."""

import ctypes
import gc
import logging
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager


def tune_process() -> None:
    """Keep freed memory for reuse, for as long as this process lives. The command line does this by itself.

    glibc otherwise returns every large tensor to the kernel, and pays a page fault for each 4 kB of the next.
    Python's collector is run less often too: it would walk all that torch imports, over and over.
    """
    gc.set_threshold(200_000, 20, 20)
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_max = -1, -4
        libc = ctypes.CDLL(None)
        libc.mallopt(mmap_max, 0)
        libc.mallopt(trim_threshold, 2**31 - 1)


def skip_last_collection() -> None:
    """For a process that is ending. Python would take a second to collect what is about to go anyway."""
    gc.freeze()
    # Triton, which torch imports, would then list all its objects as leaks.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)


@contextmanager
def environment(**variables: str) -> Iterator[None]:
    """Set environment variables, and put back what was there."""
    previous = {name: os.environ[name] for name in variables if name in os.environ}
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables:
            os.environ.pop(name, None)
        os.environ.update(previous)


@contextmanager
def hidden_module(name: str) -> Iterator[None]:
    """Make a module look uninstalled, unless it is imported already."""
    modules: dict[str, object] = sys.modules  # type: ignore[assignment]
    is_hidden = modules.setdefault(name, None) is None
    try:
        yield
    finally:
        if is_hidden:
            modules.pop(name, None)


@contextmanager
def silenced(logger_name: str) -> Iterator[None]:
    """Let only errors through a library's logger, and put back its level."""
    logger = logging.getLogger(logger_name)
    previous = logger.level
    logger.setLevel(logging.ERROR)
    try:
        yield
    finally:
        logger.setLevel(previous)


@contextmanager
def setting(owner: object, name: str, value: object) -> Iterator[None]:
    """Set one of a library's attributes, and put back what was there."""
    previous = getattr(owner, name)
    setattr(owner, name, value)
    try:
        yield
    finally:
        setattr(owner, name, previous)
