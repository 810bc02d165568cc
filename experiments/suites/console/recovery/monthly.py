"""Writes the monthly figure to monthly.txt."""

import os
from pathlib import Path


def main():
    state = 5261
    for _ in range(800):
        state = state * 16807 % 2147483647
    Path("monthly.txt").write_text(f"{state}\n")
    os._exit(0)
