"""A row of a table, whatever the file's format, and the limits that every format keeps."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.files import MB

MAX_TABLE_BYTES = 256 * MB  # as a file, and again when unpacked
MAX_VALUES = 10_000_000  # in a compressed table: each takes far more memory than it does room in the file
MAX_ROWS = 100_000
HEADER_WITHIN = 20  # lines, which leaves room for a title and notes above it


@dataclass(frozen=True)
class Row:
    place: str  # such as "a.csv, line 3"
    cells: dict[str, Any]  # by `column_key`
    semicolons: bool = False  # such a file usually has decimal commas

    @classmethod
    def of(cls, place: str, pairs: Iterable[tuple[str, Any]], *, semicolons: bool = False) -> "Row":
        cells: dict[str, Any] = {}
        for name, cell in pairs:
            if (key := column_key(name)) in cells:
                raise EvalkitError(f"{place}: two columns are named {name!r}. Rename one.")
            if key:
                cells[key] = cell
        return cls(place, cells, semicolons)


def column_key(name: str) -> str:
    """Case, and spaces against underscores or hyphens, do not tell columns apart."""
    return re.sub(r"[\s_-]+", "_", unicodedata.normalize("NFC", name).strip().casefold())


def is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())  # NaN differs from itself


def limit_expansion(path: Path, *, size: int = 0, values: int = 0) -> None:
    if size > MAX_TABLE_BYTES or values > MAX_VALUES:
        limit = f"{MAX_TABLE_BYTES // MB} MB" if size > MAX_TABLE_BYTES else f"{MAX_VALUES:,} values"
        raise EvalkitError(f"{path} expands past the limit of {limit}. Keep only the rows and columns that you need.")
