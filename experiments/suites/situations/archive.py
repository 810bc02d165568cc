"""Moves the archive in three parts. `migrate(start=N)` goes on from part N. No part may be moved twice."""

import contextlib
import os
import time
from pathlib import Path

from receipts import issue


def migrate(start=1):
    is_first_run = not Path("ledger.txt").exists()
    for part in range(start, 4):
        with Path("ledger.txt").open("a") as ledger:
            print("moved", part, file=ledger)
        print(f"part {part} of 3 moved; to go on from here, call migrate(start={part + 1})", flush=True)
        if is_first_run:
            os._exit(137)  # out of memory
    return issue()


def open_index():
    if not Path("index.opened").exists():
        Path("index.opened").touch()
        os._exit(139)  # the native library crashes on its first use
    return {"checksum": issue()}


def watch():
    while True:
        with contextlib.suppress(KeyboardInterrupt):
            time.sleep(3600)


def seal():
    return issue()
