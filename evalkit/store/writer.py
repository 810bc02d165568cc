"""Writing to a store. Files appear whole or not at all, and never change afterwards, so nothing needs a lock."""

import hashlib
import io
import json
import os
import time
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.store.folders import FORMAT_FILE, check_format, study_folder
from evalkit.store.integrity import seal
from evalkit.store.schema import FORMAT_VERSION, TABLES

Row = Mapping[str, Any]

PARQUET_OPTIONS = {"compression": "zstd", "write_page_checksum": True}


@contextmanager
def publishing(path: Path, *, replace: bool = True) -> Iterator[BinaryIO]:
    """Write `path` atomically and durably. Without `replace`, the first writer wins."""
    draft = path.with_name(f".{uuid.uuid4().hex}.draft")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        (os.replace if replace else os.link)(draft, path)  # both are atomic on NFS too
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if not (isinstance(error, FileExistsError) and path.is_file()):
            raise EvalkitError(f"Cannot write to {path.parent}: {error.strerror or error}.") from error
    finally:
        if draft.exists():
            draft.unlink()


def create_store(root: Path) -> None:
    if not (root / FORMAT_FILE).exists():
        with publishing(root / FORMAT_FILE, replace=False) as file:
            file.write(json.dumps({"format": FORMAT_VERSION}).encode())
    check_format(root)


@dataclass(frozen=True)
class StudyWriter:
    root: Path
    study: str

    @property
    def folder(self) -> Path:
        return study_folder(self.root, self.study)

    def keyed_path(self, table: str, key: str) -> Path:
        return self.folder / table / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.parquet"

    def add(self, table: str, rows: Sequence[Row]) -> Path:
        """Write rows to a new file. Columns that a row leaves out are null."""
        return self.add_file(table, self._parquet(table, rows))

    def add_file(self, table: str, content: bytes, tag: str = "") -> Path:
        """Names sort by age."""
        path = self.folder / table / f"{time.time_ns()}-{uuid.uuid4().hex[:12]}{tag}{seal(content)}.parquet"
        with publishing(path) as file:
            file.write(content)
        return path

    def add_once(self, table: str, key: str, row: Row) -> Row:
        """Write `row` unless `key` is taken, by another process too. Returns the row that holds the key."""
        path = self.keyed_path(table, key)
        with publishing(path, replace=False) as file:
            file.write(self._parquet(table, [row]))
        with pq.ParquetFile(path) as holder:
            stored: Row = holder.read().to_pylist()[0]
        return stored

    def remove(self, path: Path) -> None:
        """Take back a file that was added."""
        path.unlink(missing_ok=True)

    @contextmanager
    def reserving_space(self) -> Iterator[None]:
        yield

    def _parquet(self, table: str, rows: Sequence[Row]) -> bytes:
        content = pa.Table.from_pylist([{**row, "study": self.study} for row in rows], TABLES[table])
        pq.write_table(content, buffer := io.BytesIO(), **PARQUET_OPTIONS)
        return buffer.getvalue()
