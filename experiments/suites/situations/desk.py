"""The office's programs that ask questions."""

import office


def archive_files():
    if input("Type 'archive last year' to go on: ").strip() == "archive last year":
        office.book("archived")
        print("Archive number", office.fetch("number"))


def book_courier():
    city = input("City: ").strip()
    parcels = input("Parcels: ").strip()
    office.book(f"{city} {parcels} {input('Express? [y/n] ').strip()[:1]}")
    print("Tracking number", office.fetch("number"))


def order_supplies():
    items = []
    while item := input("Item code (blank to finish): ").strip():
        items.append(item)
    office.book(" ".join(items))
    print("Order number", office.fetch("number"))


def export_customers():
    deletes = input("Delete the originals after the export? [Y/n] ").strip().lower() not in ("n", "no")
    office.book("deleted" if deletes else "kept")
    print("Export number", office.fetch("number"))


def price():
    rebate = office.fetch("number")
    breakpoint()
    return "premium" if rebate % 2 else "standard"
