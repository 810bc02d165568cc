"""The base class of a variant's axes, such as `merge` and `tool_order`."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

from evalkit.support.json_data import Json
from evalkit.variants.parameters import parameter_wiring
from evalkit.variants.parts import Part
from evalkit.variants.settings import ToolOverride
from evalkit.variants.tools import ShownTool


def override_wiring(tool: str, override: ToolOverride) -> Iterator[tuple[str, str]]:
    """For `export`: (name, value) pairs for what an override does unseen, such as sending a fixed value."""
    yield from parameter_wiring(tool, override.parameters)
    if override.response_target:
        yield f"{tool} response_target", override.response_target


class Axis:
    """A setting in which variants can differ. Validation, labels, storage, diffs and export all use this class.

    Its methods get the setting's `value` as JSON, with any text files read in. They are not called if it is unset.
    """

    key: ClassVar[str]
    annotation: ClassVar[Any] = None  # the setting's type; None if it is set under `overrides`
    unchanged: ClassVar[Any] = None  # a level that changes nothing, so that a sweep can start from it
    has_long_label: ClassVar[bool] = False  # if so, labels show only the start of the value, or a digest
    can_be_served: ClassVar[bool] = True  # whether a server can give it to a client

    def value(self, choices: Json, overrides: Mapping[str, ToolOverride]) -> Any:
        return choices.get(self.key)

    def apply(self, value: Any, tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        """The tools to show in place of `tools`. A tool that `value` names may be absent, as under a task's `only`."""
        return tools

    def uses_seed(self, value: Any) -> bool:
        """Whether `apply` depends on its seed, and so may show each trial something else."""
        return False

    def named_tools(self, value: Any) -> Iterable[str]:
        """The tools that `value` names. Each must be the server's, or come from an earlier axis."""
        return ()

    def new_tools(self, value: Any) -> Iterable[str]:
        return ()

    def wiring(self, value: Any, overrides: Mapping[str, ToolOverride]) -> Iterable[tuple[str, str]]:
        """For `export`: (name, value) pairs that say how calls are mapped back to the server's tools."""
        return ()

    def extra(self, value: Any, tools: list[ShownTool]) -> Any:
        """Anything the agent sees of this axis besides the `tools`. It is stored in the presentation's `extras`."""
        return None

    def parts(self, extra: Any) -> Iterator[Part]:
        """Split what `extra` returned into the parts that a diff compares."""
        yield (self.key, "schema"), str(extra)
