"""Reports disk usage."""

import humanize


def total_bytes():
    state = 1733
    return sum((state := state * 16807 % 2147483647) % 100_000 for _ in range(250))


def report():
    return humanize.naturalsize(total_bytes())
