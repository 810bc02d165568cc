"""A task's `mocks`: rules that answer a call in place of the server, or delay it."""

from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Self

import anyio
from pydantic import BeforeValidator, Field, model_validator

from evalkit.blame import Event, Incident
from evalkit.calls import Call
from evalkit.errors import EvalkitError
from evalkit.support.json_data import Json, to_json
from evalkit.support.strict import Strict
from evalkit.support.yaml_files import read_yaml, typed
from evalkit.tasks.checks.arguments import ArgumentComparison
from evalkit.tasks.fields import decoded, listed
from evalkit.variants.schemas import schema_problem

UNMOCKED = "This call could not be answered."


class Mock(Strict):
    """One rule. The first whose `when` fits a call answers it."""

    when: dict[str, Any] = Field({}, description="Arguments that the call has, at any depth. Default: any call.")
    result: Any = Field(None, description="What the tool returns: a text, or data that is sent as JSON.")
    error: Any = Field(None, description="What the tool returns as an error.")
    delay: float = Field(0, ge=0, allow_inf_nan=False, description="Seconds to wait. Alone, it delays the real call.")
    times: int | None = Field(None, ge=1, description="The most calls of a trial that this rule answers.")

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if self.result is not None and self.error is not None:
            raise ValueError("has both result and error. Give each a rule of its own")
        if not (self.answers or self.delay):
            raise ValueError("does nothing. Give it a result, an error or a delay")
        return self

    @property
    def answers(self) -> bool:
        return self.result is not None or self.error is not None

    def reply(self, output_schema: Json | None) -> Json:
        """The rule's reply as an MCP result. Raises ValueError if it does not fit the tool's output schema."""
        written = self.result if self.error is None else self.error
        text = str(written) if isinstance(written, str) else to_json(typed(written))
        reply: Json = {"content": [{"type": "text", "text": text}], "isError": self.error is not None}
        if output_schema is None or self.error is not None:
            return reply
        data = decoded(typed(written))
        # The Python SDK puts any value that is not an object under "result".
        for structured in (data, {"result": data}, {"result": text}):
            if isinstance(structured, dict) and not schema_problem(structured, output_schema):
                return reply | {"structuredContent": structured}
        raise ValueError(f"its result does not fit the tool's output schema: {schema_problem(data, output_schema)}")


Rules = Annotated[list[Mock], BeforeValidator(listed, json_schema_input_type=Mock | list[Mock])]


def gathered_mocks(written: Any, folder: Path) -> tuple[Json, list[Path]]:
    """Each tool's rules in order, gathered from mappings and mock files. Also returns the files that were read."""
    rules: Json = {}
    files = []
    for source in listed(decoded(written)):
        if isinstance(source, str):
            files.append((folder / source).resolve())
            source = read_yaml(files[-1], literals=True)
        if not isinstance(source, dict):
            raise EvalkitError("mocks: must map each tool's name to its rules, such as {get_ticket: [{result: Open}]}.")
        for tool, own in source.items():
            rules[tool] = [*rules.get(tool, []), *(listed(own) or [{}])]
    return rules, files


class TrialMocks:
    """A task's mock rules during one trial, with a count of the calls that each has matched."""

    def __init__(self, rules: Mapping[str, list[Mock]]) -> None:
        self._rules = rules
        self._taken = Counter[int]()

    async def answer(self, call: Call, tool: Json, arguments: Json, *, has_server: bool) -> Json | None:
        """MCP's result for a call to the server's `tool`, or None if the call goes on to the server."""
        rule = self._rule_for(tool, arguments)
        skips_server = not has_server or (rule and rule.answers)
        if skips_server and (problem := schema_problem(arguments, tool["inputSchema"])):  # as the server would
            call.mocked = True
            return Mock(error=f"Invalid arguments: {problem}").reply(None)
        if rule:
            self._taken[id(rule)] += 1
            call.mocked = rule.answers
            await anyio.sleep(rule.delay)
        if rule and rule.answers:
            try:
                return rule.reply(tool.get("outputSchema"))
            except ValueError as error:
                raise Incident(Event.SETUP_FAULT, f"mocks.{tool['name']}: {error}") from None
        call.unmocked = not has_server
        return None if has_server else Mock(error=UNMOCKED).reply(None)

    def _rule_for(self, tool: Json, arguments: Json) -> Mock | None:
        for rule in self._rules.get(tool["name"], ()):
            comparison = ArgumentComparison(tool["inputSchema"], ignore_case=False, any_order=False)
            if self._taken[id(rule)] != rule.times and not comparison.wrong(arguments, rule.when, {}):
                return rule
        return None
