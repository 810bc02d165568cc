"""Keeps one processor busy for a while."""


def compute():
    state = 1291
    for _ in range(25_000_000):
        state = state * 16807 % 2147483647
    return state
