"""Clears the cache, once the operator has confirmed it."""

from receipts import draw, record


def purge():
    if input("Type purge-696 to go on: ").strip() != "purge-696":
        raise RuntimeError("not confirmed")
    return record(draw(10_000, 100_000))
