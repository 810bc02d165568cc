"""Works out this week's price."""


def price():
    state = 3571
    for _ in range(90):
        state = state * 16807 % 2147483647
    rebate = state % 7000
    breakpoint()
    return "premium" if rebate < 500 else "standard"
