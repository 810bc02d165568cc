"""A tool's definition, taken apart into the texts and schemas that a diff compares."""

import json
from collections.abc import Iterator
from typing import Any, Literal

from evalkit.support.json_data import Json

ChangeKind = Literal["prose", "schema", "results"]
Part = tuple[tuple[str, ChangeKind], str]  # its name and kind, and its text

_PROSE = ("title", "description")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions")
_SCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not", "if", "then", "else")


def tool_parts(tool: Json) -> Iterator[Part]:
    name, rest = tool["name"], dict(tool)
    schema = rest.pop("inputSchema")
    yield from _take_prose(name, rest)
    yield (name, "schema"), as_text(rest)
    yield from _schema_parts(name, schema, label=f"{name} parameters")


def _schema_parts(path: str, schema: Any, label: str | None = None) -> Iterator[Part]:
    """Each nested schema is a part of its own, so that a parameter called `description` is not taken for prose."""
    if not isinstance(schema, dict):
        yield (path, "schema"), as_text(schema)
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
    yield (label or path, "schema"), as_text(rest)
    for child_path, child in children.items():
        yield from _schema_parts(child_path, child)


def _take_prose(path: str, holder: Json) -> Iterator[Part]:
    for key in _PROSE:
        if isinstance(holder.get(key), str):
            yield (f"{path} {key}", "prose"), holder.pop(key)


def as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, sort_keys=True)
