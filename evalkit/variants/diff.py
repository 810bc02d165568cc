"""What differs between two presentations: part by part, word by word, prose apart from schema."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from difflib import SequenceMatcher
from typing import Any, Literal, NamedTuple

from evalkit.json_data import Json, digest
from evalkit.variants.presentation import Presentation

ChangeKind = Literal["prose", "schema"]
_Part = tuple[tuple[str, ChangeKind], str]

_PROSE = ("title", "description")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")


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
        """Without the added spans they spell `before`; without the removed ones, `after`."""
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


class Digests(NamedTuple):
    presentation_digest: str
    schema_digest: str  # of the server and all that is not prose, and so of all that a script can notice

    @classmethod
    def of(cls, presentation: Presentation, server: str, version: str) -> "Digests":
        skeleton = {part: text for (part, kind), text in _parts(presentation) if kind == "schema"}
        return cls(digest(presentation.to_json())[:12], digest([server, version, skeleton])[:12])

    def rewords(self, other: "Digests") -> bool:
        return self.schema_digest == other.schema_digest and self.presentation_digest != other.presentation_digest


def _parts(presentation: Presentation) -> Iterator[_Part]:
    if presentation.instructions is not None:
        yield ("instructions", "prose"), presentation.instructions
    yield ("tools", "schema"), _text([tool["name"] for tool in presentation.tools])
    for tool in presentation.tools:
        name, rest = tool["name"], dict(tool)
        schema = rest.pop("inputSchema")
        yield from _take_prose(name, rest)
        yield (name, "schema"), _text(rest)
        yield from _schema_parts(name, schema, label=f"{name} parameters")


def _schema_parts(path: str, schema: Any, label: str | None = None) -> Iterator[_Part]:
    """Each nested schema is a part of its own, so that a parameter called `description` is not taken for prose."""
    if not isinstance(schema, dict):
        yield (path, "schema"), _text(schema)
        return
    rest = dict(schema)
    children: dict[str, Any] = {}
    yield from _take_prose(label or path, rest)
    for key, value in schema.items():
        if key in _NAMED_SCHEMAS and isinstance(value, dict):
            prefix = f"{path}." if key == "properties" else f"{path}/{key}/"
            children |= {prefix + name: child for name, child in value.items()}
            rest[key] = list(value)
        elif key in _SCHEMAS and isinstance(value, list):
            children |= {f"{path}/{key}/{index}": child for index, child in enumerate(rest.pop(key))}
        elif key in _SCHEMAS and isinstance(value, dict):
            children[f"{path}/{key}"] = rest.pop(key)
    yield (label or path, "schema"), _text(rest)
    for child_path, child in children.items():
        yield from _schema_parts(child_path, child)


def _take_prose(path: str, holder: Json) -> Iterator[_Part]:
    for key in _PROSE:
        if isinstance(holder.get(key), str):
            yield (f"{path} {key}", "prose"), holder.pop(key)


def _text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
