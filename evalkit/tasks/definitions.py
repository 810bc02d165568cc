"""A task's own tool definitions, in MCP's form, from any of the forms in which tools are published."""

from typing import Annotated, Any

from pydantic import BeforeValidator, WithJsonSchema

from evalkit.support.json_data import Json
from evalkit.support.yaml_files import typed
from evalkit.tasks.fields import decoded, listed

_SCHEMA_KEYS = ("inputSchema", "input_schema", "parameters")  # MCP's, Anthropic's and OpenAI's
_PYTHON_TYPES = {
    "dict": "object",
    "list": "array",
    "tuple": "array",
    "float": "number",
    "int": "integer",
    "str": "string",
    "bool": "boolean",
}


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
        raise ValueError("each tool is a mapping with name, description and inputSchema")
    schema = decoded(next((tool[key] for key in _SCHEMA_KEYS if tool.get(key)), {}))
    if not isinstance(schema, dict) or (schema := _with_json_types({"type": "object", **schema}))["type"] != "object":
        raise ValueError(f"the inputSchema of {tool['name']} must be a JSON Schema of type object")
    others = {key: value for key, value in tool.items() if key not in (*_SCHEMA_KEYS, "type", "strict")}
    return others | {"inputSchema": schema}


def _with_json_types(schema: Any) -> Any:
    """Benchmarks such as BFCL name types as Python does, which no provider takes."""
    if not isinstance(schema, dict):
        return schema
    schema = dict(schema)
    if schema.get("type") == "any":
        del schema["type"]
    elif isinstance(schema.get("type"), str):
        schema["type"] = _PYTHON_TYPES.get(schema["type"], schema["type"])
    if isinstance(schema.get("properties"), dict):
        schema["properties"] = {name: _with_json_types(each) for name, each in schema["properties"].items()}
    return schema | {key: _with_json_types(schema[key]) for key in ("items", "additionalProperties") if key in schema}


ToolDefinitions = Annotated[
    list[Json],
    BeforeValidator(tool_definitions),
    WithJsonSchema({"type": "array", "items": {"type": "object"}}),
]
