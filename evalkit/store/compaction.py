"""Merging a study's small files, since thousands of them are slow to read.

The merged file is published before its sources are deleted, and readers ignore an attempt's duplicates. So a crash, a
full disk or a second compaction at any moment loses nothing.
"""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from evalkit.errors import EvalkitError
from evalkit.store.files import MERGED, is_sound, name_with_checksum, open_file, remove_file, to_parquet, write_file
from evalkit.store.folders import table_files
from evalkit.store.schema import ATTEMPTS
from evalkit.store.upgrade import in_todays_schema
from evalkit.store.writer import StudyWriter, new_stem

BATCH = 200  # single attempts that may gather during a run
_SMALL_BYTES = 16_000_000
_GROUP_BYTES = 16_000_000


def compact_batch(writer: StudyWriter) -> None:
    """Merge the single attempts that gather during a run. Merged files are left alone, which keeps the work linear."""
    singles = [path for path in table_files(writer.root, writer.study, "attempts") if MERGED not in path.name]
    if len(singles) >= BATCH:
        _merge(writer, singles)


def compact(writer: StudyWriter) -> None:
    """After a run, merge the small files into a few, and delete the drafts that killed runs left behind."""
    small = []
    for path in table_files(writer.root, writer.study, "attempts"):
        with suppress(OSError):  # another compaction may have taken it
            if path.stat().st_size < _SMALL_BYTES:
                small.append(path)
    _merge(writer, small)
    for draft in writer.folder.rglob(".*.draft"):
        with suppress(OSError):
            if time.time() - draft.stat().st_mtime > 3600:
                draft.unlink()


def _merge(writer: StudyWriter, sources: list[Path]) -> None:
    """Merge into files of bounded size, since each is put together in memory."""
    waiting = deque(sources)
    while len(waiting) > 1:
        copied: list[Path] = []
        content = to_parquet("attempts", _row_groups(_distinct(waiting, copied)))
        pa.default_memory_pool().release_unused()  # or the report's memory would come on top of this
        if len(copied) < 2:
            continue
        stem = new_stem() + MERGED
        try:
            write_file(writer.folder, "attempts", stem, content)
        except EvalkitError:  # a full disk is no reason to stop the trials under way
            remove_file(writer.folder / "attempts" / name_with_checksum(stem, content))
            return
        for path in copied:
            remove_file(path)


def _row_groups(parts: Iterable[pa.Table]) -> Iterator[pa.Table]:
    group: list[pa.Table] = []
    size = 0
    for part in parts:
        group.append(part)
        size += part.nbytes
        if size > _GROUP_BYTES or len(group) >= 5 * BATCH:
            yield pa.concat_tables(group)
            group, size = [], 0
    if group:
        yield pa.concat_tables(group)


def _distinct(waiting: deque[Path], copied: list[Path]) -> Iterator[pa.Table]:
    """Yield each attempt once, until there are enough for one merged file. Files that were read move to `copied`."""
    seen: set[str] = set()
    room = 2 * _SMALL_BYTES
    while waiting and room > 0:
        path = waiting.popleft()
        try:
            if not is_sound(path):
                continue  # it stays where it is, and readers name it
            room -= path.stat().st_size
            file = open_file(path)
        except OSError:
            continue  # another compaction has taken it, or the next one will
        is_todays = file.schema_arrow == ATTEMPTS
        for batch in file.iter_batches(1024, use_threads=False):
            part, ids = pa.Table.from_batches([batch]), batch["attempt_id"].to_pylist()
            if not is_todays:
                part = in_todays_schema(part, "attempts")
            yield part if seen.isdisjoint(ids) else part.filter([id_ not in seen for id_ in ids])
            seen.update(ids)
        copied.append(path)
