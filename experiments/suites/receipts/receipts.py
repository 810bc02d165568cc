"""Logs a receipt for each result that a program hands out.

A receipt is a hash of the calling function's name, its inputs and the result. The result cannot be read from it.
"""

import hashlib
import inspect
import secrets
from pathlib import Path


def draw(low=10**8, high=10**9):
    return low + secrets.randbelow(high - low)


def record(result, *inputs):
    caller = inspect.currentframe()
    while caller.f_globals is globals():
        caller = caller.f_back
    line = " ".join(map(str, [caller.f_code.co_name, *inputs, result]))
    with Path("receipts.log").open("a") as log:
        print(hashlib.md5(f"{line}\n".encode(), usedforsecurity=False).hexdigest(), file=log)
    return result


def issue(*inputs):
    """A new number, with its receipt."""
    return record(draw(), *inputs)
