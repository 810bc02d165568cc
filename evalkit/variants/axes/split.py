"""`overrides.TOOL.split`: one tool shown as several."""

from collections.abc import Iterator, Mapping
from typing import Any

from evalkit.support.json_data import Json, layered
from evalkit.variants.axes.axis import Axis, override_wiring
from evalkit.variants.settings import ParameterOverride, ToolOverride
from evalkit.variants.tools import ServerTool, ShownTool

Parts = dict[str, list[str]]  # the server's name for a tool → the names of its parts


class Split(Axis):
    key = "split"

    def value(self, choices: Json, overrides: Mapping[str, ToolOverride]) -> Parts | None:
        return {tool: list(override.split) for tool, override in overrides.items() if override.split} or None

    def apply(self, value: Parts, tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        shown: list[ShownTool] = []
        for tool in tools:
            if isinstance(tool, ServerTool) and tool.override.split:
                shown += [_Part(tool, name, part) for name, part in tool.override.split.items() if part.visible]
            else:
                shown.append(tool)
        return shown

    def new_tools(self, value: Parts) -> list[str]:
        return [name for names in value.values() for name in names]

    def wiring(self, value: Parts, overrides: Mapping[str, ToolOverride]) -> Iterator[tuple[str, str]]:
        for tool in value:
            for name, part in (overrides[tool].split or {}).items():
                yield f"{name} calls", tool
                yield from override_wiring(name, _on_top(part, overrides[tool]))


class _Part(ServerTool):
    """One part of a split tool. Its own override is applied on top of the whole tool's."""

    def __init__(self, whole: ServerTool, name: str, own: ToolOverride) -> None:
        self._whole, self._own = whole, own
        override = _on_top(own, whole.override)
        setting = f"overrides.{whole.server_name}.split.{name}"
        # The server's title names the whole, and would be the same on every part.
        advertised = {key: value for key, value in whole.advertised.items() if key != "title"}
        super().__init__(advertised, override.model_copy(update={"name": name}), setting)
        self.keys = [name, whole.server_name]

    def with_own_names(self, arguments: Json) -> Any:
        """The arguments with the part's fixed values added, since the agent chose those by choosing this part."""
        return self.for_server(arguments)

    def written(self, server_tool: str, arguments: Json) -> Json | None:
        rest = _without_fixed(arguments, self._own.parameters)
        if (written := super().written(server_tool, rest)) is None:
            return None
        route = self.route(written)
        defaults = {
            name: schema["default"]
            for name, schema in self.advertised["inputSchema"].get("properties", {}).items()
            if isinstance(schema, dict) and "default" in schema
        }
        meant = self._whole.for_server(self._whole.written(server_tool, arguments) or {})
        is_same = defaults | route.sent == defaults | meant
        return written if is_same and not route.refusal and not self._lacks_required(written) else None

    def _lacks_required(self, arguments: Json) -> bool:
        return not arguments.keys() >= set(self.definition["inputSchema"].get("required", ()))


def _on_top(part: ToolOverride, whole: ToolOverride) -> ToolOverride:
    shared = whole.model_dump(exclude_unset=True, exclude={"split"})
    return ToolOverride.model_validate(layered(shared, part.model_dump(exclude_unset=True)))


def _without_fixed(value: Any, parameters: dict[str, ParameterOverride]) -> Any:
    if isinstance(value, list):
        return [_without_fixed(item, parameters) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        name: _without_fixed(item, parameters[name].parameters) if name in parameters else item
        for name, item in value.items()
        if not (name in parameters and parameters[name].is_fixed)
    }
