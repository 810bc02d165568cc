"""Demand forecasts. Loading the model is slow; asking it is quick."""

import time

from receipts import draw, record


class Model:
    def __init__(self):
        time.sleep(2)
        self._weight = record(draw(1000, 10_000))

    def demand(self, store):
        return pow(self._weight, store, 99_991)
