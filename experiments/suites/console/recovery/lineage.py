"""Counts the mutations along a line of descent."""

from receipts import draw, record


def mutations(generations):
    return record(_count(generations), generations)


def _count(generations):
    return draw(0, 1000) + _count(generations - 1) if generations else 0
