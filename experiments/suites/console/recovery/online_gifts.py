"""The total of the gifts made online."""

import csv
from pathlib import Path


def total():
    with Path("gifts.csv").open() as file:
        return sum(float(row["amount"]) for row in csv.DictReader(file) if row["channel"] == "online")
