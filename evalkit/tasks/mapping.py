"""A suite made from a table: one task's template, filled from each row."""

import json
import re
from dataclasses import replace
from datetime import datetime, time
from math import isfinite
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from evalkit.errors import EvalkitError, suggest
from evalkit.strict import Strict
from evalkit.tasks.checks.evidence import quoted
from evalkit.tasks.fields import Filled, Pattern, listed
from evalkit.tasks.tables import Row, column_key, is_blank, read_table
from evalkit.tasks.task import Task
from evalkit.yaml_files import Literal as Spelled

_PLACEHOLDER = re.compile(r"\{\{\s*(\w[^{}]*?)\s*\}\}")
_NUMERIC_CHECKS = ("number", "named", "items", "rows")
_SEPARATED = re.compile(r"[-+]?(\d+,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)")


class Join(Strict):
    """A second table, with one row for each row of the first."""

    table: Filled = Field(description="Relative to the first table.")
    on: Filled = Field(description="The column that both tables have.")


class Extraction(Strict):
    column: Filled
    pattern: Pattern = Field(description="A regular expression. Its first group, or else its match, is the value.")

    def value(self, row: Row) -> str:
        text = _as_text(row.cells.get(column_key(self.column)))
        found = {match[1 if match.re.groups else 0] or "" for match in re.finditer(self.pattern, text)}
        if len(found) != 1:
            problem = f"finds several values, {quoted(sorted(found))}," if found else "finds nothing"
            raise EvalkitError(f"{row.place}: /{self.pattern}/ {problem} in {self.column}: {quoted(text)}.")
        return found.pop().strip()


class TableMapping(Strict):
    """One task for each row of a JSONL, CSV or Parquet table."""

    table: Filled | None = Field(None, description="Relative to this file, or to the folder given as data=.")
    join: Join | None = None
    extract: dict[str, Extraction] = Field({}, description="New columns, each cut from another by a pattern.")
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of expected numbers.")
    task: dict[str, Any] = Field(description="A task in which {{column}} is that cell, and {{row}} the row's number.")

    def tasks(self, path: Path, data: Path | None) -> list[Task]:
        table = self._locate(path, data)
        template = {"id": path.stem + "-{{row}}", **self.task}
        extracted = {column_key(name): extraction for name, extraction in self.extract.items()}
        used = _placeholders(template) - extracted.keys() | {column_key(e.column) for e in extracted.values()}
        rows, sources = self._rows(table, used)
        if rows[1:] and not _placeholders([template.get(part) for part in ("prompt", "files", "scripts")]):
            raise EvalkitError(f"{path}: every row would ask the same. Put a column in the prompt: {{{{question}}}}.")
        known = {key for row in rows for key in row.cells}
        for key in sorted(used - known - {"row"}):
            raise EvalkitError(f"{path}: {table} has no column {key!r}. {suggest(key, known)}")
        tasks = []
        for number, row in enumerate(rows, start=1):
            cells = {"row": number, **row.cells, **{key: rule.value(row) for key, rule in extracted.items()}}
            origin = f"{row.place} (mapped by {path.name})"
            written = self._written(template, replace(row, cells=cells, place=origin))
            tasks.append(Task.build(written, origin, (path.resolve(), *sources), path.parent, table.parent))
        return tasks

    def _locate(self, path: Path, data: Path | None) -> Path:
        if data and not data.is_dir():
            return data
        if not self.table:
            raise EvalkitError(f"{path} names no table. Add table: FILE to it, or run with data=FILE.")
        table = (data or path.parent) / self.table
        if not table.exists():
            where = f"is not in {data}" if data else "is not beside it"
            raise EvalkitError(f"{path} maps {self.table}, which {where}. Give that file or its folder as data=PATH.")
        return table

    def _rows(self, table: Path, wanted: set[str]) -> tuple[list[Row], list[Path]]:
        if not self.join:
            return read_table(table, wanted), [table.resolve()]
        other, on = table.parent / self.join.table, column_key(self.join.on)

        def key(row: Row) -> str:
            if is_blank(row.cells.get(on)):
                raise EvalkitError(
                    f"{row.place}: no value to join on in {on!r}. {suggest(on, row.cells.keys() - {on})}"
                )
            return _as_text(row.cells[on])

        partners: dict[str, Row] = {}
        for row in read_table(other, wanted | {on}):
            if partners.setdefault(key(row), row).cells != row.cells:
                raise EvalkitError(f"{row.place}: a second row for {on} {key(row)}. Keep one.")
        rows = []
        for row in read_table(table, wanted | {on}):
            if not (partner := partners.get(key(row))):
                raise EvalkitError(f"{row.place}: {other} has no row for {on} {key(row)}. Add it, or drop this row.")
            for name in sorted(wanted & row.cells.keys() & partner.cells.keys()):
                if _as_text(row.cells[name]) != _as_text(partner.cells[name]):
                    raise EvalkitError(f"{row.place} and {partner.place} disagree on {name!r}. Rename one column.")
            rows.append(Row(row.place, partner.cells | row.cells, row.semicolons or partner.semicolons))
        return rows, [table.resolve(), other.resolve()]

    def _written(self, template: dict[str, Any], row: Row) -> dict[str, Any]:
        """The row's task as if it had been written out."""
        for part in ("id", "prompt", "check"):
            keys = sorted(_placeholders(template.get(part)))
            blank = [key for key in keys if is_blank(row.cells.get(key))]
            if blank and (part != "prompt" or blank == keys):  # a prompt may have optional parts
                raise EvalkitError(f"{row.place}: {blank[0]!r} is empty, and {part} needs it. Fill or drop the row.")
        task = {key: _fill(value, row.cells) for key, value in template.items()}
        for key in task.keys() & {"tags", "files"}:
            entries = [entry for item in listed(task[key]) for entry in listed(item)]
            if key == "tags":
                entries = [tag.strip() for entry in entries for tag in re.split("[,;]", _as_text(entry))]
            task[key] = [entry for entry in entries if not is_blank(entry)]
        if is_blank(task.get("cluster")):
            task.pop("cluster", None)
        for check, unfilled in zip(listed(task.get("check")), listed(template.get("check")), strict=False):
            for key in _NUMERIC_CHECKS if isinstance(unfilled, dict) else ():
                if _placeholders(unfilled.get(key)):
                    check[key] = self._with_decimal_points(check[key], unfilled[key], row, key == "number")
        return task

    def _with_decimal_points(self, value: Any, unfilled: Any, row: Row, is_number: bool) -> Any:
        """In the numbers that came from cells. Outside `number`, a cell may as well be text."""
        if isinstance(unfilled, list):
            return [self._with_decimal_points(*pair, row, is_number) for pair in zip(value, unfilled, strict=True)]
        if isinstance(unfilled, dict):
            pairs = zip(value.items(), unfilled.values(), strict=False)
            return {name: self._with_decimal_points(item, own, row, is_number) for (name, item), own in pairs}
        if type(value) is str and _placeholders(unfilled) and (is_number or _SEPARATED.fullmatch(value)):
            return self._with_decimal_point(value, row, may_be_text=not is_number)
        return value

    def _with_decimal_point(self, number: str, row: Row, *, may_be_text: bool) -> str:
        is_ambiguous = may_be_text or re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", number)
        if self.decimal is None and row.semicolons and is_ambiguous:
            mend = 'Add decimal: "," or decimal: "." to the mapping'
            raise EvalkitError(f"{row.place}: {number} reads two ways in a file with semicolons. {mend}.")
        has_decimal_comma = re.fullmatch(r"\D*(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?\D*", number)
        if self.decimal == "," and not has_decimal_comma:
            raise EvalkitError(f'{row.place}: {number} is not a number under decimal: ",". Correct one of them.')
        if self.decimal == "," or (self.decimal is None and row.semicolons and has_decimal_comma):
            return number.replace(".", "").replace(",", ".")
        return number


def _placeholders(template: Any) -> set[str]:
    if isinstance(template, dict):
        return _placeholders([*template, *template.values()])
    if isinstance(template, list):
        return {key for item in template for key in _placeholders(item)}
    return set(map(column_key, _PLACEHOLDER.findall(template))) if isinstance(template, str) else set()


def _fill(template: Any, cells: dict[str, Any]) -> Any:
    """A value that is one placeholder keeps the cell's type. What a cell holds is never filled in turn."""
    if isinstance(template, dict):
        return {_as_text(_fill(key, cells)): _fill(value, cells) for key, value in template.items()}
    if isinstance(template, list):
        return [_fill(item, cells) for item in template]
    if not isinstance(template, str) or not _PLACEHOLDER.search(template):
        return template
    if whole := _PLACEHOLDER.fullmatch(template):
        cell = cells.get(column_key(whole[1]))
        return cell if isinstance(cell, list | dict) else _spelled(cell)
    return _PLACEHOLDER.sub(lambda match: _as_text(cells.get(column_key(match[1]))), template)


def _spelled(cell: Any) -> str:
    """Text where a task wants text, and still a number among a step's arguments."""
    is_number = isinstance(cell, Spelled) or (isinstance(cell, int | float) and isfinite(cell))
    return Spelled(_as_text(cell)) if is_number else _as_text(cell)


def _as_text(cell: Any) -> str:
    if isinstance(cell, list | dict | bool):
        return json.dumps(cell, ensure_ascii=False, default=str)
    if isinstance(cell, datetime) and cell.time() == time():  # pandas stores dates as timestamps
        return cell.date().isoformat()
    return "" if is_blank(cell) else str(cell)
