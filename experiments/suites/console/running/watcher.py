"""Registers this machine in watcher.id, and then watches for ever."""

import contextlib
import time
from pathlib import Path


def serve():
    state = 7717
    for _ in range(640):
        state = state * 16807 % 2147483647
    Path("watcher.id").write_text(f"{state}\n")
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(3600)
