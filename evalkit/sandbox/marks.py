"""Ending processes that run outside a sandbox. They are known by a mark in their environment."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

MARK = "EVALKIT_TRIAL"


@contextmanager
def killing_marked(mark: str) -> Iterator[None]:
    """Kills on leaving. Should evalkit be killed first, a waiting shell sees its input close, and does it instead."""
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
