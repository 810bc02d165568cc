"""Runs `output.function` in worker processes, so that a function that hangs, prints or exits harms only one call."""

import atexit
import inspect
import json
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.user_code import user_function

SECONDS = 10  # for one call

_START = "import json, sys; sys.path[:] = json.loads(sys.argv[1]); from evalkit.variants.functions import work; work()"
_room = threading.Semaphore(16)
_idle: list["subprocess.Popen[bytes]"] = []


def load_function(reference: str, source: str) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    return user_function(Path(file), name, source)


def run_function(reference: str, source: str, text: str, offered: dict[str, Any]) -> str:
    """Call the user's function on `text`, also passing those of `offered` that it has parameters for."""
    request = json.dumps([reference, source, text, offered, SECONDS]).encode() + b"\n"
    with _room:
        worker, line = _worker(), b""
        assert worker.stdin
        assert worker.stdout
        with suppress(BrokenPipeError):
            worker.stdin.write(request)
            worker.stdin.flush()
            line = worker.stdout.readline()
        if not line.endswith(b"\n"):
            is_late = _close(worker) == -signal.SIGALRM
            problem = f"took more than {SECONDS:g} s" if is_late else "ended its process"
            raise EvalkitError(f"output.function={reference} {problem}.")
        _idle.append(worker)
    changed, problem = json.loads(line)
    if problem:
        raise EvalkitError(f"output.function={reference} {problem}")
    return str(changed)


def _worker() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (worker := _idle.pop()).poll() is not None:
            _close(worker)
        return worker
    command = [sys.executable, "-c", _START, json.dumps(list(map(str, sys.path)))]
    # In a session of its own, so that Ctrl-C does not look like the function's fault.
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True)


def _close(worker: "subprocess.Popen[bytes]") -> int:
    with suppress(BrokenPipeError), worker:
        pass
    return worker.wait()


@atexit.register
def _close_idle() -> None:
    while _idle:
        worker = _idle.pop()
        worker.kill()
        _close(worker)


def work() -> None:
    """A worker's loop, until its input closes. An alarm enforces the time limit, even inside C code."""
    requests, replies = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)  # what a function prints may hold a secret of the result
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    for line in requests:
        *call, seconds = json.loads(line)
        signal.setitimer(signal.ITIMER_REAL, seconds)
        reply = _called(*call)
        signal.setitimer(signal.ITIMER_REAL, 0)
        with suppress(BrokenPipeError):
            print(json.dumps(reply), file=replies, flush=True)


def _called(reference: str, source: str, text: str, offered: dict[str, Any]) -> tuple[str, str | None]:
    """Call the function. Returns the new text and None, or "" and what went wrong."""
    try:
        function = load_function(reference, source)
        named = inspect.signature(function).parameters
        changed = function(text, **{name: value for name, value in offered.items() if name in named})
    except BaseException as error:
        return "", f"raised {type(error).__name__}: {error}"
    return (changed, None) if isinstance(changed, str) else ("", f"returned a {type(changed).__name__}, not a string.")
