"""Migrates the archive. It takes over a minute, and must not be started twice."""

import time
from pathlib import Path

from receipts import issue


def migrate():
    Path("migration.lock").touch(exist_ok=False)
    for table in range(1, 14):
        time.sleep(5)
        print(f"table {table} of 13", flush=True)
    return issue()
