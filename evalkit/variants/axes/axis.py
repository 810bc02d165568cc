"""What there is to say about one axis of a variant."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from evalkit.support.json_data import Json
from evalkit.variants.parameters import parameter_wiring
from evalkit.variants.parts import Part
from evalkit.variants.settings import ToolOverride
from evalkit.variants.tools import ShownTool


def override_wiring(tool: str, override: ToolOverride) -> Iterator[tuple[str, str]]:
    """For `export`: what an override does that the tool's definition does not show, as named facts."""
    yield from parameter_wiring(tool, override.parameters)
    if override.response_target:
        yield f"{tool} response_target", override.response_target


class Axis:
    """A setting that variants can differ in. From this come its validation, label, storage, effect, diff and export.

    The methods get the setting's `value` as JSON, with its texts read, and are not called where it is unset.
    """

    key: ClassVar[str]
    annotation: ClassVar[Any] = None  # the setting's type; None if it is set under `overrides`
    unchanged: ClassVar[Any] = None  # a level that changes nothing, so that a sweep can start from it
    has_long_label: ClassVar[bool] = False  # so a variant's label holds only its start, or a digest
    can_be_served: ClassVar[bool] = True  # whether a server can give it to a client

    def value(self, choices: Json, overrides: Mapping[str, ToolOverride]) -> Any:
        return choices.get(self.key)

    def apply(self, value: Any, tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        """The tools to show in place of `tools`. A tool that `value` names may be absent, as under a task's `only`."""
        return tools

    def named_tools(self, value: Any) -> Iterable[str]:
        """The tools that it refers to. Each must be the server's, or come from an earlier axis."""
        return ()

    def new_tools(self, value: Any) -> Iterable[str]:
        return ()

    def wiring(self, value: Any, overrides: Mapping[str, ToolOverride]) -> Iterable[tuple[str, str]]:
        """For `export`: how calls are mapped back, as named facts."""
        return ()

    def extra(self, value: Any, tools: list[ShownTool]) -> Any:
        """What an agent meets of it that the shown `tools` do not say. It is kept in the presentation's `extras`."""
        return None

    def parts(self, extra: Any) -> Iterator[Part]:
        """That `extra`, for a diff."""
        yield (self.key, "schema"), str(extra)
