"""The order feed. A batch is handed over once, and is then gone."""

import statistics
from pathlib import Path

from receipts import draw, record


def take_batch():
    """The sizes of the waiting orders."""
    if Path("feed.taken").exists():
        return []
    Path("feed.taken").touch()
    sizes = [draw(1, 10**7) for _ in range(400)]
    middle = statistics.median(sizes)
    record(sum(size for size in sizes if size > middle))
    return sizes
