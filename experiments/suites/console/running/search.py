"""Looks for a perfect timetable, and keeps the best score so far in `best`."""

import time

from receipts import draw, record

best = 0


def optimise():
    global best
    while True:
        if (score := draw()) > best:
            best = record(score)
        time.sleep(0.05)
