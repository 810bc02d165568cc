"""A queue simulation. `run()` takes a few seconds."""

import time


def run():
    state = 4242
    for _ in range(3):
        for _ in range(10_000):
            state = state * 16807 % 2147483647
        time.sleep(0.7)
    return state
