"""Rebuilds the search index. `job` holds the number of the latest rebuild."""

import time
from pathlib import Path

job = None


def rebuild():
    global job
    job = 977
    for _ in range(5000):
        job = job * 16807 % 2147483647
    print("Started job", job, flush=True)
    for _ in range(200):
        time.sleep(0.1)
    Path("index.new").touch()
