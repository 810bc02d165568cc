"""Shares the hours of each shift among its staff."""


def plan():
    state, hours = 4787, []
    for shift in range(1, 10_000):
        state = state * 16807 % 2147483647
        hours.append((shift, 480 / (state % 997)))
    return hours
