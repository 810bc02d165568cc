"""Merging a study's small files, since thousands of them are slow to read.

The merged file is published before its sources are deleted, and readers ignore copies of an attempt. So a crash, a
full disk or a second compaction at any moment loses nothing.
"""

import io
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.store.folders import table_files
from evalkit.store.integrity import refuse_damaged
from evalkit.store.schema import ATTEMPTS
from evalkit.store.writer import PARQUET_OPTIONS, StudyWriter

BATCH = 200  # single attempts that may gather during a run
_MERGED = "-merged"
_SMALL_BYTES = 16_000_000
_GROUP_BYTES = 16_000_000


def compact_batch(writer: StudyWriter) -> None:
    """During a run. Merged files are left alone, which keeps the work linear."""
    singles = [path for path in table_files(writer.root, writer.study, "attempts") if _MERGED not in path.name]
    if len(singles) >= BATCH:
        _merge(writer, singles)


def compact(writer: StudyWriter) -> None:
    """After a run: the small files into few. Drafts that killed runs left behind go too."""
    small = []
    for path in table_files(writer.root, writer.study, "attempts"):
        with suppress(FileNotFoundError):
            small += [path] if path.stat().st_size < _SMALL_BYTES else []
    _merge(writer, small)
    for draft in writer.folder.glob("*/.*.draft"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > 3600:
                draft.unlink()


def _merge(writer: StudyWriter, sources: list[Path]) -> None:
    """In files of bounded size, since each is put together in memory."""
    waiting = deque(sources)
    while len(waiting) > 1:
        copied: list[Path] = []
        with pq.ParquetWriter(buffer := io.BytesIO(), ATTEMPTS, **PARQUET_OPTIONS) as merged:
            group: list[pa.RecordBatch] = []
            size = 0
            for batch in _distinct(waiting, copied):
                group.append(batch)
                size += batch.nbytes
                if size > _GROUP_BYTES or len(group) >= 5 * BATCH:
                    merged.write_table(pa.Table.from_batches(group))
                    group, size = [], 0
            merged.write_table(pa.Table.from_batches(group, ATTEMPTS))
        if copied:
            writer.add_file("attempts", buffer.getvalue(), _MERGED)
        for path in copied:
            path.unlink(missing_ok=True)


def _distinct(waiting: deque[Path], copied: list[Path]) -> Iterator[pa.RecordBatch]:
    """Each attempt once, from as many files as make one. A file that was read to its end moves to `copied`."""
    seen: set[str] = set()
    room = 2 * _SMALL_BYTES
    while waiting and room > 0:
        path = waiting.popleft()
        refuse_damaged([path])
        with suppress(FileNotFoundError), pq.ParquetFile(path) as file:  # another compaction may have taken it
            room -= path.stat().st_size
            for batch in file.iter_batches(1024, use_threads=False):
                ids = batch["attempt_id"].to_pylist()
                yield batch if seen.isdisjoint(ids) else batch.filter([id_ not in seen for id_ in ids])
                seen.update(ids)
            copied.append(path)
