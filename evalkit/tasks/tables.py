"""Rows of a table in any format, with the columns that a mapping asks for."""

import csv
import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.files import read_text, require_file, text_of
from evalkit.support.yaml_files import Literal
from evalkit.tasks.rows import HEADER_WITHIN, MAX_ROWS, MAX_TABLE_BYTES, TableRow, column_key, is_blank, limit_expansion

_TEXT_FORMATS = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")
_BINARY_FORMATS = (".parquet", ".xlsx")


def table_format(path: Path) -> str | None:
    """The suffix that says how to read the table, such as `.jsonl` for `a.jsonl.gz`."""
    name = path.name.lower()
    for suffix in _TEXT_FORMATS + _BINARY_FORMATS:
        if name.endswith(suffix) or (suffix in _TEXT_FORMATS and name.endswith(f"{suffix}.gz")):
            return suffix
    return None


def read_table(path: Path, wanted: set[str], sheet: str | None = None) -> list[TableRow]:
    """The table's rows, without blank ones. `wanted` holds the mapping's columns, some of which may be missing."""
    filled = (row for row in _rows(path, wanted, sheet) if not all(map(is_blank, row.cells.values())))
    found = list(islice(filled, MAX_ROWS + 1))
    if len(found) > MAX_ROWS:
        raise EvalkitError(f"{path} is past the limit of {MAX_ROWS:,} rows. Take a sample of it.")
    if not found:
        raise EvalkitError(f"{path} has no rows.")
    return found


def _rows(path: Path, wanted: set[str], sheet: str | None) -> Iterator[TableRow]:
    suffix = table_format(path)
    if sheet is not None and suffix != ".xlsx":
        raise EvalkitError(f"{path} is not a workbook. Remove sheet from the mapping.")
    match suffix:
        case ".jsonl" | ".ndjson":
            return _json_lines(path, _text(path))
        case ".json":
            return _json(path, wanted)
        case ".csv" | ".tsv":
            return _csv(path, wanted)
        case ".parquet":
            from evalkit.tasks.parquet import parquet_rows

            return parquet_rows(path)
        case ".xlsx":
            from evalkit.tasks.workbooks import workbook_rows

            return workbook_rows(path, wanted, sheet)
    endings = f"{', '.join(_TEXT_FORMATS)} (each also with .gz), {' or '.join(_BINARY_FORMATS)}"
    raise EvalkitError(f"{path}: a table's name must end in {endings}. Export it as one.")


def _text(path: Path) -> str:
    if path.suffix.lower() != ".gz":
        return read_text(path, limit=MAX_TABLE_BYTES)
    require_file(path, MAX_TABLE_BYTES)
    try:
        with gzip.open(path) as file:
            content = file.read(MAX_TABLE_BYTES + 1)
    except (OSError, EOFError, zlib.error) as error:
        raise EvalkitError(f"{path} cannot be read as gzip ({error}). Download or compress it again.") from None
    limit_expansion(path, size=len(content))
    limit_expansion(path, values=sum(map(content.count, b",;|[{\t\r\n")))  # each may start a value
    return text_of(content, path).removesuffix("\n")


def _json(path: Path, wanted: set[str]) -> Iterator[TableRow]:
    if not (text := _text(path)).strip():
        return
    try:
        document = json.loads(text, parse_float=Literal)
    except json.JSONDecodeError as error:
        if error.msg != "Extra data":
            raise EvalkitError(f"{path}, line {error.lineno}: not valid JSON ({error.msg}).") from None
        yield from _json_lines(path, text)  # JSON Lines is often published as .json
        return
    except (ValueError, RecursionError):
        raise EvalkitError(f"{path}: not valid JSON (too large).") from None
    for number, record in enumerate(_records(path, document, wanted), start=1):
        if not isinstance(record, dict):
            raise EvalkitError(f"{path}, row {number}: not a JSON object. A table is an array of objects.")
        yield TableRow.of(f"{path}, row {number}", record.items())


def _records(path: Path, document: Any, wanted: set[str]) -> list[Any]:
    """The rows of a JSON document: its top-level array, or one under a key such as `data` with the wanted columns."""

    def has_columns(record: Any) -> bool:
        return isinstance(record, dict) and not wanted.isdisjoint(map(column_key, record))

    if isinstance(document, list):
        return document
    members = document.items() if isinstance(document, dict) else ()
    arrays = {key: value for key, value in members if isinstance(value, list) and any(map(has_columns, value))}
    if len(arrays) > 1:
        raise EvalkitError(f"{path} holds several tables: {', '.join(arrays)}. Save one in a file of its own.")
    if arrays:
        return arrays.popitem()[1]
    if has_columns(document) and any(isinstance(value, str) for _, value in members):
        return [document]
    raise EvalkitError(f"{path} has no array of objects with the mapping's columns. Save it with one for each row.")


def _json_lines(path: Path, text: str) -> Iterator[TableRow]:
    for number, line in enumerate(text.split("\n"), start=1):
        if not line.strip():
            continue
        place, mend = f"{path}, line {number}", "JSONL has one whole object on each line"
        try:
            record = json.loads(line, parse_float=Literal)  # 1.10 keeps its spelling
        except (ValueError, RecursionError) as error:
            raise EvalkitError(f"{place}: not valid JSON ({getattr(error, 'msg', 'too large')}). {mend}.") from None
        if not isinstance(record, dict):
            raise EvalkitError(f"{place}: not a JSON object. {mend}.")
        yield TableRow.of(place, record.items())


def _csv(path: Path, wanted: set[str]) -> Iterator[TableRow]:
    lines = io.StringIO(_text(path)).readlines()
    if not lines:
        return
    csv.field_size_limit(MAX_TABLE_BYTES)
    start, delimiter = _find_header(lines, wanted)
    records = _csv_records(path, lines, start, delimiter)
    _, header = next(records)
    first_of_width: dict[int, str] = {}
    for place, cells in records:
        if any(map(str.strip, cells)):
            first_of_width.setdefault(len(cells), place)
        # Every row may end in a delimiter. If only some do, a cell was split and has shifted the rest.
        uneven = len(first_of_width) > 1 and max(first_of_width) > len(header)
        if uneven or any(map(str.strip, cells[len(header) :])):
            widest = first_of_width[max(first_of_width)]
            raise EvalkitError(f"{widest}: more cells than the header has. Quote a cell that holds {delimiter!r}.")
        if cells != header:  # repeated where files were joined
            padded = [cell.strip() for cell in cells] + [""] * len(header)
            yield TableRow.of(place, zip(header, padded, strict=False), semicolons=delimiter == ";")


def _csv_records(path: Path, lines: list[str], start: int, delimiter: str) -> Iterator[tuple[str, list[str]]]:
    """The place and cells of each record, from the header's line on."""
    read = partial(csv.reader, delimiter=delimiter, skipinitialspace=True, strict=True)
    # A cell that is quoted without doubling the quotes inside it: "He said "no" twice".
    carelessly_quoted = re.compile(rf'(?<![^{delimiter}]) *"(.*?)" *(?=[{delimiter}]|\r?$)')
    at, width = start, 0
    while at < len(lines):
        place, reader = f"{path}, line {at + 1}", read(lines[number] for number in range(at, len(lines)))
        try:
            cells, at = next(reader), at + reader.line_num
        except csv.Error as error:
            mended = carelessly_quoted.sub(lambda cell: '"{}"'.format(re.sub('""?', '""', cell[1])), lines[at])
            cells, at = [], at + 1
            with suppress(csv.Error):
                cells = next(read([mended]))
            if not cells or len(cells) != width:
                raise EvalkitError(f"{place}: not valid CSV ({error}). Check its quotation marks.") from None
        width = width or len(cells)
        yield place, cells


def _find_header(lines: list[str], wanted: set[str]) -> tuple[int, str]:
    """The header's line and delimiter: those that give the most wanted columns or, if none do, the most columns."""

    def score(choice: tuple[int, str]) -> tuple[int, int]:
        names = next(csv.reader([lines[choice[0]]], delimiter=choice[1], skipinitialspace=True), [])
        found = len(wanted & set(map(column_key, names)))
        return found, 0 if found else len(names)

    return max(((at, delimiter) for at in range(min(len(lines), HEADER_WITHIN)) for delimiter in ",;\t|"), key=score)
