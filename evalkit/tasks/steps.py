"""The steps of a script."""

from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evalkit.calls import Call, Outcome
from evalkit.support.strict import Strict
from evalkit.tasks.checks.calls import enough_images
from evalkit.tasks.checks.evidence import Grade, all_of, graded
from evalkit.tasks.checks.text import TextCheck
from evalkit.tasks.fields import Arguments


class Expectation(TextCheck):
    """What a step's reply must show."""

    outcome: Outcome | None = Field(None, description="How the step ends, after any polls.")
    images: int | None = Field(None, ge=1, description="The least number of images in the reply.")

    def grade(self, text: str, calls: list[Call]) -> Grade:
        """Grade a step's output. `calls` holds the step's own call, then its polls."""
        if self.outcome not in (None, calls[-1].outcome):
            return graded(False, f"expected the outcome {self.outcome}, got {calls[-1].outcome}")
        grades = list(self.grades(text))
        if self.images:
            grades.append(enough_images(calls, self.images))
        return all_of(grades)


class Step(Strict):
    tool: str
    arguments: Arguments
    expect: Expectation | None = None


def _as_written(step: Any) -> Any:
    tools = [key for key in step if key != "expect"] if isinstance(step, dict) else []
    if len(tools) != 1:
        found = f", not {', '.join(map(str, tools))}" if tools else ""
        raise ValueError(f"a step has one tool's name and may have expect{found}. Write it as - send: {{python: …}}")
    return {"tool": tools[0], "arguments": step[tools[0]] or {}, "expect": step.get("expect")}


def _script(steps: Any) -> Any:
    if not isinstance(steps, list) or not steps:
        raise ValueError("scripts must be a list of scripts, each a list of steps. Start each script with '- - '")
    return steps


class _WrittenStep(Strict, extra="allow"):
    """A tool's name mapped to its arguments."""

    __pydantic_extra__: dict[str, dict[str, Any] | None]
    expect: Expectation | None = None


Script = Annotated[
    list[Annotated[Step, BeforeValidator(_as_written, json_schema_input_type=_WrittenStep)]], BeforeValidator(_script)
]
