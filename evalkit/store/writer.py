"""Writing to a store. Files appear whole or not at all, and their rows never change, so nothing needs a lock."""

import hashlib
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa

from evalkit.errors import EvalkitError
from evalkit.store.files import (
    GROUP,
    PAID_TABLES,
    fallback_folder,
    fallback_root,
    has_fallback_folder,
    list_files,
    name_with_checksum,
    open_file,
    remove_file,
    sound_one,
    to_parquet,
    write_copy,
    write_file,
)
from evalkit.store.folders import (
    FORMAT_VERSION,
    check_format,
    parquet_names,
    stored_format,
    study_folder,
    study_names,
    warn,
    write_format,
)
from evalkit.store.redacting import redacted_row
from evalkit.store.schema import TABLES, Row
from evalkit.store.upgrade import in_todays_schema, mark_if_new, upgrade
from evalkit.support.disk import delete, despite_vanishing, publish, publishing
from evalkit.support.json_data import digest

__all__ = ["ResultLost", "Row", "StudyWriter", "create_store", "new_stem", "publishing"]

_RESERVE = ".reserve"
_RESERVE_BYTES = 16_000_000
_SMALL_BYTES = 100_000


class ResultLost(EvalkitError):
    """A result that was paid for could be written nowhere."""


def create_store(root: Path) -> None:
    """Make a store ready for writing: create or upgrade it, and take in what a full disk kept out of it."""
    if (stored_format(root) or 0) < FORMAT_VERSION:
        write_format(root)  # first, so that an older evalkit keeps out
    check_format(root)
    for study in reversed(study_names(root)):  # all of them, since one query may read them together
        try:
            _take_in_fallback(root, study)
            upgrade(root, study)
        except EvalkitError as error:  # which must not keep other studies from running
            warn(f"Study {study} could not be brought up to date. {error}")


def new_stem() -> str:
    """A new file's name, up to its checksum. These names sort by age."""
    return f"{time.time_ns()}-{uuid.uuid4().hex[:12]}"


@dataclass(frozen=True)
class StudyWriter:
    """Adds rows to one study."""

    root: Path
    study: str

    @property
    def folder(self) -> Path:
        return study_folder(self.root, self.study)

    def keyed_path(self, table: str, key: str) -> Path:
        return self.folder / table / f"{hashlib.sha256(key.encode()).hexdigest()[:32]}.parquet"

    def add(self, table: str, rows: Sequence[Row]) -> Path:
        """Write rows to a new file. Columns that a row leaves out are null.

        When the store cannot take rows that were paid for, they are rescued, and the error says where they are.
        """
        if table == "runs":
            rows = [{**row, "origin": self._origin()} for row in rows]
        stem, content = new_stem() + (GROUP if table == "attempts" and rows[1:] else ""), self._parquet(table, rows)
        try:
            mark_if_new(self.folder)
            return write_file(self.folder, table, stem, content)[0]
        except EvalkitError as error:
            if table not in PAID_TABLES:
                raise
            raise self._rescue(table, stem, content, error) from error

    def add_once(self, table: str, key: str, row: Row) -> Row:
        """Write `row` unless `key` is taken, by another process too. Returns the row that holds the key."""
        path = self.keyed_path(table, key)
        mark_if_new(self.folder)

        def holder() -> Row:
            if path.stem not in list_files(self.root, self.study, table):
                publish(path, self._parquet(table, [row]), replace=False)
                write_copy(self.folder, table, path.stem, path.read_bytes())
            source = sound_one(self.root, self.study, list_files(self.root, self.study, table).get(path.stem, [path]))
            stored: Row = in_todays_schema(open_file(source).read(), table).to_pylist()[0]
            return stored

        return despite_vanishing(holder)

    def remove(self, path: Path) -> None:
        """Take back a file that was added, and its copy."""
        remove_file(path)

    @contextmanager
    def reserving_space(self) -> Iterator[None]:
        """Hold space while trials run, so that those under way can be stored after the disk has filled."""
        with suppress(OSError):  # only a folder that exists can be denied to trials
            fallback_root().mkdir(mode=0o700, parents=True, exist_ok=True)
        try:
            (self.folder / _RESERVE).write_bytes(bytes(_RESERVE_BYTES))
        except OSError:
            self._release_reserve()  # the trials have more need of what space is left
        try:
            yield
        finally:
            self._release_reserve()

    def _release_reserve(self) -> None:
        with suppress(EvalkitError):
            delete(self.folder / _RESERVE)

    def _rescue(self, table: str, stem: str, content: bytes, cause: EvalkitError) -> EvalkitError:
        """Save paid rows in the reserved space, or else in the fallback folder.

        Returns the error that stops the run.
        """
        self._release_reserve()
        with suppress(EvalkitError):
            write_file(self.folder, table, stem, content)
            return EvalkitError(f"{cause} The result that met this error was stored at a second try.")
        try:
            path = publish(fallback_folder(self.root, self.study) / table / name_with_checksum(stem, content), content)
        except EvalkitError as error:
            return ResultLost(f"{cause} {error} So a finished result is lost, and resuming will pay for it again.")
        return EvalkitError(f"{cause} The result is kept in {path.parent}, and the next run moves it into the store.")

    def _origin(self) -> str:
        """An id of this study's folder. It is the same on every host that shares the folder, and differs in a copy."""
        mark_if_new(self.folder)
        mark = publish(self.folder / ".origin", b"", replace=False).stat()
        return digest([mark.st_ino, mark.st_mtime_ns])[:12]

    def _parquet(self, table: str, rows: Sequence[Row]) -> bytes:
        rows = [redacted_row(row) | {"study": self.study} for row in rows]
        columns = pa.Table.from_pylist(rows, TABLES[table])
        return to_parquet(table, [columns], is_small=columns.get_total_buffer_size() < _SMALL_BYTES)


def _take_in_fallback(root: Path, study: str) -> None:
    """Move in what a full disk kept out of a study. Until then, readers find it in the fallback folder."""
    if not has_fallback_folder(root, study):
        return
    folder = fallback_folder(root, study)

    def move_files() -> None:
        for table in PAID_TABLES:
            for name in parquet_names(folder / table):
                publish(study_folder(root, study) / table / name, (folder / table / name).read_bytes())
                delete(folder / table / name)

    despite_vanishing(move_files)
    for emptied in (*(folder / table for table in PAID_TABLES), folder, folder.parent):
        with suppress(OSError):
            emptied.rmdir()
