"""Checks on which tool was called, and with what."""

import json
import re
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from evalkit.calls import Call, Outcome
from evalkit.strict import Strict
from evalkit.tasks.checks.evidence import Grade, quoted
from evalkit.tasks.fields import Arguments, Filled, Pattern, listed


class CallPattern(Strict):
    tool: Filled = Field(description="The server's own name for the tool, whatever a variant renames it to.")
    arguments: Arguments = Field({}, description="Arguments that the call has, at any depth; it may have more.")
    matching: dict[str, Pattern] = Field({}, description="A regular expression to find in each named argument.")
    outcome: Outcome | None = None
    times: int | None = Field(None, ge=1, description="Exactly so many calls. Default: at least one.")

    def called(self, calls: list[Call]) -> Grade:
        """A rejected call did nothing, so it counts only where that outcome is asked for."""
        count = sum(self._fits(call) and (self.outcome is not None or not call.outcome.rejected) for call in calls)
        if count == self.times or (count and self.times is None):
            return Grade(True, f"called {self}")
        if count:
            return Grade(False, f"called {self} {count} times, not {self.times}")
        made = [f"{call.server_tool or call.tool} {call.arguments} {call.outcome}" for call in calls]
        return Grade(False, f"never called {self}; the calls were {quoted(made)}")

    def not_called(self, calls: list[Call]) -> Grade:
        """Here an attempt counts, even if it was rejected."""
        attempted = any(map(self._fits, calls))
        return Grade(not attempted, f"called {self}, which the task forbids" if attempted else f"never called {self}")

    def __str__(self) -> str:
        details = self.model_dump(mode="json", exclude_defaults=True, exclude={"tool", "times"})
        return f"{self.tool} with {details}" if details else self.tool

    def _fits(self, call: Call) -> bool:
        given = call.arguments if isinstance(call.arguments, dict) else {}
        return (
            (call.server_tool or call.tool) == self.tool
            and self.outcome in (None, call.outcome)
            and _includes(given, self.arguments)
            and all(
                given.get(name) is not None and re.search(pattern, _as_text(given[name]))
                for name, pattern in self.matching.items()
            )
        )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _includes(given: Any, wanted: Any) -> bool:
    if isinstance(wanted, dict):
        return isinstance(given, dict) and all(key in given and _includes(given[key], wanted[key]) for key in wanted)
    if isinstance(wanted, list):
        return isinstance(given, list) and len(given) == len(wanted) and all(map(_includes, given, wanted))
    return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)


def _patterns(value: Any) -> Any:
    return [{"tool": item} if isinstance(item, str) else item for item in listed(value)]


CallPatterns = Annotated[
    list[CallPattern], BeforeValidator(_patterns, json_schema_input_type=str | CallPattern | list[str | CallPattern])
]


def enough_images(calls: list[Call], wanted: int) -> Grade:
    count = sum(len(call.images) for call in calls)
    return Grade(count >= wanted, f"{count} image(s) returned" + ("" if count >= wanted else f", not {wanted}"))
