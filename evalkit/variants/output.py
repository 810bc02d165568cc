"""`output`: a tool's result in the form that a variant gives it."""

import csv
import inspect
import io
import json
from collections.abc import Callable, Iterator, Mapping
from decimal import Decimal
from pathlib import Path
from typing import Any

import jmespath
import regex

from evalkit.calls import Call, is_for_model
from evalkit.errors import EvalkitError
from evalkit.support.json_data import Json, to_json
from evalkit.support.user_code import user_function
from evalkit.support.yaml_files import to_yaml
from evalkit.variants.settings import Output, pattern_in

_PATTERN_SECONDS = 10


def shape(call: Call, output: Output, sources: Mapping[str, str]) -> None:
    """Set what the model is given of a call's reply. `sources` has the code of each `output.function`."""
    text = call.output
    if (output.select or output.format) and not call.is_error:
        try:
            text = _formatted(_data_of(call), output)
        except (ValueError, RecursionError):
            call.is_unfit = True
    for old, new in (output.replace or {}).items():
        pattern = pattern_in(old)
        text = regex.sub(pattern, new, text, timeout=_PATTERN_SECONDS) if pattern else text.replace(old, new)
    if output.function:
        text = _through_function(text, call, output.function, sources[output.function])
    if output.max_chars and len(text) > output.max_chars:
        notice = f"[cut: these are the first {output.max_chars:,} of {len(text):,} characters]"
        text = f"{text[: output.max_chars]}\n{notice}"
    text = text.encode(errors="replace").decode()  # JSON can spell half of a surrogate pair
    call.given = None if text == call.output else text


def load_function(reference: str, source: str) -> Callable[..., Any]:
    file, _, name = reference.rpartition(":")
    return user_function(Path(file), name, source)


def _through_function(text: str, call: Call, reference: str, source: str) -> str:
    function = load_function(reference, source)
    offered = {"tool": call.server_tool, "arguments": call.arguments, "is_error": call.is_error}
    named = inspect.signature(function).parameters
    try:
        changed = function(text, **{name: value for name, value in offered.items() if name in named})
    except Exception as error:
        raise EvalkitError(f"output.function={reference} raised {type(error).__name__}: {error}") from error
    if not isinstance(changed, str):
        raise EvalkitError(f"output.function={reference} returned a {type(changed).__name__}, not a text.")
    return changed


def _data_of(call: Call) -> Any:
    """Raises ValueError unless the whole reply is JSON data. Several blocks are a list, as FastMCP sends one."""
    texts = [block.get("text", "") for block in call.content or () if is_for_model(block) and block["type"] != "image"]
    items = [json.loads(text, parse_float=_exact, parse_constant=_exact) for text in texts or [call.output]]
    if not items[1:] and not isinstance(items[0], dict | list):
        raise ValueError("a single value")
    return items if items[1:] else items[0]


def _exact(number: str) -> float:
    value = float(number)
    if not Decimal(number).is_finite() or Decimal(repr(value)) != Decimal(number):
        raise ValueError(f"{number} would not stay as it is")
    return value


def _formatted(data: Any, output: Output) -> str:
    if output.select and (data := jmespath.search(output.select, data)) is None:
        raise ValueError("the selection fits nothing")
    return _WRITERS[output.format or "compact_json"](data)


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
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().removesuffix("\n")


def _markdown(rows: list[list[str]]) -> str:
    cells = [["<br>".join(cell.replace("|", "\\|").splitlines()) for cell in row] for row in rows]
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
