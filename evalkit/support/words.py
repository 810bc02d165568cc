"""Counts and lists as they read in a sentence."""

from collections.abc import Sequence


def count(amount: int, noun: str) -> str:
    """As in "1 task" and "1,200 tasks"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(names: Sequence[str], most: int = 12, total: int | None = None) -> str:
    """As in "a, b and 3 more". Give `total` if the names are only the first of a longer list."""
    more = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")


def joined(*texts: str | None, by: str = " ") -> str:
    """Join the texts that are not empty."""
    return by.join(filter(None, texts))
