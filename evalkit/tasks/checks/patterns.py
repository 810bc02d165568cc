"""How a task describes a call."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, ModelWrapValidatorHandler, PrivateAttr, model_validator

from evalkit.calls import Call, Outcome
from evalkit.json_data import Json
from evalkit.strict import Strict
from evalkit.tasks.checks.arguments import ArgumentComparison
from evalkit.tasks.fields import Arguments, Filled, Pattern, decoded, listed


def _pattern(value: Any) -> Any:
    value = decoded(value)
    return {"tool": value} if isinstance(value, str) else value


def _patterns(value: Any) -> Any:
    return [_pattern(item) for item in listed(decoded(value))]


def first_pattern(value: Any) -> Any:
    """For a first call, the bare word `none` stands for no tool."""
    value = decoded(value)
    if isinstance(value, list):
        raise ValueError("is one call. Write alternatives as {any_of: [a, b]}")
    if isinstance(value, dict) and "any_of" in value:
        return {**value, "any_of": [first_pattern(item) for item in listed(decoded(value["any_of"]))]}
    return {"no_tool": True} if value == "none" else _pattern(value)


class CallPattern(Strict):
    tool: Filled | None = Field(None, description="The server's own name for it, whatever a variant renames it to.")
    arguments: Arguments = Field({}, description="Arguments that the call has, at any depth; it may have more.")
    matching: dict[str, Pattern] = Field({}, description="A regular expression to find in each named argument.")
    outcome: Outcome | None = None
    times: int | None = Field(None, ge=1, description="Exactly so many calls. Default: at least one.")
    any_of: "CallPatterns" = Field([], description="Alternatives, in place of tool.")
    no_tool: bool = Field(False, description="For first_call: no call is made. The word none says the same.")
    _spelled: Json = PrivateAttr({})  # `arguments` as written, so that 1.10 can still be text where a schema wants that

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
