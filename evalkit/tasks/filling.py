"""Fills a task's `{NAME}` placeholders with a trial's values. Shell commands are filled in commands.py."""

import json
import re
from collections.abc import Mapping
from typing import Any

from evalkit.support.json_data import Json
from evalkit.support.placeholders import PLACEHOLDER, Values, fill, names_in
from evalkit.support.yaml_files import Literal, typed
from evalkit.tasks.fields import decoded, listed
from evalkit.variants.schemas import expanded

SAID_KEYS = ("prompt", "followups", "system", "history")  # what the agent is told
FILLED_KEYS = (*SAID_KEYS, "check", "scripts", "mocks", "elicitation")

_NUMBER_KEYS = ("number", "tolerance", "relative_tolerance", "max_calls")
_LITERAL = re.compile(r"true|false|-?(0|[1-9][0-9]*)(\.[0-9]+)?")


def filled_task(written: Json, values: Values, schemas: Mapping[str, Json]) -> Json:
    """The task with its placeholders filled. The tools' input `schemas` decide which values are sent as numbers."""
    filled = written | {key: _filled(written[key], values) for key in FILLED_KEYS if key in written}
    if "check" in written:
        filled["check"] = [_filled_check(check, values) for check in listed(written["check"])]
    if isinstance(written.get("history"), list):
        filled["history"] = [_filled_turn(turn, values, schemas) for turn in written["history"]]
    if "scripts" in written:
        filled["scripts"] = [[_filled_step(step, values, schemas) for step in steps] for steps in written["scripts"]]
    return filled


def with_stand_ins(written: Json) -> Json:
    """The task with 1 wherever a placeholder stands for a number, so that it can be validated before any trial."""

    def check(data: Any) -> Any:
        if not isinstance(data, dict):
            return [check(each) for each in data] if isinstance(data, list) else data
        return data | {key: "1" for key in _NUMBER_KEYS if names_in(data.get(key))}

    def steps(data: Any) -> Any:
        if not isinstance(data, dict):
            return [steps(each) for each in data] if isinstance(data, list) else data
        return data | ({"expect": check(data["expect"])} if "expect" in data else {})

    changes = {"check": check, "scripts": steps, "history": steps}
    return written | {key: change(written[key]) for key, change in changes.items() if key in written}


def filled_arguments(arguments: Any, values: Values, root: Json) -> Any:
    """A call's arguments with their placeholders filled. `root` is the tool's input schema."""

    def filled(data: Any, schemas: list[Any]) -> Any:
        own = [node for each in schemas for node in expanded(each, root)]
        if isinstance(data, dict):
            fields = [node.get("properties", {}) for node in own]
            return {key: filled(item, [each.get(key) for each in fields]) for key, item in data.items()}
        if isinstance(data, list):
            return [filled(item, [node.get("items") for node in own]) for item in data]
        return fitted(fill(data, values), own) if names_in(data) & values.keys() else typed(data)

    return filled(arguments, [root])


def fitted(text: str, schemas: list[Json]) -> Any:
    """The text as a number or a boolean, if it spells one and the schemas do not accept a string."""
    types = {kind for schema in schemas for kind in listed(schema.get("type"))}
    return json.loads(text) if types and "string" not in types and _LITERAL.fullmatch(text) else str(text)


def _filled(data: Any, values: Values) -> Any:
    """Fill placeholders at any depth. A lone one is read as in YAML: 7 is a number in data, and text in a prompt."""
    if isinstance(data, dict):
        return {fill(key, values): _filled(item, values) for key, item in data.items()}
    if isinstance(data, list):
        return [_filled(item, values) for item in data]
    if not isinstance(data, str) or (text := fill(data, values)) == data:
        return data
    return Literal(text) if PLACEHOLDER.fullmatch(data) and _LITERAL.fullmatch(text) else text


def _filled_check(data: Any, values: Values) -> Any:
    """Fill a check's placeholders. Values are escaped where they stand in a regular expression."""
    if not isinstance(data, dict):
        return [_filled_check(item, values) for item in data] if isinstance(data, list) else _filled(data, values)
    escaped = {name: re.escape(value) for name, value in values.items()}
    filled = {}
    for key, item in data.items():
        if key in ("command", "function"):
            filled[key] = item
        elif key in ("called", "not_called", "in_order", "first_call", "any_of"):
            filled[key] = _filled_check(decoded(item), values)
        else:
            filled[key] = _filled(item, escaped if key in ("regex", "matching") else values)
    return filled


def _filled_turn(turn: Json, values: Values, schemas: Mapping[str, Json]) -> Json:
    filled: Json = _filled(turn, values)
    if "result" not in turn and isinstance(turn.get("arguments"), dict):
        filled["arguments"] = filled_arguments(turn["arguments"], values, schemas.get(filled["call"], {}))
    if "expect" in turn:
        filled["expect"] = _filled_check(turn["expect"], values)
    return filled


def _filled_step(step: Json, values: Values, schemas: Mapping[str, Json]) -> Json:
    return {
        key: _filled_check(item, values) if key == "expect" else filled_arguments(item, values, schemas.get(key, {}))
        for key, item in step.items()
    }
