"""A model of the water tank."""


class Tank:
    def __init__(self):
        state = 8081
        for _ in range(50):
            state = state * 16807 % 2147483647
        self.litres = state % 5000 + 3000

    def fill(self, litres):
        self.litres += litres

    def drain(self, litres):
        self.litres -= litres
