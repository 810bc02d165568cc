"""Finding one's way in a tool's JSON Schema."""

import time
from collections.abc import Iterator
from typing import Any

import regex
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry

from evalkit.support.json_data import Json, to_json

_PATTERN_SECONDS = 1  # for all the patterns of one validation


def first_problem(value: Any, schema: Json, part: Json | None) -> str | None:
    patterns = _Patterns()
    keywords = {
        "pattern": patterns.pattern,
        "patternProperties": patterns.pattern_properties,
        "additionalProperties": patterns.additional_properties,
    }
    if '"patternProperties"' in to_json(schema):  # jsonschema would run those patterns itself
        keywords["unevaluatedProperties"] = lambda *_: iter(())
    # With `$schema` in it, a reference to the root would switch back to jsonschema's own keywords.
    root = {key: item for key, item in schema.items() if key != "$schema"}
    try:
        # An empty registry, so that a reference in a server's schema is never fetched.
        validator = extend(validator_for(schema), keywords)(root, registry=Registry())  # type: ignore[no-untyped-call]
        error = best_match((validator if part is None else validator.evolve(schema=part)).iter_errors(value))
    except Exception:  # a malformed schema can raise anything, and a slow pattern raises TimeoutError
        return None
    if error is None:
        return None
    path = [str(step) for step in error.absolute_path]
    if error.validator == "additionalProperties":
        return f"{'.'.join([*path, error.message])} is not advertised"
    return f"{'.'.join(path)}: {error.message}" if path else str(error.message)


class _Patterns:
    """The keywords that run patterns, with `regex`: unlike `re`, it has a time limit and lets other threads run."""

    def __init__(self) -> None:
        self._seconds_left: float = _PATTERN_SECONDS

    def pattern(self, validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[ValidationError]:
        if isinstance(value, str) and not self._finds(pattern, value):
            yield ValidationError(f"{value!r} does not match {pattern!r}")

    def pattern_properties(self, validator: Any, schemas: Json, value: Any, schema: Json) -> Iterator[ValidationError]:
        for name in value if isinstance(value, dict) else ():
            for pattern, subschema in schemas.items():
                if self._finds(pattern, name):
                    yield from validator.descend(value[name], subschema, path=name)

    def additional_properties(self, validator: Any, rule: Any, value: Any, schema: Json) -> Iterator[ValidationError]:
        for name in value if isinstance(value, dict) else ():
            patterns = schema.get("patternProperties", ())
            if name in schema.get("properties", ()) or any(self._finds(pattern, name) for pattern in patterns):
                continue
            if rule is False:
                yield ValidationError(name)
            else:
                yield from validator.descend(value[name], rule, path=name)

    def _finds(self, pattern: str, text: str) -> bool:
        if self._seconds_left <= 0:
            raise TimeoutError
        started = time.monotonic()
        found = regex.search(pattern, text, timeout=self._seconds_left, concurrent=True)
        self._seconds_left -= time.monotonic() - started
        return found is not None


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

    return first_problem(arguments, schema, part)
