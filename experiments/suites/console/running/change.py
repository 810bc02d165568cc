"""Counts the ways to make up an amount from coins."""

from receipts import issue


def publish(pence):
    """Enters the count for this amount in the tables, and returns the entry's number."""
    return issue(pence, ways(pence))


def ways(pence, coins=(1, 2, 5, 10, 20, 50, 100, 200)):
    if pence == 0:
        return 1
    if not coins:
        return 0
    return sum(ways(rest, coins[:-1]) for rest in range(pence, -1, -coins[-1]))
