"""Finding one's way in a tool's JSON Schema, and whether a value fits it. `root` is always the whole schema."""

import copy
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from typing import Any

import regex
from jsonschema.exceptions import ValidationError, best_match
from jsonschema.validators import extend, validator_for
from referencing import Registry, Resource
from referencing.jsonschema import DRAFT202012

from evalkit.support.json_data import Json, to_json

UNIONS = ("anyOf", "oneOf", "allOf")
_PATTERN_SECONDS = 1  # for all the patterns of one validation
_seconds_left: ContextVar[float] = ContextVar("seconds_left")  # of those, in this thread


def target(reference: str, root: Json) -> Json:
    """The schema that a `$ref` points to. Empty if it is not within `root`: nothing is ever fetched."""
    try:
        resource = Resource.from_contents(root, default_specification=DRAFT202012)
        found = Registry[Any]().resolver_with_root(resource).lookup(reference).contents
    except Exception:  # a malformed schema can raise anything
        return {}
    return found if isinstance(found, dict) else {}


def branches(schema: Json) -> list[Any]:
    """The members of a schema's unions, and the schema of an array's items."""
    return [*_members(schema), schema.get("items")]


def expanded(schema: Any, root: Json, followed: tuple[str, ...] = ()) -> Iterator[Json]:
    """The schema, and all that describe the same value: the members of its unions, and what it refers to."""
    if not isinstance(schema, dict):
        return
    yield schema
    for member in _members(schema):
        yield from expanded(member, root, followed)
    if (reference := schema.get("$ref")) and reference not in followed:
        yield from expanded(target(reference, root), root, (*followed, reference))


def parameters(schema: Any, root: Json, prefix: str = "", followed: tuple[str, ...] = ()) -> Iterator[tuple[str, str]]:
    """The dotted path and the description of every parameter, at any depth."""
    if not isinstance(schema, dict):
        return
    if (reference := schema.get("$ref")) and reference not in followed:
        yield from parameters(target(reference, root), root, prefix, (*followed, reference))
    for branch in branches(schema):
        yield from parameters(branch, root, prefix, followed)
    for name, parameter in schema.get("properties", {}).items():
        yield prefix + name, next(filter(None, (each.get("description") for each in expanded(parameter, root))), "")
        yield from parameters(parameter, root, f"{prefix}{name}.", followed)


def top_names(schema: Json) -> list[str]:
    """The names of a tool's parameters, without those nested in them."""
    return list(dict.fromkeys(name for node in expanded(schema, schema) for name in node.get("properties", ())))


def odd_names(schema: Json) -> list[str]:
    """Those of `top_names` that Anthropic's API refuses, such as `$filter` and `ids[]`."""
    return [name for name in top_names(schema) if not regex.fullmatch(r"[A-Za-z0-9_.-]{1,64}", name)]


def editable(schema: Any, root: Json) -> Iterator[Json]:
    """The schemas that describe one value's fields, through unions and array items. Each is inlined, in place."""
    return _inlined(schema, root, branches)


def alternatives(schema: Any, root: Json) -> Iterator[Json]:
    """A schema and the members of its unions. Each is inlined, in place."""
    return _inlined(schema, root, _members)


def _inlined(schema: Any, root: Json, inner: Callable[[Json], list[Any]], seen: tuple[str, ...] = ()) -> Iterator[Json]:
    if not isinstance(schema, dict) or schema.get("$ref") in seen:
        return
    seen += (schema["$ref"],) if "$ref" in schema else ()
    inline(schema, root)
    yield schema
    for each in inner(schema):
        yield from _inlined(each, root, inner, seen)


def inline(schema: Json, root: Json) -> None:
    """Replace a reference by a copy of its target, so that an edit leaves the target's other users alone."""
    seen = set()
    while (reference := schema.get("$ref", "")).startswith("#") and reference not in seen:
        seen.add(schema.pop("$ref"))
        for keyword, value in copy.deepcopy(target(reference, root)).items():
            if keyword not in ("$defs", "definitions", "$anchor"):
                schema.setdefault(keyword, value)


def _members(schema: Json) -> list[Any]:
    return [member for union in UNIONS for member in schema.get(union, ())]


def schema_problem(value: Any, schema: Json, part: Json | None = None) -> str | None:
    """Why a value does not fit a schema (or that `part` of it). None if it does, or if the schema cannot tell."""
    _seconds_left.set(_PATTERN_SECONDS)
    # With `$schema` in it, a reference to the root would switch back to jsonschema's own keywords.
    root = {key: item for key, item in schema.items() if key != "$schema"}
    try:
        kind = _validator_class(validator_for(schema), '"patternProperties"' in to_json(schema))
        validator = kind(root, registry=Registry())  # an empty registry, so that no reference is ever fetched
        error = best_match((validator if part is None else validator.evolve(schema=part)).iter_errors(value))
    except Exception:  # a malformed schema can raise anything, and a slow pattern raises TimeoutError
        return None
    if error is None:
        return None
    path = [str(step) for step in error.absolute_path]
    if error.validator == "additionalProperties":
        return f"{'.'.join([*path, error.message])} is not advertised"
    return f"{'.'.join(path)}: {error.message}" if path else str(error.message)


@cache  # making the class takes far longer than a validation
def _validator_class(draft: Any, has_pattern_properties: bool) -> Any:
    """A validator that runs patterns with `regex`. Unlike `re`, that has a time limit and lets other threads run."""
    keywords: dict[str, Any] = {
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    if has_pattern_properties:  # jsonschema would run those patterns itself
        keywords["unevaluatedProperties"] = lambda *_: iter(())
    return extend(draft, keywords)  # type: ignore[no-untyped-call]


def _pattern(validator: Any, pattern: str, value: Any, schema: Json) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _finds(pattern, value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _pattern_properties(validator: Any, schemas: Json, value: Any, schema: Json) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        for pattern, subschema in schemas.items():
            if _finds(pattern, name):
                yield from validator.descend(value[name], subschema, path=name)


def _additional_properties(validator: Any, rule: Any, value: Any, schema: Json) -> Iterator[ValidationError]:
    for name in value if isinstance(value, dict) else ():
        patterns = schema.get("patternProperties", ())
        if name in schema.get("properties", ()) or any(_finds(pattern, name) for pattern in patterns):
            continue
        if rule is False:
            yield ValidationError(name)
        else:
            yield from validator.descend(value[name], rule, path=name)


def _finds(pattern: str, text: str) -> bool:
    if (seconds := _seconds_left.get()) <= 0:
        raise TimeoutError
    started = time.monotonic()
    found = regex.search(pattern, text, timeout=seconds, concurrent=True)
    _seconds_left.set(seconds - (time.monotonic() - started))
    return found is not None
