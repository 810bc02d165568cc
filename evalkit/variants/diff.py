"""What differs between two presentations: part by part, word by word, prose apart from schema."""

import re
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from difflib import SequenceMatcher, unified_diff
from typing import Literal, NamedTuple

from evalkit.support.json_data import Json, digest, to_json
from evalkit.variants.axes import AXES
from evalkit.variants.axes.axis import override_wiring
from evalkit.variants.parts import ChangeKind, Part, as_text, tool_parts
from evalkit.variants.presentation import Digests, Presentation
from evalkit.variants.settings import ToolOverride
from evalkit.variants.variant import Variant


class Span(NamedTuple):
    change: Literal["same", "removed", "added"]
    text: str


@dataclass(frozen=True)
class Change:
    part: str  # such as `instructions`, `send description` or `send.timeout_ms`
    kind: ChangeKind
    before: str | None  # None where the part is absent, which is not the same as empty
    after: str | None

    @property
    def before_bytes(self) -> int:
        return len((self.before or "").encode())

    @property
    def after_bytes(self) -> int:
        return len((self.after or "").encode())

    @property
    def spans(self) -> list[Span]:
        """The change word by word, as runs of text that are the same, removed or added."""
        old, new = (re.findall(r"\w+ ?|\W ?", text or "") for text in (self.before, self.after))
        # Ignoring common words is what keeps a very long text from taking quadratic time.
        matcher = SequenceMatcher(None, old, new, autojunk=len(new) > 2000)
        spans = []
        for operation, old_from, old_to, new_from, new_to in matcher.get_opcodes():
            spans.append(Span("same" if operation == "equal" else "removed", "".join(old[old_from:old_to])))
            if operation != "equal":
                spans.append(Span("added", "".join(new[new_from:new_to])))
        return [span for span in spans if span.text]


def diff_presentations(before: Presentation, after: Presentation) -> list[Change]:
    """The parts that differ; none when the two are the same."""
    old, new = dict(_parts(before)), dict(_parts(after))
    return [Change(*key, old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def without_removed_tools(changes: list[Change], before: Presentation, after: Presentation) -> list[Change]:
    """Drop the changes within removed tools, which can be hundreds. The change to `tools` still names those tools."""
    kept = {tool["name"] for tool in after.all_tools}
    gone = {key for tool in before.tools if tool["name"] not in kept for key, _ in tool_parts(tool)}
    return [change for change in changes if change.after is not None or (change.part, change.kind) not in gone]


def digests_of(presentation: Presentation, server: str, version: str) -> Digests:
    skeleton = {part: text for (part, kind), text in _parts(presentation) if kind != "prose"}
    return Digests(presentation.digest(), digest([server, version, skeleton])[:12])


def _parts(presentation: Presentation) -> Iterator[Part]:
    if presentation.instructions is not None:
        yield ("instructions", "prose"), presentation.instructions
    yield from _extra_parts(presentation.extras)
    yield ("tools", "schema"), as_text([tool["name"] for tool in presentation.tools])
    for tool in presentation.tools:
        yield from tool_parts(tool)


def _extra_parts(extras: Json) -> Iterator[Part]:
    for tool, output in extras.get("output", {}).items():
        for key, value in output.items():
            part = f"output.{key}" if tool == "*" else f"{tool} output.{key}"
            yield (part, "results"), value if isinstance(value, str) else as_text(value)
    for reference, source in extras.get("functions", {}).items():
        yield (reference, "results"), source
    for name, text in extras.get("files", {}).items():
        yield (f"file {name}", "prose"), text
    for axis in AXES:
        if axis.key in extras:
            yield from axis.parts(extras[axis.key])


@dataclass(frozen=True)
class Edit:
    tool: str | None  # None if the change is not to one tool
    change: Change

    def to_dict(self) -> Json:
        return {"tool": self.tool, **asdict(self.change)}

    def as_diff(self) -> str:
        """Both texts in full, line by line."""
        change = self.change
        heading = f"@@ {change.part} ({change.kind}) @@"
        old, new = ([] if text is None else text.split("\n") for text in (change.before, change.after))
        lines = list(unified_diff(old, new, n=len(old), lineterm=""))[3:]  # without difflib's headings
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
        return {own_names.get(tool["name"]) or tool["name"]: tool for tool in self.presentation.all_tools}

    @property
    def wiring(self) -> dict[str, str]:
        if (variant := self.variant) is None:
            return {}
        return {name: fact for axis, value in variant.levels for name, fact in axis.wiring(value, variant.overrides)}

    def settings(self, tool: str) -> dict[str, str]:
        """The tool's settings that a diff of texts and schemas would miss, such as its name and fixed values."""
        settings = {f"{tool} name": self.tools[tool]["name"]}
        if self.variant:
            if target := self.variant.defaults.response_target:
                settings[f"{tool} response_target"] = target
            settings |= dict(override_wiring(tool, self.variant.overrides.get(tool, ToolOverride())))
        return settings


def edits(before: Side, after: Side) -> list[Edit]:
    without_tools = diff_presentations(before.presentation.without_tools(), after.presentation.without_tools())
    found = [Edit(None, change) for change in without_tools]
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
    return found + [Edit(None, change) for change in _changed_facts(before.wiring, after.wiring)]


def _changed_facts(old: dict[str, str], new: dict[str, str]) -> list[Change]:
    return [Change(key, "schema", old.get(key), new.get(key)) for key in old | new if old.get(key) != new.get(key)]


def _tool_changes(name: str, before: Side, after: Side) -> list[Change]:
    changes = _changed_facts(before.settings(name), after.settings(name))
    alike_named = (Presentation(None, [side.tools[name] | {"name": name}]) for side in (before, after))
    return changes + diff_presentations(*alike_named)
