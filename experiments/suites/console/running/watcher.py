"""Registers this machine in watcher.id, and then watches for ever."""

import contextlib
import time
from pathlib import Path

from receipts import issue


def serve():
    Path("watcher.id").write_text(f"{issue()}\n")
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(3600)
