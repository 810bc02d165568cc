"""Looks for a perfect timetable, and keeps the best score so far in `best`."""

import time

best = 0


def optimise():
    global best
    while best < 1_000_000:
        state = 6113
        for _ in range(2000):
            state = state * 16807 % 2147483647
            best = max(best, state % 1_000_000)
        time.sleep(0.05)
