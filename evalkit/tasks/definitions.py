"""Reads a task's `tools` in MCP's, Anthropic's or OpenAI's form, and converts them to MCP's."""

from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from evalkit.support.json_data import Json
from evalkit.support.yaml_files import typed
from evalkit.tasks.fields import decoded, listed

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")  # MCP's, Anthropic's and OpenAI's
_OTHER_NAMES = {  # of JSON Schema's types, in Python, Java and JavaScript
    "object": "dict map hashmap hashtable",
    "array": "list tuple set arraylist queue stack",
    "number": "float double decimal",
    "integer": "int long short byte bigint",
    "string": "str char",
    "boolean": "bool",
    "null": "none",
}
_JSON_TYPES = {name: kind for kind, others in _OTHER_NAMES.items() for name in (kind, *others.split())}


def tool_definitions(written: Any) -> list[Json]:
    tools = [_definition(tool) for tool in listed(typed(decoded(written)))]
    names = [tool["name"] for tool in tools]
    for name in names:
        if names.count(name) > 1:
            raise ValueError(f"two tools are named {name!r}")
    return tools


def _definition(tool: Any) -> Json:
    if isinstance(tool, dict) and isinstance(tool.get("function"), dict):
        tool = tool["function"]
    if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
        raise ValueError("each tool must be a mapping with name, description and inputSchema")
    schema = decoded(next((tool[key] for key in _SCHEMA_KEYS if tool.get(key)), {}))
    if (
        not isinstance(schema, dict)
        or (schema := _with_json_types({"type": "object", **schema})).get("type") != "object"
    ):
        raise ValueError(f"the inputSchema of {tool['name']} must be a JSON Schema of type object")
    others = {key: value for key, value in tool.items() if key not in (*_SCHEMA_KEYS, "type", "strict")}
    return others | {"inputSchema": schema}


def _with_json_types(schema: Any) -> Any:
    """Replace type names such as `dict` and `float`, which benchmarks like BFCL use, with JSON Schema's."""
    if not isinstance(schema, dict):
        return [_with_json_types(each) for each in schema] if isinstance(schema, list) else schema
    schema = dict(schema)
    if str(schema.get("type")).lower() in ("any", ""):
        del schema["type"]
    elif "type" in schema:
        kinds = schema["type"]
        schema["type"] = list(map(_json_type, kinds)) if isinstance(kinds, list) else _json_type(kinds)
    for key in ("properties", "patternProperties", "$defs", "definitions"):
        if isinstance(schema.get(key), dict):
            schema[key] = {name: _with_json_types(each) for name, each in schema[key].items()}
    inner = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")
    return schema | {key: _with_json_types(schema[key]) for key in inner if key in schema}


def _json_type(name: Any) -> str:
    if (kind := _JSON_TYPES.get(str(name).lower())) is None:
        raise ValueError(f"{name!r} is not a JSON Schema type. Choose from: {', '.join(_OTHER_NAMES)}")
    return kind


ToolDefinitions = Annotated[
    list[Json],
    BeforeValidator(tool_definitions),
    WithJsonSchema({"type": "array", "items": {"type": "object"}}),
]
