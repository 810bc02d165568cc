"""Placeholders such as `{{question}}` and `{{meta.answer}}`, and the cells that fill them."""

import json
import re
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, time
from math import isfinite
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.yaml_files import Literal, typed
from evalkit.tasks.rows import Row, column_key, is_blank

PLACEHOLDER = re.compile(r"\{\{\s*(\w[^{}]*?)\s*\}\}")


def placeholders(template: Any) -> set[str]:
    if isinstance(template, dict):
        return placeholders([*template, *template.values()])
    if isinstance(template, list):
        return {key for item in template for key in placeholders(item)}
    return set(map(column_key, PLACEHOLDER.findall(template))) if isinstance(template, str) else set()


def fill(template: Any, cells: dict[str, Any]) -> Any:
    """A value that is one placeholder keeps the cell's type. What a cell holds is never filled in turn."""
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
    """Text where a task wants text, and still a number among a step's arguments."""
    is_number = isinstance(cell, Literal) or (isinstance(cell, int | float) and isfinite(cell))
    return Literal(as_text(cell)) if is_number else as_text(cell)


def as_text(cell: Any) -> str:
    if isinstance(cell, list | dict | bool):
        return json.dumps(typed(cell), ensure_ascii=False, default=str)
    if isinstance(cell, datetime) and cell.time() == time():  # pandas and Excel store dates as timestamps
        return cell.date().isoformat()
    return "" if is_blank(cell) else str(cell)


def decoded(cell: Any, kinds: type | tuple[type, ...] = (list, dict)) -> Any:
    """The list or mapping that a cell holds as JSON text. Any other cell is returned as it is."""
    if isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            if isinstance(value := json.loads(cell, parse_float=Literal), kinds):
                return value
    return cell


def with_fields(row: Row, wanted: set[str]) -> Row:
    """With a cell for each wanted field that the row has, such as `meta.answer`. A column of that name comes first."""
    fields = {}
    for key in wanted - row.cells.keys():
        value: Any = row.cells
        with suppress(LookupError):
            for step in key.split("."):
                value = _field(decoded(value), step, row.place)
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
    """To suggest in place of a misspelt one."""
    holders = {key: value for key, cell in cells.items() if isinstance(value := decoded(cell), dict)}
    return {f"{key}.{column_key(name)}" for key, holder in holders.items() for name in holder}
