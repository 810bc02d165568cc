"""`output`: a tool's result in the form that a variant gives it."""

import csv
import json
import re
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from types import SimpleNamespace
from typing import Any

import jmespath
import regex

from evalkit.calls import Call, is_for_model, reply_text
from evalkit.support.json_data import Json, to_json
from evalkit.support.yaml_files import to_yaml
from evalkit.variants.functions import run_function
from evalkit.variants.settings import Output, pattern_in

_PATTERN_SECONDS = 2


def shape(call: Call, output: Output, sources: Mapping[str, str], arguments: Json) -> None:
    """Apply `output` to a call's reply, and store what the model is given in `call.given`.

    A step that would fail, hide an error or change a value is skipped, and the call is marked as unfit. `sources` holds
    the code of each `output.function`, and `arguments` is passed to a function that asks for it.
    """
    text = call.output
    if (output.select or output.format) and not call.is_error:
        try:
            text = _formatted(_data_of(call), output)
        except Exception:  # on unforeseen data, JMESPath and the writers raise errors of many kinds
            call.is_unfit = True
    try:
        text = _replaced(text, output.replace or {})
    except (TimeoutError, regex.error, IndexError):  # the last two are for a group that the pattern lacks
        text, call.is_unfit = call.output, True
    if output.function:
        offered = {"tool": call.server_tool, "arguments": arguments, "is_error": call.is_error}
        text = run_function(output.function, sources[output.function], text, offered)
    if output.max_chars and len(text) > output.max_chars:
        notice = f"[cut: these are the first {output.max_chars:,} of {len(text):,} characters]"
        text = f"{text[: output.max_chars]}\n{notice}"
    call.given = None if text == call.output else text.encode(errors="replace").decode()


def _replaced(text: str, replacements: dict[str, str]) -> str:
    for old, new in replacements.items():
        if pattern := pattern_in(old):
            text = regex.sub(pattern, new, text, timeout=_PATTERN_SECONDS, concurrent=True)
        else:
            text = text.replace(old, new)
    return text


def _data_of(call: Call) -> Any:
    """The reply as JSON data, or ValueError. Several text blocks become a list, which is how FastMCP sends one."""
    texts = [block.get("text", "") for block in call.content or () if is_for_model(block) and block["type"] != "image"]
    if texts and reply_text(texts) != call.output:
        raise ValueError("The reply has more than these blocks.")
    options: Json = {"parse_float": _exact, "parse_constant": _exact, "object_pairs_hook": _without_repeats}
    items = [json.loads(text, **options) for text in texts or [call.output]]
    if not items[1:] and not isinstance(items[0], dict | list):
        raise ValueError("The reply is a single value.")
    return items if items[1:] else items[0]


def _exact(number: str) -> float:
    value = float(number)
    if not Decimal(number).is_finite() or Decimal(repr(value)) != Decimal(number):
        raise ValueError(f"Converting would change the number {number}.")
    return value


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(data := dict(pairs)) < len(pairs):
        raise ValueError("Converting would drop the first of two values that have the same key.")
    return data


def _formatted(data: Any, output: Output) -> str:
    text = _WRITERS[output.format or "compact_json"](_selected(data, output.select) if output.select else data)
    text.encode()  # raises for half of a surrogate pair, which only JSON's escapes can spell
    return text


def _selected(data: Any, expression: str) -> Any:
    """Apply `output.select`. Raises ValueError if it would select nothing, or drop an error that the JSON reports."""
    selected = jmespath.search(expression, data)
    if _is_blank(selected) or (isinstance(data, dict) and selected == _from_nothing(expression)):
        raise ValueError("The selection takes nothing from this result.")
    for row in data if isinstance(data, list) else [data]:
        if isinstance(row, dict) and (failure := _failure_in(row)) and not _keeps(selected, *failure):
            raise ValueError("The selection would drop an error.")
    return selected


def _from_nothing(expression: str) -> Any:
    try:
        return jmespath.search(expression, {})
    except ValueError:
        return None


def _is_blank(data: Any) -> bool:
    """Whether the data holds only nulls. An empty list is a real answer, so it is not blank."""
    items = list(data.values()) if isinstance(data, dict) else data if isinstance(data, list) else None
    return all(map(_is_blank, items)) if items else data is None


def _failure_in(record: Json) -> tuple[str, Any] | None:
    """The field by which a record reports a failure, such as `error: "…"` or `ok: false`."""
    for key, value in record.items():
        name = key.lower().replace("_", "")
        if (
            (name in ("error", "errors", "errormessage", "iserror") and value)
            or (name in ("ok", "success") and value is False)
            or (name == "status" and value == "error")
        ):
            return key, value
    return None


def _keeps(selected: Any, key: str, value: Any) -> bool:
    """Whether the selection keeps a field. Text counts under any key, but a flag or a number only under its own."""
    kept = to_json(value) if isinstance(value, str | list | dict) else to_json({key: value})[1:-1]
    return kept in to_json(selected)


def _tables(data: Any) -> Iterator[tuple[str, list[Json]]]:
    """Lists of records, by name. An object's other fields make a table of one row."""
    if _is_records(data):
        yield "", data
    elif isinstance(data, dict) and data:
        lists = {name: value for name, value in data.items() if _is_records(value)}
        if rest := {name: value for name, value in data.items() if name not in lists}:
            yield "", [rest]
        yield from lists.items()
    else:
        raise ValueError("no table")


def _is_records(data: Any) -> bool:
    return isinstance(data, list) and bool(data) and all(isinstance(row, dict) and row for row in data)


def _as_tables(data: Any, write: Callable[[list[list[str]]], str]) -> str:
    def cell(value: Any) -> str:
        return value if isinstance(value, str) else to_json(value)

    parts = []
    for name, records in _tables(data):
        columns = list(dict.fromkeys(key for record in records for key in record))
        table = write([columns, *([cell(record.get(key, "")) for key in columns] for record in records)])
        parts.append(f"{name}:\n{table}" if name else table)
    return "\n\n".join(parts)


def _csv(rows: list[list[str]]) -> str:
    lines: list[str] = []
    csv.writer(SimpleNamespace(write=lines.append)).writerows(rows)  # its own line ending makes it quote CR and LF
    return "\n".join(line.removesuffix("\r\n") for line in lines)


def _markdown(rows: list[list[str]]) -> str:
    def escaped(cell: str) -> str:
        return re.sub(r"\r\n?|\n", "<br>", re.sub(r"(?<!\\)(\\*+)\|", r"\1\1\\|", cell))

    cells = [list(map(escaped, row)) for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in [cells[0], ["---"] * len(cells[0]), *cells[1:]])


def _toon(data: Any) -> str:
    from toon_format import encode

    return encode(data)


_WRITERS: dict[str, Callable[[Any], str]] = {
    "json": lambda data: json.dumps(data, indent=2, ensure_ascii=False),
    "compact_json": to_json,
    "yaml": to_yaml,
    "csv": lambda data: _as_tables(data, _csv),
    "markdown": lambda data: _as_tables(data, _markdown),
    "toon": _toon,
}
