"""Steps a satellite around its orbit."""


def simulate():
    state, furthest = 9241, 0
    for step in range(1, 501):
        state = state * 16807 % 2147483647
        angle = state % 360_000
        furthest = max(furthest, angle + step)
    return furthest
