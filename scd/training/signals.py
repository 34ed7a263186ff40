"""Putting Ctrl-C and SIGTERM off until training can be saved."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class StopRequest:
    """`number` is the signal that was received, or 0."""

    number: int = 0

    def __bool__(self) -> bool:
        return self.number != 0

    def receive(self, number: int, frame: object) -> None:
        if self.number == number == signal.SIGINT:
            raise KeyboardInterrupt
        self.number = number
        # Not through the console, which the interrupted code may be in the middle of using.
        os.write(2, b"\nSaving and stopping after this step. Another Ctrl-C stops at once.\n")


@contextmanager
def deferred_stop() -> Iterator[StopRequest]:
    """Within it, a signal only sets the request."""
    request = StopRequest()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    previous = {number: signal.signal(number, request.receive) for number in numbers}
    try:
        yield request
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
