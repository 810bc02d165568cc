"""`merge`: several tools shown as one, with a parameter that chooses among them.

The merged schema is flat, since providers refuse a union at the root. It therefore cannot say which parameters go with
which action. The descriptions say that, and a call that mixes them up gets an error that explains it.
"""

import copy
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field, field_validator

from evalkit.errors import EvalkitError
from evalkit.support.json_data import Json
from evalkit.support.strict import Strict
from evalkit.variants.axes.axis import Axis, override_wiring
from evalkit.variants.schemas import UNIONS, expanded, schema_problem, target
from evalkit.variants.settings import TextFile, ToolName, ToolOverride
from evalkit.variants.tools import Refusal, Route, ShownTool, joint_annotations

# Keywords that tie a tool's parameters to each other, which a flat schema has no place for.
_JOINT_RULES = (*UNIONS, "$ref", "if", "not", "dependentRequired", "dependentSchemas", "dependencies")


class MergeSettings(Strict):
    tools: dict[str, str] | list[str]  # action → tool. In a list, each tool's name is its action
    parameter: str = Field("action", pattern=r"^[A-Za-z0-9_.-]{1,64}$")
    description: str | TextFile | None = None  # by default, each action with its tool's description

    @field_validator("tools")
    @classmethod
    def _are_several(cls, tools: dict[str, str] | list[str]) -> dict[str, str] | list[str]:
        if len(set(tools)) < 2:
            raise ValueError("name at least two tools")
        return tools

    @property
    def actions(self) -> dict[str, str]:
        return self.tools if isinstance(self.tools, dict) else {tool: tool for tool in self.tools}


class Merge(Axis):
    key = "merge"
    annotation = dict[ToolName, MergeSettings]
    has_long_label = True

    def apply(self, value: Json, tools: list[ShownTool], seed: str | None) -> list[ShownTool]:
        named = Counter(self.named_tools(value))
        for name, count in named.items():
            parts = [tool.name for tool in tools if name in tool.keys[1:]]
            if count > 1:
                raise EvalkitError(f"merge: {name} is the tool of two actions. Name it only once.")
            if parts and all(tool.keys[0] != name for tool in tools):
                raise EvalkitError(f"merge: {name} is split, so name its parts instead: {', '.join(parts)}.")
        in_place_of: dict[ShownTool, ShownTool] = {}
        for name, given in value.items():
            settings = MergeSettings.model_validate(given)
            action_of = {tool: action for action, tool in settings.actions.items()}
            if actions := {action_of[tool.keys[0]]: tool for tool in tools if tool.keys[0] in action_of}:
                in_place_of |= dict.fromkeys(actions.values(), _Merged(name, actions, settings))
        return list(dict.fromkeys(in_place_of.get(tool, tool) for tool in tools))

    def named_tools(self, value: Json) -> list[str]:
        return [tool for given in value.values() for tool in MergeSettings.model_validate(given).actions.values()]

    def new_tools(self, value: Json) -> list[str]:
        return list(value)

    def wiring(self, value: Json, overrides: Mapping[str, ToolOverride]) -> Iterator[tuple[str, str]]:
        for name, given in value.items():
            settings = MergeSettings.model_validate(given)
            for action, tool in settings.actions.items():
                yield f"{name} with {settings.parameter}={action} calls", tool
                yield from override_wiring(tool, overrides.get(tool, ToolOverride()))


class _Action:
    """One tool behind a merged tool. The schemas that its parameters refer to are added to `definitions`."""

    def __init__(self, name: str, tool: ShownTool, definitions: Json) -> None:
        self.name, self.tool, root = name, tool, tool.definition["inputSchema"]
        nodes = list(expanded(root, root))
        found: dict[str, list[Any]] = {}
        for node in nodes:
            for parameter, schema in node.get("properties", {}).items():
                found.setdefault(parameter, []).append(schema)
        always = [root, *([target(root["$ref"], root)] if "$ref" in root else [])]
        self.required = list(dict.fromkeys(parameter for node in always for parameter in node.get("required", ())))
        own = {parameter: _any_of(schemas) for parameter, schemas in found.items()}
        own |= {parameter: {} for parameter in self.required if parameter not in own}
        self.parameters: Json = _with_definitions_moved(own, root, name, definitions)
        self.is_open = any(_takes_any_name(node) for node in nodes)
        self.is_closed = root.get("additionalProperties") is False and not self.is_open
        self.has_joint_rules = not root.keys().isdisjoint(_JOINT_RULES)

    def __str__(self) -> str:
        names = [f"{name} (required)" if name in self.required else name for name in self.parameters]
        otherwise = "parameters of any name" if self.is_open else "no other parameter"
        return f"{self.name} takes {', '.join(names) or otherwise}."


class _Merged(ShownTool):
    def __init__(self, name: str, tools: dict[str, ShownTool], settings: MergeSettings) -> None:
        definitions: Json = {}
        self._actions = {action: _Action(action, tool, definitions) for action, tool in tools.items()}
        self._parameter, actions = settings.parameter, list(self._actions.values())
        self.keys = [name, *(key for tool in tools.values() for key in tool.keys)]
        takers: dict[str, dict[str, Any]] = {}  # for each parameter, its schema by action
        for action in actions:
            for parameter, schema in action.parameters.items():
                takers.setdefault(parameter, {})[action.name] = schema
        if clash := takers.get(self._parameter):
            raise EvalkitError(
                f"merge.{name}: the tool behind {next(iter(clash))} has a parameter {self._parameter!r} of its own. "
                f"Choose another name with merge.{name}.parameter=NAME."
            )
        self._properties = {parameter: _shared_schema(schemas) for parameter, schemas in takers.items()}
        self._widened = {each for each, schemas in takers.items() if len(_distinct(list(schemas.values()))) > 1}
        choice = {"type": "string", "enum": list(tools), "description": "\n".join(["What to do.", *map(str, actions)])}
        schema = {
            "type": "object",
            "properties": {self._parameter: choice, **self._properties},
            "required": [self._parameter, *(each for each in takers if all(each in a.required for a in actions))],
            **({"additionalProperties": False} if all(action.is_closed for action in actions) else {}),
            **({"$defs": definitions} if definitions else {}),
        }
        listed = [f"- {action}: {tool.definition.get('description') or tool.name}" for action, tool in tools.items()]
        generated = "\n".join([f"Choose what to do with `{self._parameter}`:", *listed])
        description = generated if settings.description is None else settings.description
        self.definition = {"name": name, "description": description, "inputSchema": schema}
        self.definition |= joint_annotations(self.members)

    @property
    def members(self) -> list[ShownTool]:
        return [action.tool for action in self._actions.values()]

    def route(self, arguments: Json) -> Route:
        chosen = arguments.get(self._parameter)
        if not isinstance(chosen, str) or (action := self._actions.get(chosen)) is None:
            given = "is required" if chosen is None else f"cannot be {chosen!r:.60}"
            message = f"`{self._parameter}` {given}. Choose from: {', '.join(self._actions)}."
            return Route(self.name, arguments, refusal=Refusal(message))
        foreign = set() if action.is_open else self._properties.keys() - action.parameters.keys()
        # Some models write null for each parameter that they do not use.
        own = {
            name: value
            for name, value in arguments.items()
            if name != self._parameter and not (name in foreign and value is None)
        }
        route = action.tool.route(own)
        if problem := next(self._problems(action, own, foreign), None):
            message = f"With {self._parameter}={chosen}, {problem}. {action}"
            return replace(route, refusal=Refusal(message))
        return route

    def _problems(self, action: _Action, arguments: Json, foreign: set[str]) -> Iterator[str]:
        """Mistakes that the flat schema allows but the action's own schema does not. The server judges the rest."""
        if unfit := [f"`{name}`" for name in arguments if name in foreign]:
            yield f"leave out {', '.join(unfit)}"
        if missing := [f"`{name}`" for name in action.required if name not in arguments]:
            yield f"give {', '.join(missing)}"
        for name, value in arguments.items():
            is_widened = name in self._widened and name in action.parameters
            if is_widened and (said := schema_problem(value, self.definition["inputSchema"], action.parameters[name])):
                yield f"`{name}` does not fit: {said}"
        if action.has_joint_rules and (said := schema_problem(arguments, action.tool.definition["inputSchema"])):
            yield f"the arguments do not fit together: {said}"

    def written(self, server_tool: str, arguments: Json) -> Json | None:
        for name, action in self._actions.items():
            if (own := action.tool.written(server_tool, arguments)) is not None and self._parameter not in own:
                return {self._parameter: name, **own}
        return None


def _takes_any_name(schema: Json) -> bool:
    return schema.get("additionalProperties", False) is not False or "patternProperties" in schema


def _shared_schema(schemas: dict[str, Any]) -> Any:
    """One schema for a parameter that several actions take. If their descriptions differ, it lists each."""
    shared = _any_of(list(schemas.values()))
    actions_by_text: dict[str, list[str]] = {}
    for action, schema in schemas.items():
        actions_by_text.setdefault(schema.get("description") or "", []).append(action)
    if len(actions_by_text) > 1:
        lines = [f"For {', '.join(actions)}: {text}" for text, actions in actions_by_text.items() if text]
        return shared | {"description": "\n".join(lines)}
    return shared


def _any_of(schemas: list[Any]) -> Json:
    """A schema that accepts what any of `schemas` accepts, with the first one's description."""
    schemas = [schema if isinstance(schema, dict) else {} for schema in schemas]
    first, *others = _distinct(schemas)
    if not others:
        return dict(schemas[0])
    return {"anyOf": [first, *others]} | {key: text for key, text in schemas[0].items() if key == "description"}


def _distinct(schemas: list[Json]) -> list[Json]:
    bare = [{key: value for key, value in each.items() if key not in ("title", "description")} for each in schemas]
    return [schema for index, schema in enumerate(bare) if schema not in bare[:index]]


def _with_definitions_moved(parameters: Json, root: Json, action: str, definitions: Json) -> Any:
    """Copy the schemas that the parameters refer to from `root` into `definitions`, and return updated parameters.

    If a name is already taken, the copies get the action's name as a prefix.
    """
    targets: Json = {}
    waiting = [holder["$ref"] for holder in _referring(parameters)]
    for reference in waiting:
        if reference not in targets:
            found = target(reference, root)
            targets[reference] = {key: found[key] for key in found if key not in ("$defs", "definitions", "$schema")}
            waiting += [holder["$ref"] for holder in _referring(targets[reference])]
    names = {reference: re.sub(r"\W", "_", reference.rpartition("/")[2]) for reference in targets}
    while True:
        moved, wanted = copy.deepcopy(parameters), {names[each]: copy.deepcopy(targets[each]) for each in targets}
        for holder in _referring([moved, wanted]):
            holder["$ref"] = f"#/$defs/{names[holder['$ref']]}"
        if len(wanted) == len(targets) and all(definitions.get(name, own) == own for name, own in wanted.items()):
            definitions |= wanted
            return moved
        prefix = re.sub(r"\W", "_", action)
        names = {reference: f"{prefix}_{number}_{name}" for number, (reference, name) in enumerate(names.items(), 1)}


def _referring(data: Any) -> Iterator[Json]:
    """Each schema within `data` that refers to another part of its own document."""
    if isinstance(data, dict) and isinstance(data.get("$ref"), str) and data["$ref"].startswith("#"):
        yield data
    for item in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from _referring(item)
