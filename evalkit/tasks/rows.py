"""A table's row, in any format, and the placeholders that its cells fill: `{{question}}`, `{{meta.id}}`."""

import json
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import partial
from math import isfinite
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.files import MB
from evalkit.support.yaml_files import Literal, typed
from evalkit.tasks.fields import decoded

MAX_TABLE_BYTES = 256 * MB  # as a file, and again when unpacked
MAX_VALUES = 10_000_000  # in a compressed table: each takes far more memory than it does room in the file
MAX_ROWS = 100_000
HEADER_WITHIN = 20  # lines, which leaves room for a title and notes above it
PLACEHOLDER = re.compile(r"\{\{\s*(\w[^{}]*?)\s*\}\}")

decoded_cell = partial(decoded, parse_float=Literal)  # 1.10 keeps its spelling


@dataclass(frozen=True)
class TableRow:
    place: str  # such as "a.csv, line 3"
    cells: dict[str, Any]  # by `column_key`
    semicolons: bool = False  # such a file usually has decimal commas

    @classmethod
    def of(cls, place: str, pairs: Iterable[tuple[str, Any]], *, semicolons: bool = False) -> "TableRow":
        cells: dict[str, Any] = {}
        for name, cell in pairs:
            if (key := column_key(name)) in cells:
                raise EvalkitError(f"{place}: two columns are named {name!r}. Rename one.")
            if key:
                cells[key] = cell
        return cls(place, cells, semicolons)


def column_key(name: str) -> str:
    """A column's name in a form that ignores case, and treats spaces, underscores and hyphens alike."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())  # NaN differs from itself


def limit_expansion(path: Path, *, size: int = 0, values: int = 0) -> None:
    """Refuse a compressed table that would take too much memory once unpacked."""
    if size > MAX_TABLE_BYTES or values > MAX_VALUES:
        limit = f"{MAX_TABLE_BYTES // MB} MB" if size > MAX_TABLE_BYTES else f"{MAX_VALUES:,} values"
        raise EvalkitError(f"{path} expands past the limit of {limit}. Keep only the rows and columns that you need.")


def placeholders(template: Any) -> set[str]:
    """The keys of the columns that a template names, at any depth."""
    if isinstance(template, dict):
        return placeholders([*template, *template.values()])
    if isinstance(template, list):
        return {key for item in template for key in placeholders(item)}
    return set(map(column_key, PLACEHOLDER.findall(template))) if isinstance(template, str) else set()


def fill(template: Any, cells: dict[str, Any]) -> Any:
    """The template with its placeholders filled, once. A value that is one placeholder keeps the cell's type."""
    if isinstance(template, dict):
        return {as_text(fill(key, cells)): fill(value, cells) for key, value in template.items()}
    if isinstance(template, list):
        return [fill(item, cells) for item in template]
    if not isinstance(template, str) or not PLACEHOLDER.search(template):
        return template
    if whole := PLACEHOLDER.fullmatch(template):
        cell = cells.get(column_key(whole[1]))
        return typed(cell) if isinstance(cell, list | dict) else spelled(cell)
    return PLACEHOLDER.sub(lambda match: as_text(cells.get(column_key(match[1]))), template)


def spelled(cell: Any) -> str:
    """A cell as text. A number becomes a `Literal`, so that it is still a number in a call's arguments."""
    is_number = isinstance(cell, Literal) or (isinstance(cell, int | float) and isfinite(cell))
    return Literal(as_text(cell)) if is_number else as_text(cell)


def as_text(cell: Any) -> str:
    if isinstance(cell, list | dict | bool):
        return json.dumps(typed(cell), ensure_ascii=False, default=str)
    if isinstance(cell, datetime) and cell.time() == time():  # pandas and Excel store dates as timestamps
        return cell.date().isoformat()
    return "" if is_blank(cell) else str(cell)


def with_fields(row: TableRow, wanted: set[str]) -> TableRow:
    """The row with a cell for each wanted nested field, such as `meta.answer`. A real column of that name wins."""
    fields = {}
    for key in wanted - row.cells.keys():
        value: Any = row.cells
        with suppress(LookupError):
            for step in key.split("."):
                value = _field(decoded_cell(value), step, row.place)
            fields[key] = value
    return replace(row, cells=row.cells | fields)


def _field(holder: Any, step: str, place: str) -> Any:
    if isinstance(holder, list) and holder and isinstance(holder[0], tuple):  # a map in Parquet
        holder = dict(holder)
    if isinstance(holder, list):
        return holder[int(step)] if step.isdecimal() else [_field(item, step, place) for item in holder]
    if not isinstance(holder, dict):
        raise LookupError(step)
    names = [name for name in holder if column_key(str(name)) == step]
    if len(names) > 1:
        raise EvalkitError(f"{place}: the fields {names[0]!r} and {names[1]!r} have the same name. Rename one.")
    return holder[names[0]]


def field_names(cells: dict[str, Any]) -> set[str]:
    """The fields within a row's cells, to suggest in place of a misspelt one."""
    holders = {key: value for key, cell in cells.items() if isinstance(value := decoded_cell(cell), dict)}
    return {f"{key}.{column_key(name)}" for key, holder in holders.items() for name in holder}
