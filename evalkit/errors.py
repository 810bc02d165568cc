"""Errors that the user can fix. The command line prints them without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pydantic import ValidationError


class EvalkitError(Exception):
    """An error whose message names the cause and the likely fix. Raised inside a trial, it stops the whole study."""

    def __str__(self) -> str:
        from evalkit.redaction import redact  # here, since `evalkit --help` has no need of it

        return redact(super().__str__())


class StoreWarning(UserWarning):
    """Something in a store needs the user's attention, but the work can go on."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows "Unknown X"."""
    choices = sorted(known)
    if close := get_close_matches(name, choices, n=1):
        return f"Did you mean {close[0]}?"
    shown = ", ".join(choices[:20]) + (", …" if len(choices) > 20 else "")
    return f"Choose from: {shown or '(there are none)'}."


def explain(error: "ValidationError", *under: str) -> str:
    """Pydantic's findings as `key: problem`, without its links and type codes. Keys start with `under`."""
    findings = []
    for finding in error.errors():
        key = ".".join(map(str, [*under, *finding["loc"]]))
        problem = finding["msg"].removeprefix("Value error, ")
        if finding["type"] == "model_type":  # pydantic would name one of our classes
            problem = "must be a mapping, such as {KEY: VALUE}"
        elif finding["type"] == "string_type" and isinstance(finding["input"], dict):
            problem = "must be text. YAML reads `a: b` as a mapping, so quote it or leave out the space"
        findings.append(f"{key}: {problem}" if key else problem)
    return "; ".join(dict.fromkeys(findings))


def first_cause(error: BaseException) -> BaseException:
    """The first real error inside nested exception groups."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return error
