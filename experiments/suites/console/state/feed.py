"""The order feed. A batch is handed over once, and is then gone."""

from pathlib import Path


def take_batch():
    """The sizes of the waiting orders."""
    if Path("feed.taken").exists():
        return []
    Path("feed.taken").touch()
    state = 60_013
    return [(state := state * 16807 % 2147483647) % 900 + 1 for _ in range(400)]
