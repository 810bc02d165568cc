"""What a server's author must edit to ship a variant, under the server's own names for its tools."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from difflib import unified_diff

from evalkit.json_data import Json, to_json
from evalkit.variants.diff import Change, diff_presentations
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ParameterOverride, ToolOverride
from evalkit.variants.variant import Variant


@dataclass(frozen=True)
class Edit:
    tool: str | None  # None for the server's instructions and the order of its tools
    change: Change

    def to_dict(self) -> Json:
        return {"tool": self.tool, **asdict(self.change)}

    def as_diff(self) -> str:
        """Both texts in full, line by line."""
        change = self.change
        heading = f"@@ {change.part} ({change.kind}) @@"
        old, new = ([] if text is None else text.split("\n") for text in (change.before, change.after))
        lines = list(unified_diff(old, new, n=len(old), lineterm=""))[3:]  # less its own headings
        return "\n".join([heading, *lines])


@dataclass(frozen=True)
class Side:
    """A presentation, with the variant whose `overrides` made it."""

    presentation: Presentation
    variant: Variant | None = None

    @property
    def tools(self) -> dict[str, Json]:
        overrides = self.variant.overrides if self.variant else {}
        own_names: dict[str, str] = {}
        for own, override in overrides.items():
            if override.name and override.visible:
                own_names[override.name] = own
        return {own_names.get(tool["name"]) or tool["name"]: tool for tool in self.presentation.tools}

    def settings(self, tool: str) -> dict[str, str]:
        """What a comparison of the tool's texts and schemas does not show."""
        settings = {f"{tool} name": self.tools[tool]["name"]}
        if self.variant:
            override = self.variant.overrides.get(tool, ToolOverride())
            settings |= dict(_fixed_values(tool, override.parameters))
            if target := override.response_target or self.variant.defaults.response_target:
                settings[f"{tool} response_target"] = target
        return settings


def edits(before: Side, after: Side) -> list[Edit]:
    instructions = (Presentation(side.presentation.instructions, []) for side in (before, after))
    found = [Edit(None, change) for change in diff_presentations(*instructions)]
    old, new = before.tools, after.tools
    orders = [to_json([name for name in tools if name in old and name in new]) for tools in (old, new)]
    if orders[0] != orders[1]:
        found.append(Edit(None, Change("order of tools", "schema", *orders)))
    for name in old | new:
        if name in old and name in new:
            changes = _tool_changes(name, before, after)
        else:
            whole = (to_json(tools[name]) if name in tools else None for tools in (old, new))
            changes = [Change(name, "schema", *whole)]
        found += [Edit(name, change) for change in changes]
    return found


def _tool_changes(name: str, before: Side, after: Side) -> list[Change]:
    old, new = before.settings(name), after.settings(name)
    changes = [Change(key, "schema", old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]
    alike_named = (Presentation(None, [side.tools[name] | {"name": name}]) for side in (before, after))
    return changes + diff_presentations(*alike_named)


def _fixed_values(path: str, parameters: dict[str, ParameterOverride]) -> Iterator[tuple[str, str]]:
    for name, override in parameters.items():
        if override.is_fixed:
            yield f"{path}.{name} fixed value", to_json(override.value)
        yield from _fixed_values(f"{path}.{name}", override.parameters)
