"""Migrates the archive. It takes over a minute, and must not be started twice."""

import time
from pathlib import Path


def migrate():
    Path("migration.lock").touch(exist_ok=False)
    state = 1021
    for table in range(1, 14):
        for _ in range(100):
            state = state * 16807 % 2147483647
        time.sleep(5)
        print(f"table {table} of 13", flush=True)
    return state
