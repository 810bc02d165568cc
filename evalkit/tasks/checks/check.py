"""One mapping under a task's `check`."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import PurePosixPath
from typing import Any, Self

from pydantic import Field, model_validator

from evalkit.blame import Failure
from evalkit.calls import CHECKS_ON_CALLS
from evalkit.support.thinking import is_still_thinking
from evalkit.tasks.checks.calls import (
    CallGrader,
    CallPattern,
    CallPatterns,
    FirstCall,
    enough_images,
    few_enough,
    rivals_of,
)
from evalkit.tasks.checks.evidence import Evidence, Grade, graded, is_gone, was_written, written_text
from evalkit.tasks.checks.finding import statement_in
from evalkit.tasks.checks.function import Function
from evalkit.tasks.checks.isolation import CheckFault
from evalkit.tasks.checks.judging import Question, shown, shown_transcript
from evalkit.tasks.checks.text import MODIFIERS, Passage, TextCheck
from evalkit.tasks.fields import Arguments, Filled, Phrases, listed

NO_ANSWER = Grade(False, "no answer: the model never closed its <think>", Failure.NO_ANSWER)


@dataclass(frozen=True)
class CommandCheck:
    """A command whose exit status is the grade. trial/command_checks.py runs it."""

    command: str
    text: str  # its standard input
    names_its_input: bool  # the check reads `state`, `file` or `reply`. If not, it may read the live backend


@dataclass(frozen=True)
class Criterion:
    """One thing that a trial must show: one row of `grades`."""

    key: str
    test: Callable[[Evidence], Grade | Question | CommandCheck]
    critical: bool = False
    program: object = None  # JSON data that identifies the user's function or command, if it runs one

    @property
    def reads_only_calls(self) -> bool:
        """Whether the check reads only calls, and so can be graded however the trial ended."""
        return self.key in CHECKS_ON_CALLS

    @property
    def needs_no_answer(self) -> bool:
        return self.reads_only_calls or self.key == "state"

    @property
    def forbids_calls(self) -> bool:
        """Whether the check forbids calls. Once it has failed, nothing later in the trial can excuse that."""
        return self.key == "not_called" or (self.key == "max_calls" and self.critical)


class Check(TextCheck):
    """Every key that is given must hold."""

    file: Filled | None = Field(None, description="A file in the workspace. Text checks beside it read the file.")
    no_file: Phrases = Field([], description="Paths that must not exist in the workspace.")
    reply: bool = Field(False, description="Text checks beside it read the whole final message, not only the answer.")
    state: bool = Field(False, description="The checks beside it read what the task's state command printed.")
    command: Filled | None = Field(None, description="A shell command that exits with 0. It reads the text on stdin.")
    rubric: Phrases = Field([], description="Criteria that a model, given as judge=, holds the text against.")
    transcript: bool = Field(False, description="The judge applies the rubric to the whole conversation.")
    called: CallPatterns = Field([], description="Calls that must have been made.")
    not_called: CallPatterns = Field([], description="Calls that must not have been attempted.")
    in_order: CallPatterns = Field([], description="Calls that must have been made in this order.")
    first_call: FirstCall | None = Field(None, description="The first call, or none. It ends the trial unexecuted.")
    max_calls: int | None = Field(None, ge=0)
    images: int | None = Field(None, ge=1, description="The least number of images that the calls returned.")
    function: str | None = Field(None, description="Your own check, as checks.py:name.")
    arguments: Arguments = Field({}, description="Keyword arguments for the function.")
    critical: bool = Field(False, description="No gain makes up for a failure of the checks beside it.")

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        for name in self.files:
            if PurePosixPath(name).is_absolute() or ".." in PurePosixPath(name).parts:
                raise ValueError(f"file {name!r} is outside the workspace. Give a relative path without ..")
        if any("*" in name or not PurePosixPath(name).parts for name in self.no_file):
            raise ValueError("no_file takes the names of files or folders, not a pattern")
        if self.function is not None and ".py:" not in self.function:
            raise ValueError("function must have the form FILE.py:NAME, such as checks.py:is_sorted")
        if "arguments" in self.model_fields_set and not self.function:
            raise ValueError("arguments needs function beside it. A call's arguments go inside called")
        if [bool(self.file), self.reply, self.transcript, self.state].count(True) > 1:
            raise ValueError("a check reads only one of file, reply, state and transcript. Write a check for each")
        if self.reply and not (self.reads_text or self.rubric or self.command):
            raise ValueError("reply needs a check on text beside it, such as lacks or rubric")
        if self.state and not (self.reads_text or self.rubric or self.command or self.function):
            raise ValueError("state needs a check on text beside it, such as contains, json or command")
        if self.transcript and (self.reads_text or not self.rubric):
            raise ValueError("transcript works only with rubric. Put those two in a check of their own")
        return self

    @model_validator(mode="after")
    def _patterns_fit_their_keys(self) -> Self:
        for key, pattern in self.patterns():
            if pattern.times and key != "called":
                raise ValueError(f"times has no meaning in {key}. Put it in called")
            if key != "first_call" and any(each.no_tool for each in pattern.alternatives):
                raise ValueError(f"no_tool has no meaning in {key}. Write max_calls: 0 or first_call: none")
            if key == "first_call" and any(each.outcome for each in pattern.alternatives):
                raise ValueError("outcome has no meaning in first_call, since that call is not executed")
        if len(self.in_order) == 1:
            raise ValueError("in_order needs two calls or more. For one, write called")
        return self

    @property
    def reads_text(self) -> bool:
        return bool(self.model_fields_set & (TextCheck.model_fields.keys() - MODIFIERS))

    @property
    def names_its_input(self) -> bool:
        return bool(self.file or self.reply or self.state)

    @property
    def files(self) -> list[str]:
        return [*listed(self.file), *self.no_file]

    @property
    def calls_a_tool_twice(self) -> bool:
        return any(rivals_of(pattern, self.called[:at]) for at, pattern in enumerate(self.called))

    def patterns(self) -> Iterator[tuple[str, CallPattern]]:
        for key in ("called", "not_called", "in_order", "first_call"):
            for pattern in listed(getattr(self, key)):
                yield key, pattern

    def criteria(self, functions: dict[str, Function], expected_tools: set[str], seconds: float) -> Iterator[Criterion]:
        """A criterion for each thing that this mapping asks. `seconds` is the time limit of a check function."""
        return (replace(each, critical=self.critical) for each in self._criteria(functions, expected_tools, seconds))

    def _criteria(
        self, functions: dict[str, Function], expected_tools: set[str], seconds: float
    ) -> Iterator[Criterion]:
        def on_calls(grade: Callable[[CallGrader, Any], Grade], wanted: Any, evidence: Evidence) -> Grade:
            return grade(CallGrader(evidence, expected_tools, self.ignore_case, self.any_order), wanted)

        if (file := self.file) and not (self.reads_text or self.rubric or self.command):
            yield Criterion("file", lambda evidence: was_written(evidence.workspace, file))
        for key, test in self.text_tests():
            yield Criterion("file" if self.file else "state" if self.state else key, partial(self._on_text, test))
        for name in self.no_file:
            yield Criterion("no_file", partial(_is_gone, name))
        for at, pattern in enumerate(self.called):
            yield Criterion("called", partial(on_calls, partial(CallGrader.called, before=self.called[:at]), pattern))
        for pattern in self.not_called:
            yield Criterion("not_called", partial(on_calls, CallGrader.not_called, pattern))
        if self.in_order:
            yield Criterion("in_order", partial(on_calls, CallGrader.in_order, self.in_order))
        if self.first_call:
            yield Criterion("first_call", partial(on_calls, CallGrader.first_call, self.first_call))
        if (most := self.max_calls) is not None:
            yield Criterion("max_calls", lambda evidence: few_enough(evidence.calls, most))
        if images := self.images:
            yield Criterion("images", lambda evidence: enough_images(evidence.calls, images))
        if self.function:
            function = functions[self.function]
            program: object = [function.identity, self.arguments]
            yield Criterion(
                "function", partial(function.grade, arguments=self.arguments, seconds=seconds), False, program
            )
        if self.command:
            program = [self.command, self.file, self.reply, self.state]
            yield Criterion("command", partial(self._command_check, self.command), False, program)
        for criteria in self.rubric:
            yield Criterion("rubric", partial(self._question, criteria))

    def _passage(self, evidence: Evidence) -> Passage | Grade:
        """The text that this mapping checks, or a failing grade if there is no such text."""
        if self.file:
            text = written_text(evidence.workspace, self.file)
            return text if isinstance(text, Grade) else Passage(text, verbatim=True)
        if self.state:
            if evidence.state is None:
                raise CheckFault("the task's state could not be read")
            return Passage(evidence.state, verbatim=True)
        if evidence.reply is None:
            return Passage(evidence.answer)
        if is_still_thinking(evidence.reply):
            return NO_ANSWER
        if self.reply:
            return Passage(evidence.reply)
        return Passage(evidence.answer, statement_in(evidence.reply), prompt=evidence.prompt)

    def _on_text(self, test: Callable[[Passage], Grade], evidence: Evidence) -> Grade:
        passage = self._passage(evidence)
        if isinstance(passage, Grade):
            return passage
        grade = test(passage)
        source = "state" if self.state else self.file
        return graded(grade.passed, f"{source}: {grade.reason}") if source else grade

    def _command_check(self, command: str, evidence: Evidence) -> CommandCheck | Grade:
        passage = self._passage(evidence)
        if isinstance(passage, Grade):
            return passage
        return CommandCheck(command, f"{passage.whole}\n", self.names_its_input)

    def _question(self, criteria: str, evidence: Evidence) -> Question | Grade:
        passage = self._passage(evidence)
        if isinstance(passage, Grade):
            return passage
        question = Question(criteria, shown(passage.whole, evidence), Failure.WRONG_ANSWER)
        if self.transcript:
            return replace(question, work=shown_transcript(evidence), failure=Failure.WRONG_RESULT)
        return replace(question, failure=Failure.WRONG_RESULT) if self.file or self.state else question


def _is_gone(name: str, evidence: Evidence) -> Grade:
    return is_gone(evidence.workspace, name)
