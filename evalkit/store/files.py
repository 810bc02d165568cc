"""A table's files and their copies.

Every file is kept twice, except an attempt that has not been merged yet. So one bad file costs one trial at most.
"""

import io
from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.store.disk import delete, publish
from evalkit.store.folders import COPIES, parquet_names
from evalkit.store.integrity import sealed_name, stem_of
from evalkit.store.schema import TABLES

MERGED = "-merged"
_KEYED = ("variants", "sent")  # their files are named for a key, so that the first writer wins


def to_parquet(table: str, row_groups: Iterable[pa.Table]) -> bytes:
    buffer = io.BytesIO()
    with pq.ParquetWriter(buffer, TABLES[table], compression="zstd", write_page_checksum=True) as file:
        for group in row_groups:
            file.write_table(group)
    return buffer.getvalue()


def has_copy(table: str, stem: str) -> bool:
    return table != "attempts" or MERGED in stem


def write_file(study_folder: Path, table: str, stem: str, content: bytes) -> list[Path]:
    """Returns the file, and then its copy if it has one."""
    name = f"{stem}.parquet" if table in _KEYED and "-" not in stem else sealed_name(stem, content)
    written = [publish(study_folder / table / name, content)]
    if has_copy(table, stem):
        written.append(write_copy(study_folder, table, stem, content))
    return written


def write_copy(study_folder: Path, table: str, stem: str, content: bytes) -> Path:
    return publish(study_folder / COPIES / table / sealed_name(stem, content), content)


def remove_file(path: Path) -> None:
    """The copy goes first, so a copy without its file always means that the file was lost."""
    table, stem = path.parent.name, stem_of(path.name)
    if has_copy(table, stem):
        copies = path.parents[1] / COPIES / table
        for name in parquet_names(copies):
            if stem_of(name) == stem:
                delete(copies / name)
    delete(path)
