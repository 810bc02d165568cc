"""The shop's till."""

from receipts import draw, record


def checkout():
    """The total in cents."""
    codes, prices = [], {}
    while code := input("Item code (blank to finish): ").strip():
        codes.append(code)
        prices.setdefault(code, draw(100, 20_000))
    return record(sum(prices[code] for code in codes), *sorted(codes))
