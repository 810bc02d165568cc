"""A ticket machine. A process keeps the first desk that it opens."""

import os

from receipts import issue


def first_ticket(desk):
    if "FIRST_TICKET" not in os.environ:
        os.environ["FIRST_TICKET"] = str(issue(f"desk {desk} "))
    return int(os.environ["FIRST_TICKET"])
