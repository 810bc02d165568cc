"""A suite made from a table: one task's template, filled from each row."""

import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field

from evalkit.errors import EvalkitError, suggest
from evalkit.support.strict import Strict
from evalkit.tasks.checks.evidence import quoted
from evalkit.tasks.checks.numbers import parse_fraction
from evalkit.tasks.fields import Filled, Pattern, listed
from evalkit.tasks.history import Chat, UnreadableChat, is_message
from evalkit.tasks.rows import (
    PLACEHOLDER,
    TableRow,
    as_text,
    column_key,
    decoded_cell,
    field_names,
    fill,
    is_blank,
    placeholders,
    spelled,
    with_fields,
)
from evalkit.tasks.tables import read_table
from evalkit.tasks.task import Task

_SEPARATED = re.compile(r"[-+]?(\d+,\d+|[1-9]\d{0,2}(\.\d{3})+(,\d+)?)")  # 1,5 or 1.234: a decimal comma may be meant
# At least one of these keys must use a column, or every row would ask the same.
_ASKING = ("prompt", "system", "history", "followups", "tools", "files", "setup", "scripts")


class Join(Strict):
    """A second table, with one row for each row of the first."""

    table: Filled = Field(description="Relative to the first table.")
    on: Filled = Field(description="The column that both tables have.")
    sheet: Filled | None = Field(None, description="Its sheet, if it is a workbook.")


class Extraction(Strict):
    column: Filled
    pattern: Pattern = Field(description="A regular expression. Its first group, or else its match, is the value.")

    def value(self, row: TableRow) -> str:
        text = as_text(row.cells.get(column_key(self.column)))
        found = {match[1 if match.re.groups else 0] or "" for match in re.finditer(self.pattern, text)}
        if len(found) != 1:
            problem = f"finds several values, {quoted(sorted(found))}," if found else "finds nothing"
            raise EvalkitError(f"{row.place}: /{self.pattern}/ {problem} in {self.column}: {quoted(text)}.")
        return found.pop().strip()


class TableMapping(Strict):
    """One task for each row of a JSON, JSONL, CSV, Parquet or Excel table."""

    table: Filled | None = Field(None, description="Relative to this file, or to the folder given as data=.")
    sheet: Filled | None = Field(None, description="The workbook's sheet. Default: the one with these columns.")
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

    def _rows(self, table: Path, wanted: set[str]) -> tuple[list[TableRow], list[Path]]:
        if not self.join:
            return _read(table, wanted, self.sheet), [table.resolve()]
        other, on = table.parent / self.join.table, column_key(self.join.on)

        def key(row: TableRow) -> str:
            if is_blank(row.cells.get(on)):
                raise EvalkitError(
                    f"{row.place}: no value to join on in {on!r}. {suggest(on, row.cells.keys() - {on})}"
                )
            return as_text(row.cells[on])

        partners: dict[str, TableRow] = {}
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
            rows.append(TableRow(row.place, partner.cells | row.cells, row.semicolons or partner.semicolons))
        return rows, [table.resolve(), other.resolve()]

    def _written(self, template: dict[str, Any], row: TableRow) -> dict[str, Any]:
        """The task for one row, in the form that a task file would give it."""
        for part in ("id", "prompt"):
            keys = sorted(placeholders(template.get(part)))
            blank = [key for key in keys if is_blank(row.cells.get(key))]
            if blank and (part == "id" or blank == keys):  # a prompt may have optional parts
                raise EvalkitError(f"{row.place}: {blank[0]!r} is empty, and {part} needs it. Fill or drop the row.")
        task = {key: fill(value, row.cells) for key, value in template.items()}
        for key in task.keys() & {"tags", "files", "followups", "setup", "teardown"}:
            entries = [entry for item in listed(task[key]) for entry in listed(decoded_cell(item, list))]
            if key == "tags":
                entries = [tag.strip() for entry in entries for tag in re.split("[,;]", as_text(entry))]
            task[key] = [entry for entry in entries if not is_blank(entry)]
        for key in ("cluster", "system", "history", "tools"):
            if is_blank(task.get(key)):
                task.pop(key, None)
        if "check" in template:
            task["check"] = _CheckFiller(row, self.decimal).fill(template["check"])
        return _with_messages_mapped(task, row.place)

    def _split(self, cells: dict[str, Any]) -> dict[str, Any]:
        lists = {}
        for name, separator in self.split.items():
            if isinstance(cell := cells.get(column_key(name)), str):
                lists[column_key(name)] = [part.strip() for part in cell.split(separator) if part.strip()] or None
        return cells | lists


def _read(table: Path, wanted: set[str], sheet: str | None) -> list[TableRow]:
    columns = wanted | {key.partition(".")[0] for key in wanted}
    return [with_fields(row, wanted) for row in read_table(table, columns, sheet)]


@dataclass(frozen=True)
class _CheckFiller:
    """Fills a mapping's `check` from one row. No cell that it needs may be empty, and numbers get decimal points."""

    row: TableRow
    decimal: str | None  # the mapping's decimal mark

    def fill(self, template: Any) -> Any:
        if isinstance(template, list):
            return [self.fill(check) for check in template]
        if not isinstance(template, dict):
            return self._required(template)
        return {key: self._value(key, value) if placeholders(value) else value for key, value in template.items()}

    def _value(self, key: str, template: Any) -> Any:
        if key in ("equals", "number"):
            answers = self._accepted(template, is_number=key == "number")
            return answers[0] if len(answers) == 1 else answers
        if key == "any_of":
            return self.fill(template)
        value = self._required(template)
        if key == "items" and self._may_have_decimal_commas(value):
            value = re.split(r"\s*[;\n]\s*|,(?!\d)\s*", value)
        if key in ("named", "rows"):
            value = decoded_cell(value)
        return self._with_points(value, template) if key in ("named", "items", "rows") else value

    def _may_have_decimal_commas(self, cell: Any) -> bool:
        is_plain_text = type(cell) is str and isinstance(decoded_cell(cell), str)
        uses_commas = self.decimal == "," or (self.decimal is None and self.row.semicolons)
        return is_plain_text and uses_commas and bool(re.search(r"\d[,.]\d", cell))

    def _required(self, template: Any) -> Any:
        for key in sorted(placeholders(template)):
            if is_blank(self.row.cells.get(key)):
                raise self._empty(key)
        return fill(template, self.row.cells)

    def _empty(self, key: str) -> EvalkitError:
        return EvalkitError(f"{self.row.place}: {key!r} is empty, and check needs it. Fill or drop the row.")

    def _accepted(self, template: Any, *, is_number: bool) -> list[Any]:
        """The accepted answers. A cell may hold several, and may be empty if another cell holds one."""
        answers = []
        for item in listed(template):
            if not isinstance(item, str) or not (whole := PLACEHOLDER.fullmatch(item)):
                text = self._required(item)
                answers.append(self._with_points(text, item, is_number=True) if is_number else text)
                continue
            cell = self.row.cells.get(column_key(whole[1]))
            if is_number or isinstance(template, list):  # under a lone `equals`, "[1, 2]" is text, not a list
                cell = decoded_cell(cell, list)
            for answer in listed(cell):
                if not is_blank(answer):
                    text = answer if isinstance(answer, list | dict) else spelled(answer)
                    answers.append(self._with_points(text, item, is_number=True) if is_number else text)
        if not answers:
            raise self._empty(min(placeholders(template)))
        return answers

    def _with_points(self, value: Any, template: Any, *, is_number: bool = False) -> Any:
        """Convert decimal commas to points in values that came from cells. Outside `number`, a cell may be text."""
        if isinstance(template, list):
            return [self._with_points(*pair) for pair in zip(value, template, strict=True)]
        if isinstance(template, dict):
            pairs = zip(value.items(), template.values(), strict=False)
            return {name: self._with_points(item, own) for (name, item), own in pairs}
        if isinstance(value, list) and not is_number:
            return [self._with_points(item, template) for item in value]
        if type(value) is str and placeholders(template) and (is_number or _SEPARATED.fullmatch(value)):
            return self._with_point(value, may_be_text=not is_number)
        return value

    def _with_point(self, number: str, *, may_be_text: bool) -> str:
        if parse_fraction(number) is not None:
            return number
        row = self.row
        is_ambiguous = may_be_text or re.fullmatch(r"\D*[1-9]\d{0,2}[.,]\d{3}\D*", number)
        if self.decimal is None and row.semicolons and is_ambiguous:
            mend = 'Add decimal: "," or decimal: "." to the mapping'
            raise EvalkitError(
                f"{row.place}: {number} is ambiguous, since a file with semicolons may use decimal commas. {mend}."
            )
        has_decimal_comma = re.fullmatch(r"\D*(\d+|[1-9]\d{0,2}([.\s]\d{3})+)(,\d+)?\D*", number)
        if self.decimal == "," and not has_decimal_comma:
            raise EvalkitError(
                f'{row.place}: {number} is not a number under decimal: ",". Correct the cell or the setting.'
            )
        if self.decimal == "," or (self.decimal is None and row.semicolons and has_decimal_comma):
            return number.replace(".", "").replace(",", ".")
        return number


def _with_messages_mapped(task: dict[str, Any], place: str) -> dict[str, Any]:
    """Turn chat messages in `history` or `prompt` into the task's `system`, `history`, `prompt` and `followups`."""
    for key in ("history", "prompt"):
        messages = [message for turn in listed(decoded_cell(task.get(key))) for message in listed(turn)]
        if not any(map(is_message, messages)):
            continue
        try:
            chat = Chat.of(messages)
        except UnreadableChat as error:
            raise EvalkitError(f"{place}: in the {key}, {error}. Correct or drop the row.") from None
        for turn in chat.turns:  # without a result, a recorded call would be mistaken for one to make
            if "call" in turn and "result" not in turn and (key == "history" or turn is not chat.turns[-1]):
                raise EvalkitError(f"{place}: in the {key}, the call to {turn['call']} needs its result.")
        parts: dict[str, Any] = {"system": "\n\n".join(chat.system).strip()}
        parts |= {"history": chat.turns} if key == "history" else _around_the_prompt(chat.turns, place)
        del task[key]
        for name in filter(parts.get, parts):
            if task.get(name):
                raise EvalkitError(f"{place}: both the mapping and the {key}'s messages give {name}. Remove one.")
            task[name] = parts[name]
    if isinstance(task.get("prompt"), list):
        raise EvalkitError(f"{place}: the prompt is a list, but not of chat messages with a role and a content.")
    return task


def _around_the_prompt(turns: list[dict[str, Any]], place: str) -> dict[str, Any]:
    """Split turns into `history`, `prompt` and `followups`. The prompt is the first unanswered user message, if any."""
    if not any("user" in turn for turn in turns):
        raise EvalkitError(f"{place}: the prompt has no user message. Add one, or drop the row.")
    if "user" not in turns[-1] and "result" not in turns[-1]:
        raise EvalkitError(
            f"{place}: the prompt's messages end with the assistant's reply, which the model is to write. "
            "Leave it out, or pick one message, as in {{messages.0.content}}."
        )
    answered = max((number for number, turn in enumerate(turns, 1) if "user" not in turn), default=0)
    asked = [turn["user"] for turn in turns[answered:]]
    return {"history": turns[:answered], "prompt": asked[0] if asked else None, "followups": asked[1:]}
