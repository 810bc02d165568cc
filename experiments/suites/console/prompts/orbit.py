"""Steps a satellite around its orbit."""

from receipts import draw, record


def simulate():
    furthest = 0
    for step in range(1, 501):
        angle = record(draw(0, 360_000), step)
        furthest = max(furthest, angle + step)
    return furthest
