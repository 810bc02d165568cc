"""YAML for people to edit, which reads back as it was written."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from evalkit.errors import EvalkitError
from evalkit.support.files import MB, decode

MAX_YAML_DEPTH = 50
MAX_YAML_VALUES = 1_000_000  # with every alias expanded
MAX_YAML_CHARACTERS = 100 * MB  # likewise


class Literal(str):
    """An unquoted number or boolean as it was spelled, so that `1.10` can still be taken as text."""


def typed(data: Any) -> Any:
    """The data with each `Literal` turned into its number or boolean."""
    if isinstance(data, dict):
        return {str(key): typed(value) for key, value in data.items()}
    if isinstance(data, list):
        return [typed(value) for value in data]
    return json.loads(data.lower()) if isinstance(data, Literal) else data


def read_yaml(path: Path, *, literals: bool = False) -> Any:
    return parse_yaml(decode(Path(path)), path, literals=literals)


def parse_yaml(text: str, origin: Path | str, *, literals: bool = False) -> Any:
    """YAML or JSON with JSON's types: `no`, `007` and dates are text. `literals` leaves `typed` to the caller."""
    try:
        _enforce_limits(text)
        _refuse_cut_prose(text)
        data = yaml.load(text, _Loader)
        return data if literals else typed(data)
    except yaml.MarkedYAMLError as error:
        where = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = " ".join(filter(None, [error.problem, error.context]))
        mend = "" if isinstance(error, _Refused) else " Indent with spaces, and quote text that holds : # { or \\."
        raise EvalkitError(f"{origin}{where}: {problem}.{mend}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise EvalkitError(f"{origin}: not valid YAML ({str(error).splitlines()[0]}).") from None


class _Refused(yaml.MarkedYAMLError):
    def __init__(self, problem: str, mark: Any) -> None:
        super().__init__(problem=problem, problem_mark=mark)


class _Loader(yaml.CSafeLoader):
    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012 (PyYAML's own registry, emptied of YAML 1.1's guesses)

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        """PyYAML would keep the last of two equal keys, and silently lose a check or a task."""
        if not hasattr(node, "flattened"):  # once merged, a mapping repeats the keys that it overrides
            node.flattened = True  # type: ignore[attr-defined]
            seen = set()
            for key, _ in node.value:
                if not isinstance(key, yaml.ScalarNode):
                    raise _Refused('a key must be text. Quote a value that starts with {{: "{{name}}"', key.start_mark)
                if key.value in seen:
                    problem = f"the key {key.value!r} appears twice. Remove one, or start a list item with '- '"
                    raise _Refused(problem, key.start_mark)
                seen.add(key.value)
        super().flatten_mapping(node)


for _tag, _pattern in {
    "!literal": r"true|True|TRUE|false|False|FALSE|-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][-+]?[0-9]+)?",
    "tag:yaml.org,2002:null": r"~|null|Null|NULL|",
    "tag:yaml.org,2002:merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(_tag, re.compile(rf"(?:{_pattern})\Z"), None)
_Loader.add_constructor("!literal", lambda loader, node: Literal(node.value))


def _refuse_cut_prose(text: str) -> None:
    """Refuse text such as `the total of order #17`, which YAML would cut at the # as a comment."""
    if not re.search(r"\S #\w", text):
        return
    lines = re.split("[\n\x85\u2028\u2029]", text)  # as YAML counts them
    for event in yaml.parse(text, _Loader):
        is_prose = isinstance(event, yaml.ScalarEvent) and not event.style and " " in event.value
        if is_prose and (end := event.end_mark) and (cut := re.match(r" (#\w+)", lines[end.line][end.column :])):
            raise _Refused(f"{cut[1]} would be dropped as a comment. Quote the text, or put a space after the #", end)


def _enforce_limits(text: str) -> None:
    """Measure the document from the parser's events, before anything recurses or expands an alias."""
    values = characters = 0
    opened: list[tuple[str | None, int, int]] = []  # each open collection's anchor, and the totals at its start
    heights = [0]  # the tallest child so far of the document and of each open collection
    anchors: dict[str | None, tuple[int, int, int]] = {}
    for event in yaml.parse(text, _Loader):
        height = 0
        if isinstance(event, yaml.CollectionStartEvent):
            anchors.pop(event.anchor, None)
            opened.append((event.anchor, values, characters))
            heights.append(0)
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, values_before, characters_before = opened.pop()
            height = heights.pop() + 1
            anchors[anchor] = (values - values_before, characters - characters_before, height)
        elif isinstance(event, yaml.ScalarEvent):
            anchors[event.anchor] = (1, len(event.value), 0)
            values, characters = values + 1, characters + len(event.value)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                problem = f"the alias *{event.anchor} has no finished anchor. Quote text that starts with *"
                raise _Refused(problem, event.start_mark)
            more_values, more_characters, height = anchors[event.anchor]
            values, characters = values + more_values, characters + more_characters
        heights[-1] = max(heights[-1], height)
        if len(opened) + height > MAX_YAML_DEPTH:
            raise _Refused(f"nested past the limit of {MAX_YAML_DEPTH} levels. Flatten it", event.start_mark)
        if values > MAX_YAML_VALUES or characters > MAX_YAML_CHARACTERS:
            limit = f"{MAX_YAML_VALUES:,} values or {MAX_YAML_CHARACTERS // MB} MB"
            raise _Refused(f"past the limit of {limit}, with aliases expanded. Split it", event.start_mark)


class _Dumper(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        # In any other style, U+0085 is read back as a space or a newline.
        style = '"' if "\x85" in text else "|" if "\n" in text else None
        return self.represent_scalar("tag:yaml.org,2002:str", text, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_text)
# evalkit reads 1e3 as a number, so that text needs quotes.
_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", re.compile(r"-?[\d.]+[eE][-+]?\d+$"), None)


def to_yaml(data: Any) -> str:
    return yaml.dump(data, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=120)
