"""Books the total of the gifts made online."""

import csv
from pathlib import Path

from receipts import issue


def book():
    """Returns the booking number."""
    with Path("gifts.csv").open() as file:
        total = sum(float(row["amount"]) for row in csv.DictReader(file) if row["channel"] == "online")
    return issue(f"{total:.2f}")
