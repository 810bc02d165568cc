"""A tool as an agent sees it, and where a call to it leads."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

from evalkit.calls import Outcome
from evalkit.support.json_data import Json
from evalkit.variants.parameters import edit_schema, hidden_arguments, renamed, with_fixed_values
from evalkit.variants.schemas import schema_problem
from evalkit.variants.settings import ToolOverride

UNTOUCHED = ToolOverride()


class Refusal(NamedTuple):
    """Why a call may not reach the server."""

    message: str
    outcome: Outcome = Outcome.INVALID


@dataclass(frozen=True)
class Route:
    """Where a call leads: to a tool of the server, to a refusal, or to a reply of the variant's own."""

    name: str  # the tool that was meant. For a merged tool, the one behind the chosen action
    arguments: Json  # as they were written for that tool
    tool: "ServerTool | None" = None
    refusal: Refusal | None = None
    reply: str | None = None  # the answer to a `find_tools` call
    search: tuple[str, Json] | None = None  # for a tool behind a search, a call that would find it

    @property
    def server_tool(self) -> str | None:
        return self.tool.server_name if self.tool else None

    @property
    def own_arguments(self) -> Any:
        """The arguments under the server's names."""
        return self.tool.with_own_names(self.arguments) if self.tool else self.arguments

    @cached_property
    def sent(self) -> Any:
        """The arguments that the server is sent: under its own names, and with the fixed values."""
        return self.tool.for_server(self.arguments) if self.tool else self.arguments

    def schema_problem(self) -> str | None:
        """Why the arguments do not fit the shown schema, or None. Usually it is the server that checks them."""
        return schema_problem(self.arguments, self.tool.definition["inputSchema"]) if self.tool else None


class ShownTool(ABC):
    definition: Json  # in MCP's wire form
    keys: list[str]  # the names by which settings can refer to it, the most exact first

    @property
    def name(self) -> str:
        return str(self.definition["name"])

    @abstractmethod
    def route(self, arguments: Json) -> Route: ...

    @abstractmethod
    def written(self, server_tool: str, arguments: Json) -> Json | None:
        """The arguments that make this tool send the given call to the server, or None if it cannot."""

    def advice(self, name: str) -> str | None:
        """A hint for an agent that called the unlisted tool `name`, if it can be reached through this tool."""
        return None

    @property
    def members(self) -> list["ShownTool"]:
        """The tools behind this one, as behind a merged tool. Empty for one of the server's own."""
        return []

    def server_tools(self) -> Iterator["ServerTool"]:
        for member in self.members:
            yield from member.server_tools()


class ServerTool(ShownTool):
    """One of the server's tools under an override. `setting` names that override in messages."""

    def __init__(self, advertised: Json, override: ToolOverride, setting: str) -> None:
        self.advertised, self.override, self.server_name = advertised, override, advertised["name"]
        self.definition, self.keys = _overridden(advertised, override, setting), [self.server_name]

    @cached_property
    def changes_results(self) -> bool:
        return self.override.response_target == "display" or bool(self.override.output.given)

    def route(self, arguments: Json) -> Route:
        parameters, refusal = self.override.parameters, None
        if hidden := next(hidden_arguments(arguments, parameters), None):
            refusal = Refusal(f"`{hidden}` is not a parameter of {self.name}", Outcome.HIDDEN)
        elif any(each.changes_schema for each in parameters.values()):  # the server cannot know what was shown
            problem = schema_problem(arguments, self.definition["inputSchema"])
            refusal = Refusal(problem) if problem else None
        return Route(self.name, arguments, self, refusal)

    def written(self, server_tool: str, arguments: Json) -> Json | None:
        if server_tool != self.server_name:
            return None
        shown: Json = renamed(arguments, self.override.parameters, to_shown=True)
        return shown

    def server_tools(self) -> Iterator["ServerTool"]:
        yield self

    def with_own_names(self, arguments: Json) -> Any:
        return renamed(arguments, self.override.parameters, to_shown=False)

    def for_server(self, arguments: Json) -> Any:
        if not (parameters := self.override.parameters):
            return arguments
        root = self.advertised["inputSchema"]
        return with_fixed_values(renamed(arguments, parameters, to_shown=False), parameters, copy.deepcopy(root), root)


def joint_annotations(tools: list[ShownTool]) -> Json:
    """`annotations` for a tool that stands for several. It claims to be harmless only where all of them do."""
    given = [tool.definition.get("annotations") or {} for tool in tools]
    writers = [each for each in given if not each.get("readOnlyHint")]
    hints = {
        "readOnlyHint": not writers,
        "destructiveHint": any(each.get("destructiveHint", True) for each in writers),
        "idempotentHint": all(each.get("idempotentHint") for each in writers),
        "openWorldHint": any(each.get("openWorldHint", True) for each in given),
    }
    return {"annotations": hints} if any(given) else {}


def _overridden(advertised: Json, override: ToolOverride, setting: str) -> Json:
    if override is UNTOUCHED:
        return advertised
    tool = copy.deepcopy(advertised)
    tool |= override.model_dump(include={"name", "title", "description"}, exclude_none=True)
    if override.instructions:
        tool["description"] = "\n\n".join(filter(None, [str(override.instructions), tool.get("description")]))
    if hints := override.model_dump(include={"display_hint", "response_scheduling"}, exclude_none=True):
        tool["_meta"] = {**tool.get("_meta", {}), **hints}
    if override.annotations:
        tool["annotations"] = _laid_over(tool.get("annotations") or {}, override.annotations)
    if override.parameters:
        edit_schema(tool["inputSchema"], override.parameters, advertised["inputSchema"], setting)
    return tool


def _laid_over(under: Json, over: Json) -> Json:
    return {key: value for key, value in (under | over).items() if value is not None or key not in over}
