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
from evalkit.store import full_disk
from evalkit.store.damage import warn_of_damage
from evalkit.store.disk import despite_vanishing, publish, publishing
from evalkit.store.files import remove_file, to_parquet, write_copy, write_file
from evalkit.store.folders import check_format, stored_format, study_folder, study_names, write_format
from evalkit.store.reading import PAID_TABLES, in_todays_schema, list_files, open_file, sound_one
from evalkit.store.schema import FORMAT_VERSION, TABLES, Row
from evalkit.store.upgrade import mark_if_new, upgrade

__all__ = ["Row", "StudyWriter", "create_store", "new_stem", "publishing"]


def create_store(root: Path) -> None:
    """Make a store ready for writing: create or upgrade it, and take in what a full disk kept out of it."""
    if (stored_format(root) or 0) < FORMAT_VERSION:
        write_format(root)  # first, so that an older evalkit keeps out
    check_format(root)
    for study in reversed(study_names(root)):  # all of them, since one query may read them together
        try:
            full_disk.take_in(root, study)
            upgrade(root, study)
        except EvalkitError as error:  # which must not keep other studies from running
            warn_of_damage(f"Study {study} could not be brought up to date. {error}")


def new_stem() -> str:
    """They sort by age."""
    return f"{time.time_ns()}-{uuid.uuid4().hex[:12]}"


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
        """Write rows to a new file. Columns that a row leaves out are null.

        When the store cannot take rows that were paid for, they are rescued, and the error says where they are.
        """
        stem, content = new_stem(), self._parquet(table, rows)
        try:
            mark_if_new(self.folder)
            return write_file(self.folder, table, stem, content)[0]
        except EvalkitError as error:
            if table not in PAID_TABLES:
                raise
            raise full_disk.rescue(self.root, self.study, table, stem, content, error) from error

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
        """Around the running of trials, so that those under way can be stored after the disk has filled."""
        full_disk.prepare(self.folder)
        try:
            yield
        finally:
            with suppress(EvalkitError):
                full_disk.release_reserve(self.folder)

    def _parquet(self, table: str, rows: Sequence[Row]) -> bytes:
        return to_parquet(table, [pa.Table.from_pylist([{**row, "study": self.study} for row in rows], TABLES[table])])
