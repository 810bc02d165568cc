"""`overrides.TOOL.parameters`: the edits to a tool's schema, and what they mean for a call's arguments."""

from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import Any

from evalkit.errors import EvalkitError, suggest
from evalkit.support.json_data import Json, to_json
from evalkit.variants.schemas import alternatives, editable, schema_problem
from evalkit.variants.schemas import parameters as described_parameters
from evalkit.variants.settings import ParameterOverride

Parameters = dict[str, ParameterOverride]


def edit_schema(schema: Json, parameters: Parameters, original: Json, key: str) -> None:
    """Apply the overrides to `schema`, a copy of `original`, in place. `key` names the setting in errors."""
    described = dict(reversed(list(described_parameters(original, original))))  # in a union, the first wins
    if edits := _without_restatements(parameters, described):
        _edit(schema, edits, original, key)
        _drop_orphans(schema, original)


def _without_restatements(parameters: Parameters, described: dict[str, str], prefix: str = "") -> Parameters:
    """Drop overrides that only repeat a parameter's own description, as those from `evalkit init` do."""
    edits = {}
    for name, override in parameters.items():
        path = prefix + name
        description = None if override.description == (described.get(path) or None) else override.description
        inner = _without_restatements(override.parameters, described, f"{path}.")
        if path not in described or description is not None or inner or override.is_hidden or override.changes_schema:
            edits[name] = override.model_copy(update={"description": description, "parameters": inner})
    return edits


def hidden_arguments(arguments: Any, parameters: Parameters, prefix: str = "") -> Iterator[str]:
    """The paths of hidden parameters, and the old names of renamed ones, that a call supplies, even as null."""
    for item in arguments if isinstance(arguments, list) else ():
        yield from hidden_arguments(item, parameters, prefix)
    shown = {override.name or name: override for name, override in parameters.items() if not override.is_hidden}
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        if name in shown:
            yield from hidden_arguments(value, shown[name].parameters, f"{prefix}{name}.")
        elif name in parameters:
            yield prefix + name


def renamed(value: Any, parameters: Parameters, *, to_shown: bool) -> Any:
    if isinstance(value, list) and parameters:
        return [renamed(item, parameters, to_shown=to_shown) for item in value]
    if not isinstance(value, dict) or not parameters:
        return value
    names = {}
    for own, override in parameters.items():
        old, new = (own, override.name or own) if to_shown else (override.name or own, own)
        if to_shown or not override.is_hidden:
            names[old] = new, override.parameters
    targets = ((names.get(name, (name, {})), item) for name, item in value.items())
    return {new: renamed(item, inner, to_shown=to_shown) for (new, inner), item in targets}


def with_fixed_values(arguments: Any, parameters: Parameters, schema: Json, root: Json) -> Any:
    if isinstance(arguments, list):
        return [with_fixed_values(item, parameters, schema, root) for item in arguments]
    if not isinstance(arguments, dict):
        return arguments
    filled = arguments | {name: override.value for name, override in parameters.items() if override.is_fixed}
    for node, (name, override) in product(list(editable(schema, root)), parameters.items()):
        own = node.get("properties", {}).get(name)
        shown = override.keywords.get("default")
        if shown is not None and own is not None and not (isinstance(own, dict) and own.get("default") == shown):
            filled.setdefault(name, shown)  # a model that leaves the parameter out counts on the default that it saw
        if override.is_fixed or not override.parameters or not own:
            continue
        if filled.get(name) is not None:
            filled[name] = with_fixed_values(filled[name], override.parameters, own, root)
        elif filled.keys() >= set(node.get("required", ())) and not (
            name in filled and schema_problem(None, root, own)
        ):
            # The agent left out an optional object. Send it with its fixed values, unless it needs other fields too.
            default = own.get("default") or {}
            implied = with_fixed_values(default, override.parameters, own, root)
            if implied != default and not schema_problem(implied, root, own):
                filled[name] = implied
    return filled


def parameter_wiring(path: str, parameters: Parameters) -> Iterator[tuple[str, str]]:
    """For `export`: a (name, value) pair for each fixed value and each renamed parameter."""
    for name, override in parameters.items():
        if override.is_fixed:
            yield f"{path}.{name} fixed value", to_json(override.value)
        if override.name:
            yield f"{path}.{name} new name", override.name
        yield from parameter_wiring(f"{path}.{name}", override.parameters)


def without_hidden(value: Any, parameters: Parameters) -> Any:
    if isinstance(value, list):
        return [without_hidden(item, parameters) for item in value]
    if not isinstance(value, dict):
        return value
    overrides = {name: parameters.get(name, ParameterOverride()) for name in value}
    return {name: without_hidden(value[name], own.parameters) for name, own in overrides.items() if not own.is_hidden}


def _edit(schema: Json, parameters: Parameters, root: Json, key: str) -> None:
    objects = list(editable(schema, root))
    known = {name for node in objects for name in node.get("properties", {})}
    for node, keyword in product(objects, ("default", "examples")):
        if keyword in node:
            node[keyword] = renamed(without_hidden(node[keyword], parameters), parameters, to_shown=True)
    for name, override in parameters.items():
        path = f"{key}.parameters.{name}"
        if name not in known:
            raise EvalkitError(f"{path}: the tool has no such parameter. {suggest(name, known)}")
        for node in objects:
            if override.is_hidden and name in node.get("required", ()):
                if not override.is_fixed:
                    raise EvalkitError(f"{path} is required, so hiding it needs a fixed value: {path}.value=…")
                node["required"].remove(name)
            if name not in node.get("properties", {}):
                continue
            if node["properties"][name] is True:  # JSON Schema's "anything"
                node["properties"][name] = {}
            if override.is_fixed and (problem := schema_problem(override.value, root, node["properties"][name])):
                raise EvalkitError(f"{path}.value does not fit the parameter: {problem}.")
            if override.parameters:
                _edit(node["properties"][name], override.parameters, root, path)
            if override.description is not None:
                _set_keywords(node["properties"][name], {"description": override.description}, root)
            if override.keywords:
                _set_keywords(node["properties"][name], override.keywords, root)
            if override.required is not None:
                _set_required(node, name, override, path)
            if override.is_hidden:
                del node["properties"][name]
    new_names = {name: override.name for name, override in parameters.items() if override.name}
    for node in objects if new_names else ():
        _rename(node, new_names, key)


def _set_keywords(schema: Json, keywords: Json, root: Json) -> None:
    """Set keywords on a schema, and remove them from its union members, which would still show the old value."""
    for node in alternatives(schema, root):
        for keyword in keywords:
            if node is not schema or keywords[keyword] is None:
                node.pop(keyword, None)
    schema |= {keyword: value for keyword, value in keywords.items() if value is not None}


def _set_required(node: Json, name: str, override: ParameterOverride, path: str) -> None:
    is_required = name in node.get("required", ())
    if override.required and not is_required:
        node["required"] = [*node.get("required", ()), name]
    elif is_required and not override.required:
        if override.keywords.get("default") is None:
            raise EvalkitError(f"The server requires {path}, so making it optional needs {path}.schema.default=…")
        node["required"].remove(name)


def _rename(node: Json, new_names: dict[str, str], key: str) -> None:
    if "properties" in node:
        names = [new_names.get(name, name) for name in node["properties"]]
        for name, count in Counter(names).items():
            if count > 1:
                raise EvalkitError(f"{key}: two parameters would be named {name!r}.")
        node["properties"] = dict(zip(names, node["properties"].values(), strict=True))
    if "required" in node:
        node["required"] = [new_names.get(name, name) for name in node["required"]]
    if "dependentRequired" in node:
        node["dependentRequired"] = {
            new_names.get(name, name): [new_names.get(each, each) for each in needed]
            for name, needed in node["dependentRequired"].items()
        }


def _drop_orphans(schema: Json, original: Json) -> None:
    """Remove the definitions that the edits left unused: they would still show what is hidden."""
    for section in ("$defs", "definitions"):
        for name in _reachable(original, section) - _reachable(schema, section):
            del schema[section][name]
        if original.get(section) and not schema[section]:
            del schema[section]


def _reachable(schema: Json, section: str) -> set[str]:
    definitions, found = schema.get(section, {}), set[str]()
    text = to_json({key: value for key, value in schema.items() if key != section})
    while new := {name for name in definitions if any(f'"#/{section}/{name}{end}' in text for end in '"/')} - found:
        found |= new
        text = to_json([definitions[name] for name in new])
    return found
