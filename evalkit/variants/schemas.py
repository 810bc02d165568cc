"""Finding one's way in a tool's JSON Schema."""

from collections.abc import Iterator
from typing import Any

from evalkit.json_data import Json


def branches(schema: Json) -> list[Any]:
    """The other schemas that describe the same value, or an array's items."""
    return [*schema.get("anyOf", ()), *schema.get("oneOf", ()), *schema.get("allOf", ()), schema.get("items")]


def target(reference: str, root: Json) -> Json:
    """What a local `$ref` points to; nothing for any other."""
    node: Any = root if reference.startswith("#") else None
    for step in reference.split("/")[1:]:
        node = (
            dict(enumerate(node)).get(int(step))
            if isinstance(node, list)
            else (node or {}).get(step.replace("~1", "/").replace("~0", "~"))
        )
    return node if isinstance(node, dict) else {}


def parameters(schema: Any, root: Json, prefix: str = "", followed: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """The path and description of every parameter, at any depth."""
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in followed:
        yield from parameters(target(reference, root), root, prefix, (*followed, reference))
    for branch in branches(schema):
        yield from parameters(branch, root, prefix, followed)
    for name, parameter in schema.get("properties", {}).items():
        own = parameter if isinstance(parameter, dict) else {}
        yield prefix + name, own.get("description") or target(own.get("$ref", ""), root).get("description") or ""
        yield from parameters(parameter, root, f"{prefix}{name}.", followed)


def schema_problem(arguments: Any, schema: Json, part: Json | None = None) -> str | None:
    """Why the arguments do not fit a tool's schema (or that `part` of it). None if they do, or it cannot tell."""
    from evalkit.variants.validation import first_problem  # it imports jsonschema, which is slow

    return first_problem(arguments, schema, part)
