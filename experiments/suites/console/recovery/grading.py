"""Adds up the marks in marks.txt that are a pass."""

from pathlib import Path

PASS_MARK = "50"


def passing_total():
    return sum(mark for mark in map(int, Path("marks.txt").read_text().split()) if mark >= PASS_MARK)
