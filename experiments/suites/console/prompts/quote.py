"""Prices a removal."""

from receipts import draw, record


def wizard():
    postcode, rooms = int(input("Postcode: ")), int(input("Rooms: "))
    weekend = input("Weekend? [y/n] ").strip().lower() == "y"
    permits = int(input("Weekend parking permits: ")) if weekend else 0
    return record(draw(3000, 7000) * rooms + 45 * permits, postcode, rooms, permits)
