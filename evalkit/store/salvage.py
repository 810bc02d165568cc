"""Getting what can be got out of a damaged file that has no sound copy."""

import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.store.integrity import UNPARSABLE, parses
from evalkit.store.reading import in_todays_schema
from evalkit.store.schema import ATTEMPTS

# A trial counts without these, and they make up most of a file.
_DISPENSABLE = {"steps", "transcript", "reply", "kept_files", "grades", "reason", "answer"}

_ONES = 0xFFFFFFFF
_CRC_TABLE = [zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)]
_BY_TOP_BYTE = {entry >> 24: (byte, entry) for byte, entry in enumerate(_CRC_TABLE)}


def with_one_byte_mended(content: bytes, seal: int, table: str) -> bytes | None:
    """The file as it was written, if a single byte has changed.

    The difference between the two checksums is the checksum of the change alone. Running CRC-32 backwards from it
    leaves one byte, the change, at the place where it happened.
    """
    difference = zlib.crc32(content) ^ seal
    for position in reversed(range(len(content))):
        byte, entry = _BY_TOP_BYTE[difference >> 24]
        difference = (difference ^ entry) << 8 | byte
        if difference < 256:
            mended = content[:position] + bytes([content[position] ^ difference]) + content[position + 1 :]
            if parses(mended, table):  # in a large file, other places fit the checksum by chance
                return mended
    return None


@dataclass
class Salvage:
    row_groups: list[pa.Table] = field(default_factory=list)
    lost: int | None = 0  # attempts; None when not even their number can be read
    lost_columns: Counter[str] = field(default_factory=Counter)  # of the attempts that were saved
    lost_usd: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # by run, where readable


def salvage_attempts(content: bytes) -> Salvage:
    """Parquet has a checksum for each page, so each column of each row group stands or falls alone."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        names = file.schema_arrow.names
    except UNPARSABLE:
        return Salvage(lost=None)
    if not set(names) <= set(ATTEMPTS.names):
        return Salvage(lost=None)
    salvage, lost = Salvage(), 0
    for index in range(file.num_row_groups):
        count = file.metadata.row_group(index).num_rows
        columns = _readable_columns(file, index, count)
        unreadable = set(names) - columns.keys()
        if unreadable <= _DISPENSABLE:
            if unreadable:
                columns["not_kept"] = pa.array([f"{', '.join(sorted(unreadable))}: lost to a damaged file"] * count)
            salvage.row_groups.append(in_todays_schema(pa.table(columns), "attempts"))
            salvage.lost_columns.update(dict.fromkeys(unreadable, count))
            continue
        lost += count
        if {"run_id", "cost_usd"} <= columns.keys():
            for run_id, usd in zip(columns["run_id"].to_pylist(), columns["cost_usd"].to_pylist(), strict=True):
                salvage.lost_usd[run_id] += usd or 0
    salvage.lost = lost
    return salvage


def _readable_columns(file: pq.ParquetFile, row_group: int, count: int) -> dict[str, pa.ChunkedArray]:
    columns = {}
    for name in file.schema_arrow.names:
        with suppress(*UNPARSABLE):
            column = file.read_row_group(row_group, [name], use_threads=False)[0].cast(ATTEMPTS.field(name).type)
            column.validate(full=True)
            if len(column) == count:
                columns[name] = column
    return columns
