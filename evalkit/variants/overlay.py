"""A variant's presentation over an untouched server, and the way between its calls and the server's.

Trials and `evalkit serve` both go through this.
"""

import copy
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from evalkit.calls import ACKNOWLEDGEMENT, Call, Outcome
from evalkit.errors import EvalkitError, suggest
from evalkit.support.json_data import Json, digest
from evalkit.variants.output import shape
from evalkit.variants.parameters import edit_schema, hidden_arguments, renamed, with_fixed_values
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import schema_problem
from evalkit.variants.settings import ToolOverride
from evalkit.variants.variant import Variant

_UNTOUCHED = ToolOverride()


class Overlay:
    """Settings for tools that `advertised` lacks are passed over. `seed` decides a shuffled order."""

    def __init__(self, advertised: Presentation, variant: Variant, seed: str | None = None) -> None:
        self.advertised, self.variant, self.seed = advertised, variant, seed
        self.overrides = {tool["name"]: _override_of(tool["name"], variant) for tool in advertised.tools}
        tools = {tool["name"]: _overridden(tool, self.overrides[tool["name"]]) for tool in advertised.tools}
        shown = {name: tools[name] for name in self._in_order(tools) if self.overrides[name].visible}
        for name, count in Counter(tool["name"] for tool in shown.values()).items():
            if count > 1:
                raise EvalkitError(f"overrides: two tools would be named {name!r}. Rename or hide one of them.")
        self.server_names = {tool["name"]: name for name, tool in shown.items()}
        instructions = advertised.instructions if variant.instructions is None else variant.instructions
        self.presentation = Presentation(instructions, list(shown.values()), advertised.extras | self._extras())

    def refusal(self, tool: str, arguments: Json) -> tuple[str, Outcome] | None:
        """Why a call may not reach the server, and its outcome."""
        if (name := self.server_names.get(tool)) is None:
            return f"Unknown tool: {tool}", Outcome.HIDDEN if self.is_hidden(tool) else Outcome.INVALID
        parameters = self.overrides[name].parameters
        if hidden := next(hidden_arguments(arguments, parameters), None):
            return f"`{hidden}` is not a parameter of {tool}", Outcome.HIDDEN
        if any(each.changes_schema for each in parameters.values()):  # the server cannot know what was shown
            problem = schema_problem(arguments, (self.presentation.tool(tool) or {})["inputSchema"])
            return (problem, Outcome.INVALID) if problem else None
        return None

    def with_own_names(self, tool: str, arguments: Json) -> Any:
        """The arguments of a call to the server's `tool`, under the server's names for them."""
        return renamed(arguments, self.overrides[tool].parameters, to_shown=False)

    def for_server(self, tool: str, arguments: Json) -> Any:
        """The arguments that the server's `tool` is sent: under its own names, and with the fixed values."""
        if not (parameters := self.overrides[tool].parameters):
            return arguments
        root = (self.advertised.tool(tool) or {})["inputSchema"]
        return with_fixed_values(self.with_own_names(tool, arguments), parameters, copy.deepcopy(root), root)

    def as_shown(self, tool: str, arguments: Json) -> tuple[str, Json]:
        """A call in the server's own names, as it is written under this variant."""
        override = self.overrides.get(tool, _UNTOUCHED)
        name = override.name if override.name and override.visible else tool
        return name, renamed(arguments, override.parameters, to_shown=True)

    def present(self, call: Call) -> None:
        """Set what the model is given of a call's reply."""
        override = self.overrides.get(call.server_tool or "", _UNTOUCHED)
        if override.response_target == "display" and not call.is_error:  # the model must learn of its mistakes
            call.acknowledgement = ACKNOWLEDGEMENT
        elif override.output.given:
            shape(call, override.output, self.variant.functions)

    def changes_results(self, tool: str) -> bool:
        return self.overrides[tool].response_target == "display" or bool(self.overrides[tool].output.given)

    @property
    def for_client(self) -> Presentation:
        """For an MCP client, which holds results to a tool's output schema: without that, where results change."""
        tools = [
            {key: value for key, value in tool.items() if key != "outputSchema"}
            if self.changes_results(self.server_names[tool["name"]])
            else tool
            for tool in self.presentation.tools
        ]
        return replace(self.presentation, tools=tools)

    def is_hidden(self, name: str) -> bool:
        """Whether `name` is a tool of the server that the overlay removed or renamed."""
        return any(name in (own, override.name) for own, override in self.overrides.items())

    def _in_order(self, tools: dict[str, Json]) -> list[str]:
        match self.variant.tool_order:
            case "reversed":
                return list(reversed(tools))
            case "sorted":
                return sorted(tools, key=lambda name: tools[name]["name"])
            case "shuffled" if self.seed:  # by the server's names, so that every variant has the same order
                return sorted(tools, key=lambda name: digest([self.seed, name]))
            case list(first):
                return sorted(tools, key=lambda name: first.index(name) if name in first else len(first))
        return list(tools)

    def _extras(self) -> Json:
        variant = self.variant
        outputs = {"*": variant.output} | {tool: each.output for tool, each in variant.overrides.items()}
        extras = {
            "output": {tool: output.given for tool, output in outputs.items() if output.given},
            "functions": variant.functions,
            "tool_order": "shuffled" if variant.tool_order == "shuffled" else None,
            "system": variant.system,
            "files": variant.settings.get("files"),
        }
        return {key: value for key, value in extras.items() if value}


def refuse_unknown_tools(variant: Variant, known: Iterable[str]) -> None:
    known = set(known)
    order = variant.tool_order if isinstance(variant.tool_order, list) else []
    for key, names in {"overrides.": variant.overrides, "only: ": variant.only or [], "tool_order: ": order}.items():
        for name in names:
            if name not in known:
                raise EvalkitError(f"{key}{name}: the server has no such tool. {suggest(name, known)}")


def _override_of(tool: str, variant: Variant) -> ToolOverride:
    """The tool's own, with what the variant says of all tools."""
    override = variant.overrides.get(tool, _UNTOUCHED)
    changes = {key: value for key, value in variant.defaults if value is not None and getattr(override, key) is None}
    if variant.output.given:
        changes["output"] = variant.output.model_copy(update=override.output.given)
    if variant.only is not None and tool not in variant.only:
        changes["visible"] = False
    return override.model_copy(update=changes) if changes else override


def _laid_over(under: Json, over: Json) -> Json:
    return {key: value for key, value in (under | over).items() if value is not None or key not in over}


def _overridden(advertised: Json, override: ToolOverride) -> Json:
    if override is _UNTOUCHED:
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
        edit_schema(
            tool["inputSchema"], override.parameters, advertised["inputSchema"], f"overrides.{advertised['name']}"
        )
    return tool
