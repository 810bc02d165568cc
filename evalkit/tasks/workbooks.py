"""Rows of one sheet of an Excel workbook."""

import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any

import openpyxl
from openpyxl.utils import range_boundaries

from evalkit.errors import EvalkitError, suggest
from evalkit.support.files import require_file
from evalkit.tasks.rows import HEADER_WITHIN, MAX_TABLE_BYTES, TableRow, column_key, is_blank, limit_expansion

_DAMAGE = (zipfile.BadZipFile, zlib.error, OSError, EOFError, LookupError, ValueError, TypeError, SyntaxError)


def workbook_rows(path: Path, wanted: set[str], sheet: str | None) -> Iterator[TableRow]:
    require_file(path, MAX_TABLE_BYTES)
    try:
        _limit_unpacked_size(path)
        with warnings.catch_warnings(action="ignore"):  # about styles and extensions, which are not read
            book = openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)
            with closing(book):
                yield from _rows(path, _choose_sheet(path, book.worksheets, wanted, sheet), wanted)
    except _DAMAGE as error:
        raise EvalkitError(f"{path} cannot be read as a workbook ({error}). Save it as .xlsx, unlocked.") from None


def _limit_unpacked_size(path: Path) -> None:
    with zipfile.ZipFile(path) as archive:
        members = archive.infolist()
        limit_expansion(path, size=sum(member.file_size for member in members))  # zipfile reads no more than that
        contents = map(archive.read, members)
        limit_expansion(path, values=sum(xml.count(b"<") - xml.count(b"</") for xml in contents))


def _choose_sheet(path: Path, sheets: list[Any], wanted: set[str], name: str | None) -> Any:
    for sheet in sheets:
        sheet.reset_dimensions()  # many programs state them wrongly
    named = {sheet.title: sheet for sheet in sheets}
    if name is not None:
        if name not in named:
            raise EvalkitError(f"{path} has no sheet {name!r}. {suggest(name, named)}")
        return named[name]
    found = {sheet.title: _find_header(sheet, wanted)[1] for sheet in sheets if sheet.sheet_state == "visible"}
    best = [title for title, count in found.items() if count == max(found.values())]
    if len(best) > 1 and found[best[0]]:
        raise EvalkitError(f"{path}: the sheets {', '.join(best)} have the same columns. Name one with sheet: NAME.")
    return named[best[0]]


def _find_header(sheet: Any, wanted: set[str]) -> tuple[int, int]:
    """The number of the row that names most of the wanted columns, and how many; failing that, the fullest row."""
    rows = islice(sheet.iter_rows(values_only=True), HEADER_WITHIN)
    keys = [{column_key(str(cell)) for cell in row if not is_blank(cell)} for row in rows] or [set()]
    header = max(keys, key=lambda names: (len(names & wanted), 0 if names & wanted else len(names)))
    return keys.index(header) + 1, len(header & wanted)


def _rows(path: Path, sheet: Any, wanted: set[str]) -> Iterator[TableRow]:
    start = _find_header(sheet, wanted)[0]
    rows = sheet.iter_rows(min_row=start)
    header = ["" if cell.value is None else str(cell.value) for cell in next(rows, ())]
    merged = _merged_downward(sheet, start)
    carried: dict[int, tuple[int, Any]] = {}  # by column: the last row of a merged cell, and its value
    size = count = 0
    for number, cells in enumerate(rows, start=start + 1):
        place = f"{path}, sheet {sheet.title}, row {number}"
        values = [_value(cells[at].value) if at < len(cells) else None for at in range(len(header))]
        is_filled = not all(map(is_blank, values))
        for column, value in enumerate(values):
            if last := merged.get((number, column)):
                carried[column] = (last, value)
            elif column in carried and number <= carried[column][0]:
                values[column] = carried[column][1]
        size += sum(len(value) for value in values if isinstance(value, str))  # a workbook stores equal texts once
        count += 1 + max(len(cells), len(header))
        limit_expansion(path, size=size, values=count)
        for name, cell in zip(header, cells, strict=False):
            if cell.data_type == "e" and column_key(name) in wanted:
                raise EvalkitError(f"{place}: {name} holds the error {cell.value}. Mend the formula, or drop the row.")
        if is_filled and [value or "" for value in values] != header:  # repeated where sheets were joined
            yield TableRow.of(place, zip(header, values, strict=True))


def _merged_downward(sheet: Any, header_row: int) -> dict[tuple[int, int], int]:
    """The last row of each merged cell, by its first row and its column. Only the first row holds its value."""
    with sheet._get_source() as source:  # openpyxl reads merged cells only by building every cell that they cover
        areas = re.findall(rb'<(?:\w+:)?mergeCell ref="([A-Z]+\d+:[A-Z]+\d+)"', source.read())
    corners: list[Any] = [range_boundaries(area.decode()) for area in areas]
    return {(top, left - 1): bottom for left, top, _, bottom in corners if top > header_row}


def _value(stored: Any) -> Any:
    if isinstance(stored, float):
        shown = float(f"{stored:.15g}")  # Excel's precision, at which 0.1 + 0.2 is 0.3
        return int(shown) if shown.is_integer() else shown
    return stored.strip() if isinstance(stored, str) else stored
