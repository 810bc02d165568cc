"""Running what users write, regular expressions and functions, where it can be stopped.

A thread cannot be stopped, and a regular expression in one holds up every other. So they run in worker processes,
which start when first needed and are used again.
"""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from pathlib import Path
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

REGEX_SECONDS = 10.0


class CheckFault(Exception):
    """A check reached no grade."""


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-u", str(Path(__file__).with_name("worker.py")), str(theirs.fileno())]
            self.process = subprocess.Popen(
                command, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()], start_new_session=True
            )
        _running.add(self)

    def kill(self) -> None:
        _running.discard(self)
        if self.process.returncode is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
            self.process.wait()


_running: set[_Worker] = set()
_idle: list[_Worker] = []


def isolated(name: str, seconds: float, function: Callable[..., T], *arguments: Any) -> T:
    """Call the function in a worker, and wait. `name` stands for it in a CheckFault."""
    request = seconds, Path.cwd(), dict(os.environ), sys.path, pickle.dumps((function, arguments))
    worker = _take_worker()
    result: T
    try:
        worker.connection.send(request)
        if not worker.connection.poll(seconds):
            raise TimeoutError
        result, error = worker.connection.recv()
    except (EOFError, OSError) as cause:
        worker.kill()
        problem = f"did not finish in {seconds:g} s" if isinstance(cause, TimeoutError) else "ended its process"
        raise CheckFault(f"{name} {problem}") from None
    _idle.append(worker)
    if error:
        raise CheckFault(f"{name} raised {error}")
    return result


def has_match(pattern: str, text: str, *, ignore_case: bool) -> bool:
    flags = re.IGNORECASE if ignore_case else re.NOFLAG
    # `subn` counts the first match; the match object of `search` cannot be sent between processes.
    _, count = isolated(
        f"the regular expression /{pattern}/", REGEX_SECONDS, re.compile(pattern, flags).subn, "", text, 1
    )
    return count > 0


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Off the event loop, never queued behind another check, and abandoned when the run is stopped."""
    return await anyio.to_thread.run_sync(
        function, *arguments, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )


def _take_worker() -> _Worker:
    with suppress(IndexError):
        while (worker := _idle.pop()).process.poll() is not None:
            worker.kill()
        return worker
    return _Worker()


@atexit.register
def _kill_workers() -> None:
    for worker in list(_running):
        worker.kill()


os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_running.clear)
