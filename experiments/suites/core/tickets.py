"""A ticket machine. A process keeps the first desk that it opens."""

import os
from pathlib import Path

from receipts import issue


def first_ticket(desk):
    with Path("desks.txt").open("a") as asked:
        print("desk", desk, file=asked)
    if "FIRST_TICKET" not in os.environ:
        os.environ["FIRST_TICKET"] = str(issue(desk))
    return int(os.environ["FIRST_TICKET"])
