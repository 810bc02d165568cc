"""One mapping under a task's `check`."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Self

from pydantic import Field, model_validator

from evalkit.errors import EvalkitError
from evalkit.files import read_text
from evalkit.tasks.checks.calls import CallPatterns, enough_images
from evalkit.tasks.checks.evidence import Evidence, Grade, all_of
from evalkit.tasks.checks.function import Function
from evalkit.tasks.checks.text import MODIFIERS, TextCheck
from evalkit.tasks.fields import Arguments, Filled


class Check(TextCheck):
    """Every key that is given must hold."""

    file: Filled | None = Field(None, description="A file in the workspace. Text checks beside it read the file.")
    called: CallPatterns = Field([], description="Calls that must have been made.")
    not_called: CallPatterns = Field([], description="Calls that must not have been attempted.")
    max_calls: int | None = Field(None, ge=0)
    images: int | None = Field(None, ge=1, description="The least number of images that the calls returned.")
    function: str | None = Field(None, description="Your own check, as checks.py:name.")
    arguments: Arguments = Field({}, description="Keyword arguments for the function.")

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if self.file and (PurePosixPath(self.file).is_absolute() or ".." in PurePosixPath(self.file).parts):
            raise ValueError(f"file {self.file!r} is outside the workspace. Give a relative path without ..")
        if self.function is not None and ".py:" not in self.function:
            raise ValueError("function is written FILE.py:NAME, such as checks.py:is_sorted")
        if "arguments" in self.model_fields_set and not self.function:
            raise ValueError("arguments needs function beside it. A call's arguments go inside called")
        if any(pattern.times for pattern in self.not_called):
            raise ValueError("times has no meaning in not_called. Put it in called")
        return self

    @property
    def reads_text(self) -> bool:
        return bool(self.model_fields_set & (TextCheck.model_fields.keys() - MODIFIERS))

    def judge(self, evidence: Evidence, functions: dict[str, Function]) -> Iterator[Grade]:
        if self.file:
            yield self._written(self.file, evidence.workspace)
        else:
            yield from self.grades(evidence.answer)
        yield from (pattern.called(evidence.calls) for pattern in self.called)
        yield from (pattern.not_called(evidence.calls) for pattern in self.not_called)
        if self.max_calls is not None:
            count = len(evidence.calls)
            yield Grade(count <= self.max_calls, f"made {count} call(s) of at most {self.max_calls}")
        if self.images:
            yield enough_images(evidence.calls, self.images)
        if self.function:
            yield functions[self.function].judge(evidence, self.arguments)

    def _written(self, name: str, workspace: Path) -> Grade:
        """This runs outside the sandbox, so a link must not lead it to what the trial could not read."""
        if not (workspace / name).is_file():
            return Grade(False, f"{name} was not written")
        path = (workspace / name).resolve()
        if not path.is_relative_to(workspace.resolve()):
            return Grade(False, f"{name} is a link out of the workspace")
        if not self.reads_text:
            return Grade(True, f"{name} was written")
        try:
            grade = all_of(self.grades(read_text(path), printed=False))
        except EvalkitError as error:  # the agent's file, so the agent's failure
            return Grade(False, str(error).replace(str(path), name).partition(". ")[0])
        return Grade(grade.passed, f"{name}: {grade.reason}")
