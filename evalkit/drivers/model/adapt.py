"""The named departures from what a server advertised (`model.adapt`)."""

from typing import Any

from evalkit.drivers.model.settings import Adaptations
from evalkit.json_data import Json

_NAMED_SCHEMAS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_DATA = ("const", "default", "enum", "examples", "dependentRequired")


def adapt_tool(tool: Json, adapt: Adaptations) -> Json:
    tool = {**tool, "inputSchema": _adapt_schema(tool["inputSchema"], adapt)}
    if adapt.empty_description is not None and not tool.get("description"):
        tool["description"] = adapt.empty_description
    return cut_description(tool, adapt.max_description)


def cut_description(tool: Json, length: int | None) -> Json:
    return {**tool, "description": tool["description"][:length]} if tool.get("description") else tool


def _adapt_schema(schema: Any, adapt: Adaptations) -> Any:
    """Only keywords are touched: a parameter named `format`, or a default that holds one, stays."""
    if isinstance(schema, list):
        return [_adapt_schema(item, adapt) for item in schema]
    if not isinstance(schema, dict):
        return schema
    adapted = {}
    for keyword, value in (_without_null(schema) if adapt.drop_null_types else schema).items():
        if keyword in adapt.drop_keywords:
            continue
        if keyword in _NAMED_SCHEMAS and isinstance(value, dict):
            adapted[keyword] = {name: _adapt_schema(child, adapt) for name, child in value.items()}
        else:
            adapted[keyword] = value if keyword in _DATA else _adapt_schema(value, adapt)
    return adapted


def _without_null(schema: Json) -> Json:
    schema = {keyword: value for keyword, value in schema.items() if (keyword, value) != ("default", None)}
    for keyword, null in (("type", "null"), ("enum", None), ("anyOf", {"type": "null"}), ("oneOf", {"type": "null"})):
        choices = schema.get(keyword)
        if not isinstance(choices, list) or null not in choices or len(choices) == 1:
            continue
        schema[keyword] = rest = [choice for choice in choices if choice != null]
        if len(rest) == 1 and keyword == "type":
            schema["type"] = rest[0]
        elif len(rest) == 1 and keyword != "enum" and isinstance(rest[0], dict):
            del schema[keyword]
            schema = rest[0] | schema
    return schema
