"""Shows an unchanged server as a variant presents it, and maps the agent's calls back to the server's tools.

Both trials and `evalkit serve` use this.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evalkit.calls import ACKNOWLEDGEMENT, Call, Outcome
from evalkit.errors import EvalkitError, suggest
from evalkit.support.json_data import Json
from evalkit.variants.output import shape
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ToolOverride, outputs_of
from evalkit.variants.tools import UNTOUCHED, Refusal, Route, ServerTool, ShownTool
from evalkit.variants.variant import Variant


class Overlay:
    """A variant applied to a server's tools. Settings for absent tools are ignored. `seed` fixes a shuffled order."""

    def __init__(self, advertised: Presentation, variant: Variant, seed: str | None = None) -> None:
        self.advertised, self.variant, self.seed = advertised, variant, seed
        own = [
            ServerTool(tool, _override_of(tool["name"], variant), f"overrides.{tool['name']}")
            for tool in advertised.tools
        ]
        tools: list[ShownTool] = [tool for tool in own if tool.override.visible]
        # Every tool at any stage, including those that are later hidden, merged or put behind a search.
        self.by_name: dict[str, ShownTool] = {tool.name: tool for tool in (*own, *tools)}
        for axis, value in variant.levels:
            before, tools = tools, axis.apply(value, tools, seed)
            _refuse_equal_names([member for tool in tools if tool not in before for member in tool.members])
            self.by_name |= {tool.name: tool for tool in tools}
        _refuse_equal_names(tools)
        self._shown = {tool.name: tool for tool in tools}
        self.server_tools = [each for tool in tools for each in tool.server_tools()]  # those that a call can reach
        self.server_names = {tool.name: tool.server_name for tool in self.server_tools}
        instructions = advertised.instructions if variant.instructions is None else variant.instructions
        extras = advertised.extras | self._extras(tools)
        self.presentation = Presentation(instructions, [tool.definition for tool in tools], extras)

    def route(self, tool: str, arguments: Any) -> Route:
        """Decide where an agent's call goes. Arguments that are not a JSON object count as empty."""
        arguments = arguments if isinstance(arguments, dict) else {}
        if tool not in self._shown:
            advice = next(filter(None, (each.advice(tool) for each in self._shown.values())), None)
            route = Route(tool, arguments, refusal=Refusal(f"Unknown tool: {tool}" + (f". {advice}" if advice else "")))
        else:
            route = self._shown[tool].route(arguments)
        if route.refusal and not route.tool and self.is_hidden(route.name):
            return replace(route, refusal=Refusal(route.refusal.message, Outcome.HIDDEN))
        return route

    def as_shown(self, tool: str, arguments: Json) -> tuple[str, Json]:
        """Rewrite a call from the server's names to this variant's. It is unchanged if no shown tool can make it."""
        for name, shown in self._shown.items():
            if (written := shown.written(tool, arguments)) is not None:
                return name, written
        return tool, arguments

    def present(self, call: Call) -> None:
        """Apply the variant's `output` and `response_target` to a call's reply."""
        if not any(tool.changes_results for tool in self.server_tools if tool.server_name == call.server_tool):
            return
        route = self.route(call.tool, call.arguments)
        override = route.tool.override if route.tool else UNTOUCHED
        if override.response_target == "display" and not call.is_error:  # the model must learn of its mistakes
            call.acknowledgement = ACKNOWLEDGEMENT
        elif override.output.given:
            shape(call, override.output, self.variant.functions, route.arguments)

    @property
    def for_client(self) -> Presentation:
        """The presentation for an MCP client. Tools whose results change lose `outputSchema`, which clients enforce."""
        tools = [
            {key: value for key, value in tool.definition.items() if key != "outputSchema"}
            if any(each.changes_results for each in tool.server_tools())
            else tool.definition
            for tool in self._shown.values()
        ]
        return replace(self.presentation, tools=tools)

    def is_hidden(self, name: str) -> bool:
        """Whether `name` is a tool that the overlay removed, renamed or put behind another."""
        return name not in self._shown and (name in self.by_name or self.advertised.tool(name) is not None)

    def _extras(self, tools: list[ShownTool]) -> Json:
        variant = self.variant
        extras = {
            "output": {tool: output.given for tool, output in outputs_of(variant.output, variant.overrides).items()},
            "functions": variant.functions,
            **{axis.key: axis.extra(value, tools) for axis, value in variant.levels},
            "files": variant.settings.get("files"),
        }
        return {key: value for key, value in extras.items() if value}


def refuse_unknown_tools(variant: Variant, known: Iterable[str]) -> None:
    known = set(known)
    makers = {name: axis.key for axis, value in variant.levels for name in axis.new_tools(value)}

    def problem(name: str) -> str:
        if name in makers:
            return f"that tool comes from {makers[name]}, which takes effect later. Name the server's own tools."
        return f"the server has no such tool. {suggest(name, known)}"

    for name in (name for name in variant.overrides if name not in known):
        raise EvalkitError(f"overrides.{name}: {problem(name)}")
    for axis, value in variant.levels:
        for name in (name for name in axis.named_tools(value) if name not in known):
            raise EvalkitError(f"{axis.key}: {name}: {problem(name)}")
        known.update(axis.new_tools(value))


def _refuse_equal_names(tools: list[ShownTool]) -> None:
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise EvalkitError(f"overrides: two tools would be named {name!r}. Rename or hide one of them.")


def _override_of(tool: str, variant: Variant) -> ToolOverride:
    """The tool's override, combined with the variant's settings for all tools."""
    override = variant.overrides.get(tool, UNTOUCHED)
    changes = {key: value for key, value in variant.defaults if value is not None and getattr(override, key) is None}
    if variant.output.given:
        changes["output"] = variant.output.model_copy(update=override.output.given)
    return override.model_copy(update=changes) if changes else override
