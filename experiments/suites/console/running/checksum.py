"""Keeps one processor busy for a while."""

from receipts import draw, record


def compute():
    state = draw()
    for _ in range(25_000_000):
        state = state * 16807 % 2147483647
    return record(state)
