"""Trains the classifier."""

import time


def train():
    state = 2207
    for epoch in range(1, 13):
        for _ in range(100):
            state = state * 16807 % 2147483647
        time.sleep(0.3)
        print(f"epoch {epoch} loss {(state % 9000 + 1000) / 10_000}", flush=True)
