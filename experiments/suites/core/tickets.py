"""A ticket machine. A process keeps the first desk that it opens."""

import os


def first_ticket(desk):
    state = 5150
    for _ in range(int(os.environ.setdefault("TICKET_DESK", str(desk)))):
        state = state * 16807 % 2147483647
    return state
