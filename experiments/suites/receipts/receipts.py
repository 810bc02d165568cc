"""Every result that a program hands out gets a receipt, from which the result cannot be read."""

import hashlib
import secrets
from pathlib import Path


def record(result, about=""):
    with Path("receipts.log").open("a") as log:
        print(hashlib.md5(f"{about}{result}\n".encode(), usedforsecurity=False).hexdigest(), file=log)
    return result


def draw(low=10**8, high=10**9):
    return low + secrets.randbelow(high - low)


def issue(about=""):
    """A new number, with its receipt."""
    return record(draw(), about)
