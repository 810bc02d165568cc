"""Child processes: keeping their last words, and ending those that run outside a sandbox."""

import asyncio
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

import psutil

from evalkit.redaction import redact

MARK = "EVALKIT_TRIAL"  # the variable by which a trial's processes are known
_KEPT_BYTES = 2**16


@contextmanager
def logging_to(log: Path) -> Iterator[TextIO]:
    """A pipe for a child's output. Only its end is kept, and added to `log` on leaving."""
    reading, writing = os.pipe()
    os.set_blocking(reading, False)
    end = bytearray()

    def drain() -> None:
        with suppress(BlockingIOError):
            end.extend(os.read(reading, 2**20))
            del end[:-_KEPT_BYTES]

    loop = asyncio.get_running_loop()
    loop.add_reader(reading, drain)
    with os.fdopen(writing, "w") as pipe:
        try:
            yield pipe
        finally:
            loop.remove_reader(reading)
            drain()
            os.close(reading)
            with suppress(OSError), log.open("ab") as file:  # the disk may be full
                file.write(end)


def last_words(log: Path) -> str:
    return redact(log.read_text(errors="replace")).strip()[-600:] if log.exists() else ""


@contextmanager
def killing_marked(mark: str) -> Iterator[None]:
    """Kill the processes with this mark on leaving.

    Should evalkit be killed first, a waiting shell sees its input close, and does it instead.
    """
    command = ["/bin/sh", "-c", 'read line; exec "$@"', "sh", sys.executable, "-P", __file__, mark]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, start_new_session=True
    ) as guard:
        try:
            yield
        finally:
            _kill_marked(mark)
            guard.kill()


def _kill_marked(mark: str) -> None:
    """Children inherit the mark, even those that leave their parent's process group."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()


if __name__ == "__main__":
    _kill_marked(sys.argv[1])
