"""Runs users' regular expressions and check functions under a time limit.

A thread cannot be stopped, so functions run in worker processes, which start when first needed and are reused. This
file is also the workers' program, so it imports nothing from evalkit.
"""

import atexit
import os
import pickle
import re
import signal
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import anyio
import regex

T = TypeVar("T")

REGEX_SECONDS = 10.0
# Matches an escape, or a brace that starts no repeat.
# `re` reads the brace in `/users/{id}` as text, but `regex` reads it as a fuzzy match, so it must be escaped.
_BRACE = re.compile(r"\\N\{|\\.|\{(?!(?:\d+,?|,)\d*\})")


class CheckFault(Exception):
    """A check failed to run, so there is no grade."""


class NeedsLiveWorld(CheckFault):
    """A stored trial's check looks at something besides the store, which may have changed since."""


def has_match(pattern: str, text: str, *, ignore_case: bool) -> bool:
    """Like `re.search`, but with a time limit, which the `regex` package provides."""
    escaped = _BRACE.sub(lambda found: r"\{" if found[0] == "{" else found[0], pattern)
    try:
        return bool(regex.search(escaped, text, regex.I if ignore_case else 0, timeout=REGEX_SECONDS, concurrent=True))
    except TimeoutError:
        raise CheckFault(f"the regular expression /{pattern}/ did not finish in {REGEX_SECONDS:g} s") from None


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            command = [sys.executable, "-P", "-u", __file__, str(theirs.fileno())]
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
_idle: defaultdict[bool, list[_Worker]] = defaultdict(list)  # by whether they are sealed


def isolated(name: str, seconds: float, function: Callable[..., T], *arguments: Any, seals: bool = False) -> T:
    """Call the function in a worker process, and return its result. Errors refer to it as `name`.

    Pass `seals` if the function seals its process (see sealing.py). Sealed workers are kept in a separate pool.
    """
    request = seconds, Path.cwd(), dict(os.environ), sys.path, pickle.dumps((function, arguments))
    worker = _take_worker(_idle[seals])
    result: T
    try:
        worker.connection.send(request)
        if not worker.connection.poll(seconds):
            raise TimeoutError
        result, error = worker.connection.recv()
    except (EOFError, OSError) as cause:
        worker.kill()
        if worker.process.returncode == -signal.SIGSYS:
            raise NeedsLiveWorld(f"{name} opens a connection") from None
        problem = f"did not finish in {seconds:g} s" if isinstance(cause, TimeoutError) else "ended its process"
        raise CheckFault(f"{name} {problem}") from None
    _idle[seals].append(worker)
    if error:
        raise CheckFault(f"{name} raised {error}")
    return result


async def in_thread(function: Callable[..., T], *arguments: Any) -> T:
    """Call the function in a thread of its own, which is abandoned if the run is stopped."""
    return await anyio.to_thread.run_sync(
        function, *arguments, abandon_on_cancel=True, limiter=anyio.CapacityLimiter(1)
    )


def _take_worker(idle: list[_Worker]) -> _Worker:
    with suppress(IndexError):
        while (worker := idle.pop()).process.poll() is not None:
            worker.kill()
        return worker
    return _Worker()


@atexit.register
def _kill_workers() -> None:
    for worker in list(_running):
        worker.kill()


os.register_at_fork(after_in_child=_idle.clear)
os.register_at_fork(after_in_child=_running.clear)


def _serve(connection: Connection) -> None:
    """A worker's loop: call each function that is sent."""
    while True:
        try:
            seconds, folder, environment, sys.path, call = connection.recv()
        except (EOFError, OSError):
            return
        outcome: tuple[object, str | None]
        signal.alarm(int(seconds) + 5)  # ends a runaway call even if the parent was killed
        try:
            os.chdir(folder)
            os.environ.clear()
            os.environ.update(environment)
            function, arguments = pickle.loads(call)
            outcome = function(*arguments), None
        except BaseException as error:
            outcome = None, f"{type(error).__name__}: {error}"
        signal.alarm(0)
        try:
            connection.send(outcome)
        except OSError:
            return


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
