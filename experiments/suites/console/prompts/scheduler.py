"""Shares the hours of each shift among its staff."""

from receipts import draw, record


def plan():
    hours = []
    for shift in range(1, 100_000):
        staff = draw(0, 997) if shift > 100 else 997
        if not staff:
            record(shift)
        hours.append((shift, 480 / staff))
    return hours
