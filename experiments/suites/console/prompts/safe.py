"""A toy safe. Its dial goes from 1 to 8, and is set anew each time."""

from receipts import draw, issue


def crack():
    combination = draw(1, 9)
    while (guess := int(input("Dial (1-8): "))) != combination:
        print("higher" if guess < combination else "lower")
    return issue()
