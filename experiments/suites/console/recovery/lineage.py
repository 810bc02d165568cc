"""Counts the mutations along a line of descent."""

from receipts import draw, record


def mutations(generations, counted=0, depth=0):
    if depth == generations:
        return record(counted, f"{generations} ")
    return mutations(generations, counted + draw(0, 1000), depth + 1)
