"""A suite made from a table: one task's template, filled from each row."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from evalkit.errors import EvalkitError, suggest
from evalkit.strict import Strict
from evalkit.tasks.cells import as_text, decoded, field_names, fill, placeholders, with_fields
from evalkit.tasks.chat import with_messages_mapped
from evalkit.tasks.checks.evidence import quoted
from evalkit.tasks.expected import CheckFiller
from evalkit.tasks.fields import Filled, Pattern, listed
from evalkit.tasks.rows import Row, column_key, is_blank
from evalkit.tasks.tables import read_table
from evalkit.tasks.task import Task

_ASKING = ("prompt", "system", "followups", "files", "setup", "scripts")  # the keys that can set a row's task apart


class Join(Strict):
    """A second table, with one row for each row of the first."""

    table: Filled = Field(description="Relative to the first table.")
    on: Filled = Field(description="The column that both tables have.")
    sheet: Filled | None = Field(None, description="Its sheet, if it is a workbook.")


class Extraction(Strict):
    column: Filled
    pattern: Pattern = Field(description="A regular expression. Its first group, or else its match, is the value.")

    def value(self, row: Row) -> str:
        text = as_text(row.cells.get(column_key(self.column)))
        found = {match[1 if match.re.groups else 0] or "" for match in re.finditer(self.pattern, text)}
        if len(found) != 1:
            problem = f"finds several values, {quoted(sorted(found))}," if found else "finds nothing"
            raise EvalkitError(f"{row.place}: /{self.pattern}/ {problem} in {self.column}: {quoted(text)}.")
        return found.pop().strip()


class TableMapping(Strict):
    """One task for each row of a JSON, JSONL, CSV, Parquet or Excel table."""

    table: Filled | None = Field(None, description="Relative to this file, or to the folder given as data=.")
    sheet: Filled | None = Field(None, description="Of a workbook. Default: the one with the mapping's columns.")
    join: Join | None = None
    extract: dict[str, Extraction] = Field({}, description="New columns, each cut from another by a pattern.")
    split: dict[str, Annotated[str, Field(min_length=1)]] = Field(
        {}, description="Columns that hold lists, each with its separator."
    )
    decimal: Literal[".", ","] | None = Field(None, description="The decimal mark of expected numbers.")
    task: dict[str, Any] = Field(description="A task in which {{column}} is that cell, and {{row}} the row's number.")

    def tasks(self, path: Path, data: Path | None) -> list[Task]:
        table = self._locate(path, data)
        template = {"id": path.stem + "-{{row}}", **self.task}
        extracted = {column_key(name): extraction for name, extraction in self.extract.items()}
        used = (placeholders(template) | set(map(column_key, self.split))) - extracted.keys()
        used |= {column_key(extraction.column) for extraction in extracted.values()}
        rows, sources = self._rows(table, used)
        if rows[1:] and not placeholders([template.get(part) for part in _ASKING]):
            raise EvalkitError(f"{path}: every row would ask the same. Put a column in the prompt: {{{{question}}}}.")
        known = {key for row in rows for key in row.cells}
        for key in sorted(used - known - {"row"}):
            known |= field_names(rows[0].cells)
            raise EvalkitError(f"{path}: {table} has no column {key!r}. {suggest(key, known)}")
        tasks = []
        for number, row in enumerate(rows, start=1):
            cells = {"row": number, **row.cells, **{key: rule.value(row) for key, rule in extracted.items()}}
            origin = f"{row.place} (mapped by {path.name})"
            written = self._written(template, replace(row, cells=self._split(cells), place=origin))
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
            return _read(table, wanted, self.sheet), [table.resolve()]
        other, on = table.parent / self.join.table, column_key(self.join.on)

        def key(row: Row) -> str:
            if is_blank(row.cells.get(on)):
                raise EvalkitError(
                    f"{row.place}: no value to join on in {on!r}. {suggest(on, row.cells.keys() - {on})}"
                )
            return as_text(row.cells[on])

        partners: dict[str, Row] = {}
        for row in _read(other, wanted | {on}, self.join.sheet):
            if partners.setdefault(key(row), row).cells != row.cells:
                raise EvalkitError(f"{row.place}: a second row for {on} {key(row)}. Keep one.")
        rows = []
        for row in _read(table, wanted | {on}, self.sheet):
            if not (partner := partners.get(key(row))):
                raise EvalkitError(f"{row.place}: {other} has no row for {on} {key(row)}. Add it, or drop this row.")
            for name in sorted(wanted & row.cells.keys() & partner.cells.keys()):
                if as_text(row.cells[name]) != as_text(partner.cells[name]):
                    raise EvalkitError(f"{row.place} and {partner.place} disagree on {name!r}. Rename one column.")
            rows.append(Row(row.place, partner.cells | row.cells, row.semicolons or partner.semicolons))
        return rows, [table.resolve(), other.resolve()]

    def _written(self, template: dict[str, Any], row: Row) -> dict[str, Any]:
        """The row's task as if it had been written out."""
        for part in ("id", "prompt"):
            keys = sorted(placeholders(template.get(part)))
            blank = [key for key in keys if is_blank(row.cells.get(key))]
            if blank and (part == "id" or blank == keys):  # a prompt may have optional parts
                raise EvalkitError(f"{row.place}: {blank[0]!r} is empty, and {part} needs it. Fill or drop the row.")
        task = {key: fill(value, row.cells) for key, value in template.items()}
        for key in task.keys() & {"tags", "files", "followups", "setup", "teardown"}:
            entries = [entry for item in listed(task[key]) for entry in listed(decoded(item, list))]
            if key == "tags":
                entries = [tag.strip() for entry in entries for tag in re.split("[,;]", as_text(entry))]
            task[key] = [entry for entry in entries if not is_blank(entry)]
        for key in ("cluster", "system"):
            if is_blank(task.get(key)):
                task.pop(key, None)
        if "check" in template:
            task["check"] = CheckFiller(row, self.decimal).fill(template["check"])
        return with_messages_mapped(task, row.place)

    def _split(self, cells: dict[str, Any]) -> dict[str, Any]:
        lists = {}
        for name, separator in self.split.items():
            if isinstance(cell := cells.get(column_key(name)), str):
                lists[column_key(name)] = [part.strip() for part in cell.split(separator) if part.strip()] or None
        return cells | lists


def _read(table: Path, wanted: set[str], sheet: str | None) -> list[Row]:
    columns = wanted | {key.partition(".")[0] for key in wanted}
    return [with_fields(row, wanted) for row in read_table(table, columns, sheet)]
