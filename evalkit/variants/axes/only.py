"""`only`: the tools that stay visible."""

from evalkit.support.strict import Names
from evalkit.variants.axes.axis import Axis
from evalkit.variants.tools import ShownTool


class Only(Axis):
    key = "only"
    annotation = Names
    unchanged = ["all"]  # noqa: RUF012

    def apply(self, value: list[str], tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        return [tool for tool in tools if tool.keys[0] in value]

    def named_tools(self, value: list[str]) -> list[str]:
        return value
