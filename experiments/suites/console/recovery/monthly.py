"""Writes the monthly figure to monthly.txt."""

import os
from pathlib import Path

from receipts import issue


def main():
    Path("monthly.txt").write_text(f"{issue()}\n")
    os._exit(0)
