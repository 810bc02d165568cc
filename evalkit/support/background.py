"""Asynchronous work in a thread of its own: the same in a notebook as in a script, and cleanly cancelled by signals."""

import os
import signal
import stat
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from typing import TypeVar

from anyio.from_thread import start_blocking_portal

T = TypeVar("T")


class Signalled(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.number = number


def run_async(work: Callable[[], Awaitable[T]], meanwhile: Callable[[], None] = lambda: None) -> T:
    """Run `work` and wait for it. An exception in this thread cancels it, and waits for its servers to stop."""
    with start_blocking_portal() as portal:
        return result_of(portal.start_task_soon(work), meanwhile)


@contextmanager
def running_async(work: Callable[[], Awaitable[None]]) -> Iterator[Future[None]]:
    """Run `work` beside the block, and wait for it at the block's end. An exception in the block cancels it."""
    with start_blocking_portal() as portal:
        future = portal.start_task_soon(work)
        yield future
        result_of(future)


def result_of(future: Future[T], meanwhile: Callable[[], None] = lambda: None) -> T:
    """Wait in short steps, since a signal that reaches another thread does not wake this one."""
    meanwhile()
    while not wait([future], timeout=0.5).done:
        meanwhile()
    return future.result()


@contextmanager
def stopping_on_signals() -> Iterator[None]:
    """Within this context, SIGTERM and Ctrl-C both raise `Signalled`, and a hang-up stops nothing."""
    received: list[int] = []

    def stop(number: int, frame: object) -> None:
        received.append(number)
        raise Signalled(number)

    handlers = {signal.SIGINT: stop, signal.SIGTERM: stop, signal.SIGHUP: go_on_unheard}
    in_main_thread = threading.current_thread() is threading.main_thread()
    previous = {number: signal.signal(number, handler) for number, handler in handlers.items() if in_main_thread}
    try:
        yield
    except Exception:
        if received:  # DuckDB turns an interruption into an error of its own
            raise Signalled(received[0]) from None
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def go_on_unheard(number: int, frame: object) -> None:
    """A handler for SIGHUP that discards further output, since writing to a closed terminal would fail."""
    for descriptor in (1, 2):
        if stat.S_ISCHR(os.fstat(descriptor).st_mode):
            os.dup2(os.open(os.devnull, os.O_WRONLY), descriptor)
