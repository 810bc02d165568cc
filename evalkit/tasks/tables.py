"""Rows of a JSONL, CSV or Parquet table, with the columns that a mapping asks for."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.files import MB, read_text, require_file
from evalkit.yaml_files import Literal, typed

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".csv", ".tsv", ".parquet")
MAX_TABLE_BYTES = 256 * MB
MAX_ROWS = 100_000
_HEADER_WITHIN = 20  # lines, which leaves room for a title and notes above it


@dataclass(frozen=True)
class Row:
    place: str  # such as "a.csv, line 3"
    cells: dict[str, Any]  # by `column_key`
    semicolons: bool = False  # such a file usually has decimal commas


def column_key(name: str) -> str:
    """Case, and spaces against underscores or hyphens, do not tell columns apart."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def read_table(path: Path, wanted: set[str]) -> list[Row]:
    """The rows that are not blank. `wanted` are keys of columns; the table need not have them all."""
    suffix = path.suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise EvalkitError(f"{path}: a table's name must end in one of {', '.join(TABLE_SUFFIXES)}. Export it as one.")
    rows = _parquet(path) if suffix == ".parquet" else _csv(path, wanted) if "sv" in suffix else _json_lines(path)
    found = list(islice((row for row in rows if not all(map(is_blank, row.cells.values()))), MAX_ROWS + 1))
    if len(found) > MAX_ROWS:
        raise EvalkitError(f"{path} is past the limit of {MAX_ROWS:,} rows. Take a sample of it.")
    if not found:
        raise EvalkitError(f"No tasks in {path}: it has no rows.")
    return found


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())  # NaN differs from itself


def _row(place: str, pairs: Iterable[tuple[str, Any]], *, semicolons: bool = False) -> Row:
    cells: dict[str, Any] = {}
    for name, cell in pairs:
        if (key := column_key(name)) in cells:
            raise EvalkitError(f"{place}: two columns are named {name!r}. Rename one.")
        if key:
            cells[key] = cell
    return Row(place, cells, semicolons)


def _json_lines(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_text(path, limit=MAX_TABLE_BYTES).split("\n"), start=1):
        if not line.strip():
            continue
        place, mend = f"{path}, line {number}", "JSONL has one whole object on each line"
        try:
            record = json.loads(line, parse_float=Literal)  # 1.10 keeps its spelling
        except (ValueError, RecursionError) as error:
            raise EvalkitError(f"{place}: not valid JSON ({getattr(error, 'msg', 'too large')}). {mend}.") from None
        if not isinstance(record, dict):
            raise EvalkitError(f"{place}: not a JSON object. {mend}.")
        yield _row(place, ((name, cell if isinstance(cell, str) else typed(cell)) for name, cell in record.items()))


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    require_file(path, MAX_TABLE_BYTES)
    try:
        with pq.ParquetFile(path) as file:
            # By way of text, or a float32 of 39.21 would read as 39.209999084472656.
            as_text, as_double = (
                pa.schema(field.with_type(kind) if field.type == pa.float32() else field for field in file.schema_arrow)
                for kind in (pa.string(), pa.float64())
            )
            batches = (batch.cast(as_text).cast(as_double) for batch in file.iter_batches(1024))
            records = (record for batch in batches for record in batch.to_pylist())
            for number, record in enumerate(records, start=1):
                yield _row(f"{path}, row {number}", record.items())
    except (pa.ArrowException, OSError) as error:
        raise EvalkitError(f"{path} cannot be read as Parquet: {error}") from None


def _csv(path: Path, wanted: set[str]) -> Iterator[Row]:
    lines = io.StringIO(read_text(path, limit=MAX_TABLE_BYTES)).readlines()
    if not lines:
        return
    csv.field_size_limit(MAX_TABLE_BYTES)
    start, delimiter = _find_header(lines, wanted)
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    place = f"{path}, line {start + 1}"
    try:
        header = next(reader)
        place = f"{path}, line {start + reader.line_num + 1}"
        first_of_width: dict[int, str] = {}
        for cells in reader:
            if any(map(str.strip, cells)):
                first_of_width.setdefault(len(cells), place)
            # Every row may end in a delimiter. If only some do, a cell was split and has shifted the rest.
            uneven = len(first_of_width) > 1 and max(first_of_width) > len(header)
            if uneven or any(map(str.strip, cells[len(header) :])):
                widest = first_of_width[max(first_of_width)]
                raise EvalkitError(f"{widest}: more cells than the header has. Quote a cell that holds {delimiter!r}.")
            if cells != header:  # repeated where files were joined
                padded = [cell.strip() for cell in cells] + [""] * len(header)
                yield _row(place, zip(header, padded, strict=False), semicolons=delimiter == ";")
            place = f"{path}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise EvalkitError(f"{place}: not valid CSV ({error}). Check its quotation marks.") from None


def _find_header(lines: list[str], wanted: set[str]) -> tuple[int, str]:
    """The line and delimiter that give most of the mapping's columns; failing that, most columns."""

    def score(choice: tuple[int, str]) -> tuple[int, int]:
        names = next(csv.reader([lines[choice[0]]], delimiter=choice[1], skipinitialspace=True), [])
        found = len(wanted & set(map(column_key, names)))
        return found, 0 if found else len(names)

    return max(((at, delimiter) for at in range(min(len(lines), _HEADER_WITHIN)) for delimiter in ",;\t|"), key=score)
