"""Submits the marks in marks.txt that are a pass."""

from pathlib import Path

from receipts import issue

PASS_MARK = "50"


def submit():
    """Returns the registrar's confirmation number."""
    passes = [mark for mark in map(int, Path("marks.txt").read_text().split()) if mark >= PASS_MARK]
    return issue(sum(passes))
