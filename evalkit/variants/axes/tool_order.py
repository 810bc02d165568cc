"""`tool_order`: the order in which the tools are listed."""

from typing import Literal

from evalkit.support.json_data import digest
from evalkit.variants.axes.axis import Axis
from evalkit.variants.tools import ShownTool


class ToolOrder(Axis):
    key = "tool_order"
    annotation = Literal["advertised", "reversed", "sorted", "shuffled"] | list[str]
    unchanged = "advertised"

    def apply(self, value: str | list[str], tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        match value:
            case "reversed":
                return tools[::-1]
            case "sorted":
                return sorted(tools, key=lambda tool: tool.name)
            case "shuffled" if seed:  # not by the shown names, so that a renamed tool keeps its place
                return sorted(tools, key=lambda tool: digest([seed, tool.keys[0]]))
            case list(first):
                places = {name: first.index(name) for name in first}
                return sorted(tools, key=lambda tool: next((places[k] for k in tool.keys if k in places), len(first)))
        return tools

    def uses_seed(self, value: str | list[str]) -> bool:
        return value == "shuffled"

    def named_tools(self, value: str | list[str]) -> list[str]:
        return value if isinstance(value, list) else []

    def extra(self, value: str | list[str], tools: list[ShownTool]) -> str | None:
        return "shuffled" if value == "shuffled" else None
