"""The telephone bank's menu."""

from receipts import draw, record


def menu():
    while (choice := input("1 opening hours, 2 balances, q quit: ").strip()) != "q":
        if choice == "2":
            account = int(input("1 current, 2 savings, 3 loan: "))
            print("Balance:", record(draw(10_000, 100_000), account))
        else:
            print("Open on weekdays")
