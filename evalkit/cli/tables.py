"""Rows of values for a person, a spreadsheet or a program."""

import csv
import json
import sys
from base64 import b64encode
from collections.abc import Iterable, Sequence
from datetime import datetime

from rich import box
from rich.table import Table

from evalkit.errors import EvalkitError
from evalkit.support.json_data import finite
from evalkit.support.terminal import plain, screen


def print_table(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for name in names:
        table.add_column(plain(name), overflow="fold")
    for row in rows:
        table.add_row(*(plain(_readable(value)) for value in row))
    screen().print(table)


def print_csv(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(sys.stdout)
    for row in (names, *rows):
        writer.writerow(map(_spreadsheet_text, row))


def print_json(names: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for name in (name for name in names if names.count(name) > 1):
        raise EvalkitError(f"Two columns are called {name!r}, and JSON can hold only one. Rename the other with AS.")
    for row in rows:
        print(json.dumps(finite(dict(zip(names, row, strict=True))), default=_as_json_text))


def _as_json_text(value: object) -> str:
    return b64encode(value).decode() if isinstance(value, bytes) else str(value)


def _readable(value: object) -> str:
    if isinstance(value, datetime):
        return f"{value:%Y-%m-%d %H:%M:%S}"
    if isinstance(value, bytes):
        return f"({len(value):,} bytes)"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key}: {_readable(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_readable, value)) + "]"
    return "NULL" if value is None else str(round(value, 9) if isinstance(value, float) else value)


def _spreadsheet_text(value: object) -> object:
    """A value for a CSV cell. Text that starts like a formula is escaped, so that a spreadsheet does not run it."""
    if not isinstance(value, str):
        return _readable(value) if isinstance(value, list | dict | bytes) else value
    text = plain(value) if sys.stdout.isatty() else value
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
