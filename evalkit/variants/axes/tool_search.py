"""`tool_search`: shows `find_tools` and `call_tool` in place of the server's tools. It works in any client."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Annotated, Any

from pydantic import AfterValidator, StrictBool

from evalkit.support.json_data import Json, to_json
from evalkit.support.strict import Names
from evalkit.variants.axes.axis import Axis
from evalkit.variants.matching import MOST_MATCHES, best_matches, searchable
from evalkit.variants.parts import Part, tool_parts
from evalkit.variants.presentation import BEHIND_SEARCH
from evalkit.variants.settings import ToolOverride
from evalkit.variants.tools import Refusal, Route, ShownTool, joint_annotations

FIND, CALL = "find_tools", "call_tool"


class ToolSearch(Axis):
    key = BEHIND_SEARCH
    annotation = Annotated[StrictBool | Names, AfterValidator(lambda value: value == [] or value)]
    unchanged = False

    def apply(self, value: bool | list[str], tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        in_view = [tool for tool in tools if set(tool.keys) & set(self.named_tools(value))]
        rest = [tool for tool in tools if tool not in in_view]
        return [*in_view, _Find(rest), _Call(rest, in_view)] if rest else tools

    def named_tools(self, value: bool | list[str]) -> list[str]:
        return value if isinstance(value, list) else []

    def new_tools(self, value: bool | list[str]) -> list[str]:
        return [FIND, CALL]

    def wiring(self, value: bool | list[str], overrides: Mapping[str, ToolOverride]) -> Iterator[tuple[str, str]]:
        in_view = ", ".join(self.named_tools(value))
        yield f"tools behind {FIND} and {CALL}", f"all but {in_view}" if in_view else "all"

    def extra(self, value: Any, tools: list[ShownTool]) -> list[Json]:
        """The definitions that a search can give."""
        return [member.definition for tool in tools if isinstance(tool, _Call) for member in tool.members]

    def parts(self, extra: list[Json]) -> Iterator[Part]:
        for tool in extra:
            yield from tool_parts(tool)


class _Find(ShownTool):
    def __init__(self, tools: list[ShownTool]) -> None:
        self._tools, self.keys = {tool.name: tool.definition for tool in tools}, [FIND]
        query = {"type": "string", "description": "Keywords for what you need to do, or a tool's name."}
        self.definition = {
            "name": FIND,
            "description": (
                "Start here: this server has more tools than are listed, and this searches them. "
                f"Gives the name, description and parameters of the best matches. Then use {CALL} to run one."
            ),
            "inputSchema": {"type": "object", "properties": {"query": query}, "required": ["query"]},
            "annotations": {"readOnlyHint": True, "openWorldHint": False},
        }

    def route(self, arguments: Json) -> Route:
        query = str(arguments.get("query") or "").strip()
        texts = {name: _spaced(f"{name} {searchable(tool)}") for name, tool in self._tools.items()}
        exact = [query] if query in self._tools else []
        found = list(dict.fromkeys([*exact, *best_matches(f"{query} {_spaced(query)}", texts)]))[:MOST_MATCHES]
        if not found:
            return Route(FIND, arguments, reply=f"No tool matches. Search for one of these: {', '.join(self._tools)}")
        shown = ("name", "description", "inputSchema")
        lines = [to_json({key: self._tools[name][key] for key in shown if key in self._tools[name]}) for name in found]
        return Route(FIND, arguments, reply="\n".join([f"Run one of these with {CALL}(name, arguments):", *lines]))

    def written(self, server_tool: str, arguments: Json) -> None:
        return None


class _Call(ShownTool):
    """The `call_tool` tool. It refuses tools that are `in_view`, which a client may guard by name."""

    def __init__(self, tools: list[ShownTool], in_view: list[ShownTool]) -> None:
        self._tools, self._in_view = {tool.name: tool for tool in tools}, [tool.name for tool in in_view]
        self.keys = [CALL]
        properties = {
            "name": {"type": "string", "description": f"The tool's name, as {FIND} gave it."},
            "arguments": {
                "type": "object",
                "description": "Its arguments, which must fit its inputSchema.",
                "additionalProperties": True,
            },
        }
        self.definition = {
            "name": CALL,
            "description": f"Run a tool that {FIND} has given you. Call {FIND} first, and do not guess a name.",
            "inputSchema": {"type": "object", "properties": properties, "required": ["name", "arguments"]},
            **joint_annotations(tools),
        }

    @property
    def members(self) -> list[ShownTool]:
        return list(self._tools.values())

    def advice(self, name: str) -> str | None:
        return f"Run it with {CALL}(name, arguments)." if name in self._tools else None

    def route(self, arguments: Json) -> Route:
        name, own = arguments.get("name"), arguments.get("arguments")
        if not isinstance(name, str):
            return Route(CALL, arguments, refusal=Refusal(f"`name` is required. Find a tool's name with {FIND}."))
        given = own if isinstance(own, dict) else {}
        if name not in self._tools:
            advice = "Call it directly." if name in self._in_view else f"Find a tool's name with {FIND}."
            return Route(name, given, refusal=Refusal(f"{CALL} has no tool {name!r}. {advice}"))
        route = replace(self._tools[name].route(given), search=(FIND, {"query": name}))
        if stray := [f"`{key}`" for key in arguments if key not in ("name", "arguments")]:
            return replace(route, refusal=Refusal(f"Put {', '.join(stray)} inside `arguments`."))
        if own is not None and not isinstance(own, dict):
            return replace(route, refusal=Refusal("`arguments` must be a JSON object, and not a text or a list."))
        return route

    def written(self, server_tool: str, arguments: Json) -> Json | None:
        for tool in self._tools.values():
            if (own := tool.written(server_tool, arguments)) is not None:
                return {"name": tool.name, "arguments": own}
        return None


def _spaced(text: str) -> str:
    """Split camel case: `listIssues` becomes `list Issues`."""
    return re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
