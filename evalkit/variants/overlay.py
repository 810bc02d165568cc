"""`overrides`: a changed presentation over an untouched server, and the way back from its calls to the server's."""

import copy
from collections import Counter
from collections.abc import Iterator
from itertools import product
from typing import TYPE_CHECKING, Any

from evalkit.errors import EvalkitError, suggest
from evalkit.support.json_data import Json, to_json
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import editable, inline, schema_problem
from evalkit.variants.settings import ParameterOverride, ToolOverride

if TYPE_CHECKING:
    from evalkit.variants.variant import Variant

Parameters = dict[str, ParameterOverride]


class Overlay:
    def __init__(self, advertised: Presentation, variant: "Variant") -> None:
        names = [tool["name"] for tool in advertised.tools]
        for name in variant.overrides:
            if name not in names:
                raise EvalkitError(f"overrides.{name}: the server has no such tool. {suggest(name, names)}")
        defaults = variant.defaults.model_dump(exclude_none=True)
        self.overrides = {name: variant.overrides.get(name, ToolOverride()) for name in names}
        for name, override in self.overrides.items():
            inherited = {key: value for key, value in defaults.items() if getattr(override, key) is None}
            self.overrides[name] = override.model_copy(update=inherited)

        tools = {tool["name"]: _overridden(tool, self.overrides[tool["name"]]) for tool in advertised.tools}
        shown = {name: tool for name, tool in tools.items() if self.overrides[name].visible}
        for name, count in Counter(tool["name"] for tool in shown.values()).items():
            if count > 1:
                raise EvalkitError(f"overrides: two tools would be named {name!r}. Rename or hide one of them.")
        self.advertised = advertised
        self.server_names = {tool["name"]: name for name, tool in shown.items()}
        instructions = advertised.instructions if variant.instructions is None else variant.instructions
        self.presentation = Presentation(instructions, list(shown.values()))

    def with_fixed_values(self, tool: str, arguments: Json) -> Any:
        """The arguments that the server's own `tool` is sent."""
        if not (parameters := self.overrides[tool].parameters):
            return arguments
        root = (self.advertised.tool(tool) or {})["inputSchema"]
        return _fixed(arguments, parameters, copy.deepcopy(root), root)

    def is_hidden(self, name: str) -> bool:
        """Whether `name` is a tool of the server that the overlay removed or renamed."""
        return any(name in (own, override.name) for own, override in self.overrides.items())


def hidden_arguments(arguments: Any, parameters: Parameters, prefix: str = "") -> Iterator[str]:
    """The paths of hidden parameters that a call supplies, even as null."""
    for item in arguments if isinstance(arguments, list) else ():
        yield from hidden_arguments(item, parameters, prefix)
    for name, override in parameters.items() if isinstance(arguments, dict) else ():
        if name in arguments and override.is_hidden:
            yield prefix + name
        elif name in arguments:
            yield from hidden_arguments(arguments[name], override.parameters, f"{prefix}{name}.")


def _fixed(arguments: Any, parameters: Parameters, schema: Json, root: Json) -> Any:
    if isinstance(arguments, list):
        return [_fixed(item, parameters, schema, root) for item in arguments]
    if not isinstance(arguments, dict):
        return arguments
    filled = arguments | {name: override.value for name, override in parameters.items() if override.is_fixed}
    for node, (name, override) in product(list(editable(schema, root)), parameters.items()):
        if override.is_fixed or not override.parameters or not (own := node.get("properties", {}).get(name)):
            continue
        if filled.get(name) is not None:
            filled[name] = _fixed(filled[name], override.parameters, own, root)
        elif filled.keys() >= set(node.get("required", ())) and not (
            name in filled and schema_problem(None, root, own)
        ):
            # Rightly left out, the object would get the server's defaults. One that needs more than those stays out.
            default = own.get("default") or {}
            implied = _fixed(default, override.parameters, own, root)
            if implied != default and not schema_problem(implied, root, own):
                filled[name] = implied
    return filled


def _without_hidden(value: Any, parameters: Parameters) -> Any:
    if isinstance(value, list):
        return [_without_hidden(item, parameters) for item in value]
    if not isinstance(value, dict):
        return value
    overrides = {name: parameters.get(name, ParameterOverride()) for name in value}
    return {name: _without_hidden(value[name], own.parameters) for name, own in overrides.items() if not own.is_hidden}


def _overridden(advertised: Json, override: ToolOverride) -> Json:
    tool = copy.deepcopy(advertised)
    tool |= override.model_dump(include={"name", "title", "description"}, exclude_none=True)
    if override.instructions:
        tool["description"] = "\n\n".join(filter(None, [str(override.instructions), tool.get("description")]))
    if hints := override.model_dump(include={"display_hint", "response_scheduling"}, exclude_none=True):
        tool["_meta"] = {**tool.get("_meta", {}), **hints}
    if override.parameters:
        schema, original = tool["inputSchema"], advertised["inputSchema"]
        _edit(schema, override.parameters, original, f"overrides.{advertised['name']}")
        _drop_orphans(schema, original)
    return tool


def _edit(schema: Json, parameters: Parameters, root: Json, key: str) -> None:
    objects = list(editable(schema, root))
    known = {name for node in objects for name in node.get("properties", {})}
    for node, keyword in product(objects, ("default", "examples")):
        if keyword in node:
            node[keyword] = _without_hidden(node[keyword], parameters)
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
                inline(node["properties"][name], root)
                node["properties"][name]["description"] = override.description
            if override.is_hidden:
                del node["properties"][name]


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
