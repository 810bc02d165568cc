"""A model of the water tank."""

from receipts import draw, record


class Tank:
    def __init__(self):
        self.litres = record(draw(3000, 8000))

    def fill(self, litres):
        self.litres += litres

    def drain(self, litres):
        self.litres -= litres
