"""Naming damaged files. None is ever skipped.

A file has its checksum in its name, since DuckDB does not verify Parquet's own, and one flipped bit could
otherwise turn a failed trial into a passed one.
"""

import re
import zlib
from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.store.schema import TABLES

_SEAL = re.compile(r"-crc([0-9a-f]{8})\.parquet$")


def seal(content: bytes) -> str:
    return f"-crc{zlib.crc32(content):08x}"


def damaged(files: Sequence[Path]) -> EvalkitError:
    return EvalkitError(
        f"Damaged in the store: {', '.join(map(str, files))}. "
        "Restore it from a copy, or move it away and resume the study to run its trials again."
    )


def refuse_damaged(files: Sequence[Path]) -> None:
    if broken := [path for path in files if not _is_sound(path)]:
        raise damaged(broken)


def _is_sound(path: Path) -> bool:
    try:
        if sealed := _SEAL.search(path.name):
            checksum = 0
            with path.open("rb") as content:
                while block := content.read(1 << 20):
                    checksum = zlib.crc32(block, checksum)
            return checksum == int(sealed[1], 16)
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            return set(file.read(use_threads=False).schema.names) <= set(TABLES[path.parent.name].names)
    except FileNotFoundError:
        return True  # compacted meanwhile
    except (pa.ArrowException, OSError, ValueError):
        return False
