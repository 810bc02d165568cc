"""`system`: a prompt that comes with the tools."""

from collections.abc import Iterator

from evalkit.variants.axes.axis import Axis
from evalkit.variants.parts import Part
from evalkit.variants.settings import TextFile
from evalkit.variants.tools import ShownTool


class System(Axis):
    key = "system"
    annotation = str | TextFile
    unchanged = "none"
    has_long_label = True
    can_be_served = False

    def extra(self, value: str, tools: list[ShownTool]) -> str:
        return value

    def parts(self, extra: str) -> Iterator[Part]:
        yield (self.key, "prose"), extra
