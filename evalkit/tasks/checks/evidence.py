"""What a check is given, and what it returns."""

from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from evalkit.calls import Call


@dataclass(frozen=True)
class Evidence:
    answer: str
    calls: list[Call]
    workspace: Path


@dataclass(frozen=True)
class Grade:
    passed: bool
    reason: str


def all_of(grades: Iterable[Grade]) -> Grade:
    """The first failure, or a pass with every reason."""
    reasons = []
    for grade in grades:
        if not grade.passed:
            return grade
        reasons.append(grade.reason)
    return Grade(True, "; ".join(filter(None, reasons)))


def compared(passed: bool, expected: str, got: object) -> Grade:
    return Grade(passed, f"got {expected}" if passed else f"expected {expected}, got {quoted(got)}")


def quoted(value: object) -> str:
    """Short enough for a cell of a table."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:80]}…{text[-39:]}"
