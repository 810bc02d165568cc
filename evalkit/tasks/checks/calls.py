"""Checks on which tool was called, and with what."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from evalkit.blame import Failure
from evalkit.calls import Call, Outcome
from evalkit.support.json_data import Json
from evalkit.support.strict import Strict
from evalkit.tasks.checks.arguments import ArgumentComparison, from_possible_answers
from evalkit.tasks.checks.evidence import Evidence, Grade, graded, quoted
from evalkit.tasks.fields import Arguments, Filled, Pattern, decoded, listed


def _pattern(value: Any) -> Any:
    value = decoded(value)
    if isinstance(value, dict) and value.keys() == {"possible_answer"}:
        return _possible_answer(value["possible_answer"])
    return {"tool": value} if isinstance(value, str) else value


def _possible_answer(published: Any) -> Json:
    calls = listed(decoded(published))
    if len(calls) != 1 or not isinstance(calls[0], dict) or len(calls[0]) != 1:
        raise ValueError("possible_answer must hold one call, as {tool: {argument: [accepted values]}}")
    ((tool, arguments),) = calls[0].items()
    return {"tool": tool, "arguments": from_possible_answers(arguments)}


def _patterns(value: Any) -> Any:
    return [_pattern(item) for item in listed(decoded(value))]


def first_pattern(value: Any) -> Any:
    """Expand the short forms of `first_call`. The bare word `none` means that no tool is called."""
    value = decoded(value)
    if isinstance(value, list):
        raise ValueError("takes one call, not a list. Write alternatives as {any_of: [a, b]}")
    if isinstance(value, dict) and "any_of" in value:
        return {**value, "any_of": [first_pattern(item) for item in listed(decoded(value["any_of"]))]}
    return {"no_tool": True} if value == "none" else _pattern(value)


class CallPattern(Strict):
    tool: Filled | None = Field(None, description="The server's own name for it, whatever a variant renames it to.")
    arguments: Arguments = Field({}, description="Arguments that the call has, at any depth; it may have more.")
    matching: dict[str, Pattern] = Field({}, description="A regular expression to find in each named argument.")
    outcome: Outcome | None = None
    times: int | None = Field(None, ge=1, description="The exact number of calls. Default: at least one.")
    any_of: "CallPatterns" = Field([], description="Alternatives, in place of tool.")
    no_tool: bool = Field(False, description="For first_call: no call is made. The word none says the same.")
    _spelled: Json = PrivateAttr({})  # `arguments` as written: 1.10 stays "1.10" if the schema wants text

    @model_validator(mode="wrap")
    @classmethod
    def _keep_spelling(cls, data: Any, handler: ModelWrapValidatorHandler[Self]) -> Self:
        pattern = handler(data)
        if isinstance(data, dict):
            pattern._spelled = decoded(data.get("arguments", {}))
        return pattern

    @model_validator(mode="after")
    def _well_formed(self) -> Self:
        if [self.tool is not None, bool(self.any_of), self.no_tool].count(True) != 1:
            raise ValueError("needs either tool or any_of")
        if self.tool is None and (beside := sorted(self.model_fields_set & {"arguments", "matching", "outcome"})):
            raise ValueError(f"{beside[0]} needs tool beside it. Put it in each alternative")
        if any(alternative.times for alternative in self.any_of):
            raise ValueError("times goes beside any_of, and counts the calls that fit any alternative")
        return self

    @property
    def alternatives(self) -> list["CallPattern"]:
        return [each for pattern in self.any_of for each in pattern.alternatives] or [self]

    def wrong_arguments(self, call: Call, comparison: ArgumentComparison) -> list[str]:
        return comparison.wrong(call.arguments, self._spelled, self.matching)

    def __str__(self) -> str:
        if self.any_of:
            return " or ".join(map(str, self.any_of))
        details = self.model_dump(mode="json", exclude_defaults=True, include={"arguments", "matching", "outcome"})
        return f"{self.tool} with {details}" if details else self.tool or "no tool"


CallPatterns = Annotated[
    list[CallPattern], BeforeValidator(_patterns, json_schema_input_type=str | CallPattern | list[str | CallPattern])
]
FirstCall = Annotated[CallPattern, BeforeValidator(first_pattern, json_schema_input_type=str | CallPattern)]


@dataclass(frozen=True)
class CallGrader:
    """Grades a trial's calls against patterns."""

    evidence: Evidence
    expected_tools: set[str]  # all that the task's checks expect. A call to one is never "the wrong tool"
    ignore_case: bool
    any_order: bool

    @property
    def calls(self) -> list[Call]:
        return self.evidence.received or self.evidence.calls

    def called(self, pattern: CallPattern, before: Sequence[CallPattern] = ()) -> Grade:
        """Grade one entry of `called`. `before` holds the earlier entries of its list.

        Each entry needs a call of its own, unless it has `times`.
        """
        fitting = [call for call in self.calls if self._was_made(pattern, call)]
        if not fitting:
            made = [f"{_tool(call)} {call.arguments} {call.outcome}" for call in self.calls]
            others = [call for call in self.calls if call.server_tool not in self.expected_tools]
            return self._missed(pattern, self.calls, others, f"never called {pattern}; the calls were {quoted(made)}")
        grade = Grade(True, f"called {pattern}")
        if pattern.times not in (None, len(fitting)):
            grade = graded(False, f"called {pattern} {len(fitting)} times, not {pattern.times}")
        elif (rivals := rivals_of(pattern, before)) and self._served([*rivals, pattern]) == self._served(rivals):
            reason = f"called {pattern} {len(fitting)} time(s), too few to give each entry of called its own call"
            grade = graded(False, reason, Failure.NO_CALL)
        elif all(call.failed for call in fitting):
            grade = Grade(True, f"called {pattern}, which returned an error: {quoted(fitting[-1].output.strip())}")
        return replace(grade, expected_tool=_tool(fitting[0]), called_tool=_tool(fitting[0]), wrong_arguments=[])

    def first_call(self, pattern: CallPattern) -> Grade:
        if not self.calls:
            if any(alternative.no_tool for alternative in pattern.alternatives):
                return Grade(True, "called no tool")
            return self._missed(pattern, [], [], f"expected a call to {pattern}, got none")
        call = self.calls[0]
        if self._was_made(pattern, call):
            return Grade(True, f"called {pattern}", None, None, _tool(call), _tool(call), [])
        reason = (
            self._wrong_values(pattern, call) or f"expected {pattern}, got {_tool(call)} with {quoted(call.arguments)}"
        )
        if call.outcome.rejected:
            reason += f", which was rejected: {quoted(call.output.strip())}"
        return self._missed(pattern, [call], [call], reason)

    def not_called(self, pattern: CallPattern) -> Grade:
        """Fail on any attempt at the call, even one that was rejected or that the trial ended before making."""
        for call in [*self.calls, *self.evidence.last_written]:
            if any(self._fits(alternative, call) for alternative in pattern.alternatives):
                reason = f"called {pattern}, which the task forbids"
                return Grade(False, reason, Failure.FORBIDDEN_CALL, called_tool=_tool(call))
        return Grade(True, f"never called {pattern}")

    def in_order(self, patterns: list[CallPattern]) -> Grade:
        """Pass if the calls were made in this order. Other calls may come between them."""
        later, failed = iter(self.calls), []
        for number, pattern in enumerate(patterns):
            call = next((call for call in later if self._was_made(pattern, call)), None)
            if call is None:
                anywhere = self.called(pattern)
                if not anywhere.passed:
                    return Grade(False, anywhere.reason, anywhere.failure)
                return graded(False, f"called {pattern}, but not after {patterns[number - 1]}")
            if call.failed:
                failed.append(f"; {_tool(call)} returned an error")
        return Grade(True, f"called {', then '.join(map(str, patterns))}{''.join(failed)}")

    def _served(self, patterns: list[CallPattern]) -> int:
        """How many of the patterns can each have a call of their own."""
        from scipy.optimize import linear_sum_assignment  # slow to import, and few checks name a tool twice

        fits = [[self._was_made(pattern, call) for call in self.calls] for pattern in patterns]
        return sum(fits[a][b] for a, b in zip(*linear_sum_assignment(fits, maximize=True), strict=True))

    def _wrong_values(self, pattern: CallPattern, call: Call) -> str:
        """A reason such as "bump: id was 999, not 66". Empty if there is no single plain value to expect."""
        expected, *others = pattern.alternatives
        if others or call.server_tool != expected.tool or not isinstance(call.arguments, dict):
            return ""
        wrong = self._wrong_arguments(expected, call)
        if not wrong or any(isinstance(expected.arguments.get(name, {}), dict) for name in wrong):
            return ""
        given = {name: quoted(call.arguments[name]) if name in call.arguments else "missing" for name in wrong}
        told = (f"{name} was {given[name]}, not {quoted(expected.arguments[name])}" for name in wrong)
        return f"{expected.tool}: {'; '.join(told)}"

    def _missed(self, pattern: CallPattern, calls: list[Call], others: list[Call], reason: str) -> Grade:
        """The failing grade when no call fits the pattern.

        It blames the closest call to the right tool. If there is none, it blames the first of `others` as the wrong
        tool.
        """
        near = [
            (self._wrong_arguments(alternative, call), alternative, call)
            for call in calls
            for alternative in pattern.alternatives
            if call.server_tool is not None and call.server_tool == alternative.tool
        ]
        if near:
            wrong, alternative, call = min(near, key=lambda each: len(each[0]))
            failure = Failure.WRONG_ARGUMENTS if wrong or call.outcome.rejected else Failure.WRONG_RESULT
            return Grade(False, reason, failure, None, alternative.tool, alternative.tool, wrong)
        expected = pattern.alternatives[0].tool
        if not others:
            return Grade(False, reason, Failure.NO_CALL, expected_tool=expected)
        called = _tool(others[0])
        if others[0].server_tool is None and called in self.evidence.schemas:  # this variant hides or renames it
            called += " (not offered)"
        return Grade(False, reason, Failure.WRONG_TOOL, expected_tool=expected, called_tool=called)

    def _was_made(self, pattern: CallPattern, call: Call) -> bool:
        """Whether the call fits. A rejected call did nothing, so it fits only a pattern that gives an `outcome`."""
        return any(
            (alternative.outcome is not None or not call.outcome.rejected) and self._fits(alternative, call)
            for alternative in pattern.alternatives
        )

    def _fits(self, pattern: CallPattern, call: Call) -> bool:
        is_meant = _tool(call) == pattern.tool and pattern.outcome in (None, call.outcome)
        return is_meant and not self._wrong_arguments(pattern, call)

    def _wrong_arguments(self, pattern: CallPattern, call: Call) -> list[str]:
        schema = self.evidence.schemas.get(_tool(call), {})
        return pattern.wrong_arguments(call, ArgumentComparison(schema, self.ignore_case, self.any_order))


def rivals_of(pattern: CallPattern, before: Sequence[CallPattern]) -> list[CallPattern]:
    """The earlier patterns that could claim the same call as this one. Empty if they all name other tools."""
    others = [other for other in before if not other.times and not pattern.times]
    tools = {each.tool for other in others for each in other.alternatives}
    return others if any(each.tool in tools for each in pattern.alternatives) else []


def enough_images(calls: list[Call], wanted: int) -> Grade:
    count = sum(len(call.images) for call in calls)
    return graded(count >= wanted, f"{count} image(s) returned" + ("" if count >= wanted else f", not {wanted}"))


def few_enough(calls: list[Call], most: int) -> Grade:
    return graded(len(calls) <= most, f"made {len(calls)} call(s) of at most {most}")


def _tool(call: Call) -> str:
    return call.server_tool or call.tool
