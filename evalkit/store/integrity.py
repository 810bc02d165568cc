"""Telling a sound file from a damaged one.

A file has its checksum in its name, the seal, since DuckDB does not verify Parquet's own, and one flipped bit could
otherwise turn a failed trial into a passed one.
"""

import errno
import re
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.store.schema import TABLES

_SEAL = re.compile(r"-crc([0-9a-f]{8})\.parquet")

UNPARSABLE = (pa.ArrowException, OSError, ValueError)  # what Arrow raises for bytes that are not sound Parquet


def sealed_name(stem: str, content: bytes) -> str:
    return f"{stem}-crc{zlib.crc32(content):08x}.parquet"


def stem_of(name: str) -> str:
    """The name up to its seal. A file and its copy share it."""
    return name.partition(".parquet")[0].partition("-crc")[0]


def seal_of(path: Path) -> int | None:
    """A file that is named for its key has none, though its copy has."""
    match = _SEAL.search(path.name)
    return int(match[1], 16) if match else None


def is_sound(path: Path, seal_of_copy: int | None = None) -> bool:
    """Raises OSError for what is no damage, such as a file that has vanished or may not be read."""
    try:
        if (seal := seal_of(path)) is None:
            content = path.read_bytes()
            return zlib.crc32(content) == seal_of_copy or parses(content, path.parent.name)
        checksum = 0
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                checksum = zlib.crc32(block, checksum)
    except OSError as error:
        if error.errno == errno.EIO:
            return False
        raise
    return checksum == seal


def parses(content: bytes, table: str) -> bool:
    """Whether it reads to its end, passes Parquet's own checksums, and has only columns of this table."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        rows = sum(len(batch) for batch in file.iter_batches(1024, use_threads=False))
        return bool(rows == file.metadata.num_rows) and set(file.schema_arrow.names) <= set(TABLES[table].names)
    except UNPARSABLE:
        return False
