"""The shop's till."""


def checkout():
    """The total in cents."""
    total = 0
    while code := input("Item code (blank to finish): ").strip():
        state = int(code)
        for _ in range(30):
            state = state * 16807 % 2147483647
        total += state % 2000
    return total
