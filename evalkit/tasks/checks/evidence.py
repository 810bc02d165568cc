"""What a check is given, and what it returns."""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from evalkit.blame import Failure
from evalkit.calls import Call
from evalkit.errors import EvalkitError
from evalkit.redaction import redacted
from evalkit.support.files import read_text
from evalkit.support.json_data import Json


@dataclass(frozen=True)
class Evidence:
    """A trial as its checks see it, whether it has just ended or comes from the store."""

    answer: str  # a script's last output, or what follows a model's `ANSWER:`
    calls: list[Call]
    workspace: Path  # for a stored trial, a folder with the files that were kept
    reply: str | None = None  # a model's whole final message; None for a script
    transcript: list[Json] = field(default_factory=list)
    schemas: dict[str, Json] = field(default_factory=dict)  # input schemas, by the server's name for each tool
    received: list[Call] | None = None  # `calls` with the values that the variant fixes
    server_names: dict[str, str] = field(default_factory=dict)  # shown name → the server's name
    last_written: list[Call] = field(default_factory=list)  # the calls in a model's last reply, whether made or not
    prompt: str = ""
    state: str | None = None  # what the task's `state` command printed
    stored_at: float | None = None  # for a stored trial, when it started: checks may read nothing that is newer

    @property
    def whole_reply(self) -> str:
        return self.answer if self.reply is None else self.reply


@dataclass(frozen=True)
class Grade:
    passed: bool
    reason: str
    failure: Failure | None = None
    judge: str | None = None  # the model that decided it, or that read the answer
    expected_tool: str | None = None
    called_tool: str | None = None
    wrong_arguments: list[str] | None = None
    metrics: dict[str, float] = field(default_factory=dict)  # a function's own measures


def graded(passed: bool, reason: str, failure: Failure = Failure.WRONG_RESULT) -> Grade:
    return Grade(passed, reason, None if passed else failure)


def all_of(grades: Iterable[Grade]) -> Grade:
    """The first failure, or a pass with every reason."""
    reasons = []
    for grade in grades:
        if not grade.passed:
            return grade
        reasons.append(grade.reason)
    return Grade(True, "; ".join(filter(None, reasons)))


def compared(passed: bool, expected: str, got: object, *, readable: bool = True) -> Grade:
    if passed:
        return Grade(True, f"got {expected}")
    failure = Failure.WRONG_ANSWER if readable else Failure.UNREAD_ANSWER
    return Grade(False, f"expected {expected}, got {quoted(got)}", failure)


def quoted(value: object) -> str:
    """The value's repr, redacted and cut to fit a table cell."""
    text = repr(redacted(value))
    return text if len(text) <= 120 else f"{text[:80]}…{text[-39:]}"


def is_present(workspace: Path, name: str) -> bool:
    return os.path.lexists(workspace / name)


def was_written(workspace: Path, name: str) -> Grade:
    if not os.path.isfile(workspace / name):  # noqa: PTH113 (Path.is_file raises in a folder that cannot be read)
        return graded(False, f"{name} was not written")
    if not (workspace / name).resolve().is_relative_to(workspace.resolve()):
        return graded(False, f"{name} is a link out of the workspace")
    return Grade(True, f"{name} was written")


def is_gone(workspace: Path, name: str) -> Grade:
    return graded(False, f"{name} exists") if is_present(workspace, name) else Grade(True, f"{name} does not exist")


def written_text(workspace: Path, name: str) -> str | Grade:
    """The text of a file in the workspace, or a failing grade if it is missing or unreadable."""
    if not (written := was_written(workspace, name)).passed:
        return written
    path = (workspace / name).resolve()
    try:
        return read_text(path)
    except EvalkitError as error:  # the agent's file, so the agent's failure
        return graded(False, str(error).replace(str(path), name).partition(". ")[0])
