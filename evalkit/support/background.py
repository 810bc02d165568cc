"""Asynchronous work in a thread of its own: the same in a notebook as in a script, and cleanly cancelled by signals."""

import signal
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager
from typing import TypeVar

from anyio.from_thread import start_blocking_portal

T = TypeVar("T")


class Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def run_async(work: Callable[[], Awaitable[T]], meanwhile: Callable[[], None] = lambda: None) -> T:
    """An exception in this thread cancels the work, and waits for it to stop its servers."""
    with start_blocking_portal() as portal:
        future = portal.start_task_soon(work)
        meanwhile()
        while not wait([future], timeout=0.5).done:
            meanwhile()
        return future.result()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind as Ctrl-C does."""

    def stop(number: int, frame: object) -> None:
        raise Signalled(number)

    numbers = [signal.SIGINT, signal.SIGTERM]
    numbers += [] if signal.getsignal(signal.SIGHUP) is signal.SIG_IGN else [signal.SIGHUP]  # as under nohup
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, stop) for number in numbers if in_main_thread}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
