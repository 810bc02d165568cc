"""Merging a study's small files, since thousands of them are slow to read.

The merged file is published before its sources are deleted, and readers ignore copies of an attempt. So a crash, a
full disk or a second compaction at any moment loses nothing.
"""

import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.store.integrity import damaged
from evalkit.store.layout import table_files
from evalkit.store.schema import ATTEMPTS
from evalkit.store.writer import PARQUET_OPTIONS, StudyWriter, publishing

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
    """After a run: every small file into one. Drafts that killed runs left behind go too."""
    small = []
    for path in table_files(writer.root, writer.study, "attempts"):
        with suppress(FileNotFoundError):
            small += [path] if path.stat().st_size < _SMALL_BYTES else []
    if len(small) > 1:
        _merge(writer, small)
    for draft in writer.folder.glob("*/.*.draft"):
        with suppress(FileNotFoundError):
            if time.time() - draft.stat().st_mtime > 3600:
                draft.unlink()


def _merge(writer: StudyWriter, sources: list[Path]) -> None:
    copied: list[Path] = []
    with (
        publishing(writer.new_path("attempts", _MERGED)) as file,
        pq.ParquetWriter(file, ATTEMPTS, **PARQUET_OPTIONS) as out,
    ):
        group: list[pa.RecordBatch] = []
        size = 0
        for batch in _distinct(sources, copied):
            group.append(batch)
            size += batch.nbytes
            if size > _GROUP_BYTES or len(group) >= 5 * BATCH:
                out.write_table(pa.Table.from_batches(group))
                group, size = [], 0
        out.write_table(pa.Table.from_batches(group, ATTEMPTS))
    for path in copied:
        path.unlink(missing_ok=True)


def _distinct(sources: list[Path], copied: list[Path]) -> Iterator[pa.RecordBatch]:
    """Each attempt once. A source that was read to its end is added to `copied`."""
    seen: set[str] = set()
    for path in sources:
        try:
            with pq.ParquetFile(path, page_checksum_verification=True) as file:
                for batch in file.iter_batches(1024, use_threads=False):
                    ids = batch["attempt_id"].to_pylist()
                    yield batch if seen.isdisjoint(ids) else batch.filter([id_ not in seen for id_ in ids])
                    seen.update(ids)
        except FileNotFoundError:
            continue  # another compaction has it
        except (pa.ArrowException, OSError) as error:
            raise damaged([path]) from error
        copied.append(path)
