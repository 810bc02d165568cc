"""Comparing a call's arguments with the expected ones, by the tool's JSON Schema."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from evalkit.support.json_data import Json
from evalkit.support.yaml_files import Literal, typed
from evalkit.tasks.checks.isolation import has_match
from evalkit.tasks.fields import listed
from evalkit.variants.schemas import expanded

_ABSENT = object()
_CHOICE_KEYS = {"any_of", "optional"}


@dataclass(frozen=True)
class ArgumentComparison:
    root: Json  # the tool's input schema
    ignore_case: bool
    any_order: bool

    def wrong(self, given: Any, wanted: Json, patterns: dict[str, str]) -> list[str]:
        """The names of the arguments that are not as wanted."""
        given, schemas = given if isinstance(given, dict) else {}, self._expanded([self.root])
        names = [name for name in wanted if not self._same_field(given, name, wanted[name], schemas)]
        for name, pattern in patterns.items():
            value, _ = self._field(given, name, schemas)
            if value in (None, _ABSENT) or not has_match(pattern, _as_text(value), ignore_case=self.ignore_case):
                names.append(name)
        return list(dict.fromkeys(names))

    def _field(self, given: Json, name: str, schemas: list[Json]) -> tuple[Any, list[Json]]:
        """An argument's value (or its default, if it was not given), and the schemas that describe it."""
        own = self._expanded([schema.get("properties", {}).get(name) for schema in schemas])
        default = next((schema["default"] for schema in own if "default" in schema), _ABSENT)
        return given.get(name, default), own

    def _same_field(self, given: Json, name: str, wanted: Any, schemas: list[Json]) -> bool:
        value, own = self._field(given, name, schemas)
        if is_choice(wanted) and typed(wanted.get("optional")) and given.get(name) is None:
            return True
        return value is not _ABSENT and self._same(value, wanted, own)

    def _same(self, given: Any, wanted: Any, schemas: list[Json]) -> bool:
        if is_choice(wanted):
            return any(self._same(given, each, schemas) for each in wanted["any_of"])
        types = {kind for schema in schemas for kind in _types(schema)}
        if isinstance(given, str) and types and "string" not in types:  # many servers accept "2" for 2
            given = _parsed(given)
        if isinstance(given, str):
            if isinstance(wanted, str) and (types or not isinstance(wanted, Literal)):
                return given.casefold() == wanted.casefold() if self.ignore_case else given == wanted
            return "string" in types and given == _as_text(typed(wanted))
        if isinstance(wanted, str):
            wanted = _parsed(wanted)
            if isinstance(given, list) and not isinstance(wanted, list):
                wanted = [item.strip() for item in _as_text(wanted).split(",")]
        if isinstance(wanted, dict):
            return isinstance(given, dict) and all(self._same_field(given, key, wanted[key], schemas) for key in wanted)
        if isinstance(wanted, list):
            return isinstance(given, list) and self._same_list(given, wanted, schemas)
        return bool(given == wanted) and isinstance(given, bool) == isinstance(wanted, bool)

    def _same_list(self, given: list[Any], wanted: list[Any], schemas: list[Json]) -> bool:
        items = self._expanded([schema.get("items") for schema in schemas])
        if len(given) != len(wanted):
            return False
        if not self.any_order:
            return all(self._same(*pair, items) for pair in zip(given, wanted, strict=True))
        from scipy.optimize import linear_sum_assignment  # one wanted object may fit several that were given

        fits = [[self._same(item, each, items) for item in given] for each in wanted]
        return not fits or all(fits[a][b] for a, b in zip(*linear_sum_assignment(fits, maximize=True), strict=True))

    def _expanded(self, schemas: list[Any]) -> list[Json]:
        return [each for schema in schemas for each in expanded(schema, self.root)]


def is_choice(wanted: Any) -> bool:
    """Whether an expected value is `{any_of: [a, b]}`, perhaps with `optional: true`."""
    return isinstance(wanted, dict) and isinstance(wanted.get("any_of"), list) and wanted.keys() <= _CHOICE_KEYS


def from_possible_answers(arguments: Any) -> Any:
    """Expected arguments from BFCL's form: a list of accepted values for each, where "" stands for leaving it out."""
    if isinstance(arguments, list):
        return [from_possible_answers(item) for item in arguments]
    if not isinstance(arguments, dict):
        return arguments
    choices = {}
    for name, values in arguments.items():
        accepted = [from_possible_answers(value) for value in listed(values) if value != ""]
        choices[name] = {"any_of": accepted} | ({"optional": True} if "" in listed(values) else {})
    return choices


def paths(arguments: Any, prefix: str = "") -> Iterator[str]:
    """The dotted name of every argument, at any depth."""
    if is_choice(arguments):
        arguments = arguments["any_of"]
    for item in arguments if isinstance(arguments, list) else ():
        yield from paths(item, prefix)
    for name, value in arguments.items() if isinstance(arguments, dict) else ():
        yield prefix + name
        yield from paths(value, f"{prefix}{name}.")


def _types(schema: Json) -> list[str]:
    declared = schema.get("type", [])
    if any(isinstance(choice, str) for choice in schema.get("enum", ())):
        return ["string"]
    return [declared] if isinstance(declared, str) else list(declared)


def _parsed(text: str) -> Any:
    with suppress(ValueError, RecursionError):
        return json.loads(text.lower() if text.lower() in ("true", "false") else text)
    return text


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
