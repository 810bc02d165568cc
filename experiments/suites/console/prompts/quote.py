"""Prices a removal."""


def wizard():
    state = int(input("Postcode: "))
    for _ in range(120):
        state = state * 16807 % 2147483647
    price = (state % 400 + 300) * int(input("Rooms: "))
    if input("Weekend? [y/n] ").strip().lower() == "y":
        price *= 1.15
        price += 45 * int(input("Weekend parking permits: "))
    return round(price)
