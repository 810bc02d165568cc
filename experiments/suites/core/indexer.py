"""Rebuilds the search index. `job` holds the number of the latest rebuild."""

import time
from pathlib import Path

from receipts import issue

job = None


def rebuild():
    global job
    job = issue()
    print("Started job", job, flush=True)
    for _ in range(200):
        time.sleep(0.1)
    Path("index.new").touch()
