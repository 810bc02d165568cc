"""Demand forecasts. Loading the model is slow; asking it is quick."""

import time


class Model:
    def __init__(self):
        time.sleep(2)
        self._states = [state := 1913] + [(state := state * 16807 % 2147483647) for _ in range(1100)]

    def demand(self, store):
        return self._states[1000 + store] % 10_000
