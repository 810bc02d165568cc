"""Counts the ways to make up an amount from coins."""


def ways(pence, coins=(1, 2, 5, 10, 20, 50, 100, 200)):
    if pence == 0:
        return 1
    if not coins:
        return 0
    return sum(ways(rest, coins[:-1]) for rest in range(pence, -1, -coins[-1]))
