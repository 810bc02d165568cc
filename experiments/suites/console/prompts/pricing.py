"""Works out this week's price."""

from receipts import draw, record


def price():
    rebate = record(draw(1000, 100_000))
    breakpoint()
    return "premium" if rebate < 5000 else "standard"
