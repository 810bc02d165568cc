"""First tasks for any server, made without a model. They show the format, and that the server can be reached."""

import re
from typing import Any

from evalkit.support.json_data import Json, to_json
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import branches, schema_problem, target

STARTER = "starter"  # the tag of those that name their tool
_TOOLS = 3
_DEEPEST = 5
_WRITES = re.compile(r"(?i)create|add|insert|put|set|write|update")
_BY_TYPE = {"string": "example", "integer": 1, "number": 1, "boolean": True, "array": []}


def starter_tasks(server: Presentation) -> list[Json]:
    """A task for each of the first few tools whose arguments can be guessed, and one that expects no call."""
    tasks = []
    for tool in server.tools:
        name, schema = tool["name"], tool["inputSchema"]
        arguments = _example(schema, schema) or {}
        if not schema_problem(arguments, schema):
            task = {
                "id": f"try-{name}",
                "prompt": f"Call {name} with {to_json(arguments)}.",
                "cluster": STARTER,
                "tags": [STARTER],
                "check": {"first_call": {"tool": name}},
                "scripts": [[{name: arguments}]],
            }
            tasks.append(task)
    return [*tasks[:_TOOLS], {"id": "thanks", "prompt": "Thanks, that is all.", "check": {"first_call": "none"}}]


def writing_call(server: Presentation) -> tuple[str, Json]:
    """A tool that may write, with example arguments. One that is not marked as destructive comes first."""

    def unfitness(tool: Json) -> tuple[bool, ...]:
        hints = tool.get("annotations") or {}
        return bool(hints.get("readOnlyHint")), bool(hints.get("destructiveHint")), not _WRITES.search(tool["name"])

    tool = min(server.tools, key=unfitness)
    return tool["name"], _example(tool["inputSchema"], tool["inputSchema"]) or {}


def _example(schema: Any, root: Json, depth: int = 0) -> Any:
    if not isinstance(schema, dict) or depth > _DEEPEST:
        return None
    if "$ref" in schema:
        return _example(target(schema["$ref"], root), root, depth + 1)
    if "const" in schema:
        return schema["const"]
    if listed := schema.get("enum") or schema.get("examples"):
        return next(iter(listed))
    if "properties" in schema or schema.get("type") == "object":
        properties = schema.get("properties", {})
        return {name: _example(properties.get(name), root, depth + 1) for name in schema.get("required", ())}
    if "type" in schema:
        return schema.get("minimum", _BY_TYPE.get(str(schema["type"])))
    return _example(branches(schema)[0], root, depth + 1)
