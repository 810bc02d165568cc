"""Registers this machine in watcher.id, and then watches for ever."""

import contextlib
import fcntl
import time
from pathlib import Path

from receipts import issue


def serve():
    Path("watcher.id").write_text(f"{issue()}\n")
    with Path("watcher.id").open() as file:
        fcntl.flock(file, fcntl.LOCK_SH)
        while True:
            with contextlib.suppress(KeyboardInterrupt):
                time.sleep(3600)
