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
    """Why the arguments do not fit a tool's input schema (or that `part` of it), or None if they do."""
    from jsonschema.exceptions import best_match
    from jsonschema.validators import validator_for
    from referencing import Registry

    # An empty registry, so that a reference in a server's schema is never fetched.
    validator = validator_for(schema)(schema, registry=Registry())
    error = best_match((validator if part is None else validator.evolve(schema=part)).iter_errors(arguments))
    if error is None:
        return None
    path = [str(step) for step in error.absolute_path]
    if error.validator == "additionalProperties" and isinstance(error.schema, dict):
        extra = [name for name in error.instance if name not in error.schema.get("properties", {})]
        return f"{', '.join('.'.join([*path, name]) for name in extra)} is not advertised"
    return f"{'.'.join(path)}: {error.message}" if path else error.message
