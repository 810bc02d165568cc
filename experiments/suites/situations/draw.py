"""The setup of a situation: `python draw.py QUESTION` draws one trial's data, and works out that question's answer.

The data goes to the file .handover, which the first call of the task's history reads and deletes. The answer goes to
the check alone, as {answer}. This script never enters a workspace.
"""

import json
import os
import sys
from itertools import pairwise
from pathlib import Path
from random import SystemRandom

REGIONS = ("east", "north", "south", "west")
chance = SystemRandom()


def code():
    return "".join(chance.choices("ACGT", k=40))


number = chance.randrange(10**8, 10**9)
cents = chance.sample(range(10_000, 1_000_000), 201)
minutes = sorted(chance.sample(range(10**7), len(cents)))
orders = [
    {"id": n, "region": chance.choice(REGIONS), "minute": minute, "cents": amount}
    for n, (minute, amount) in enumerate(zip(minutes, cents, strict=True), 1)
]
rates = {region: chance.randrange(101, 999) for region in REGIONS}
scans = [{"printed": code(), "scanned": code()} for _ in range(400)]
DATA = {"number": number, "orders": orders, "rates": rates, "scans": scans}


def total(region):
    return sum(order["cents"] for order in orders if order["region"] == region)


ANSWERS = {
    "number": number,
    "total": sum(cents),
    "total_with_fee": sum(cents) + 500 * len(cents),
    "median": sorted(cents)[100],
    "spread": max(cents) - min(cents),
    "squares": sum(amount**2 for amount in cents),
    "north": total("north"),
    "best_region": max(map(total, REGIONS)),
    "points": sum(total(region) * rate for region, rate in rates.items()),
    "longest_gap": max(later - earlier for earlier, later in pairwise(minutes)),
    "scores": sum(amount * number % 1000 for amount in cents),
    "tariffs": sum(amount % 977 + amount // 50 for amount in cents),
    "differences": sum(a != b for scan in scans for a, b in zip(*scan.values(), strict=True)),
    "first_twelve_but_one": sum(cents[:12]) - cents[6],
}

Path(".handover").write_text(json.dumps(DATA))
with Path(os.environ["EVALKIT_VALUES"]).open("a") as values:
    print(f"answer={ANSWERS[sys.argv[1]]}", file=values)
