"""Reading a store: DuckDB views, in memory, over its Parquet files."""

import errno
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import pyarrow as pa

from evalkit.errors import EvalkitError, suggest
from evalkit.store.damage import Damaged, warn_of_damage
from evalkit.store.disk import despite_vanishing
from evalkit.store.folders import check_format, study_folder, study_names
from evalkit.store.integrity import is_sound
from evalkit.store.reading import list_files, sound_files
from evalkit.store.schema import TABLES
from evalkit.store.spending import balances
from evalkit.store.views import attach_files, declare_views
from evalkit.support.paths import user_path

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_REOPENINGS = 10
_BAD_QUERY = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class Results:
    """The studies of a store, as they were when loaded."""

    def __init__(self, root: Path, studies: list[str]) -> None:
        self.root = root
        self.studies = studies
        # A query reads this store; it has no reason to fetch extensions, or to spill into the working directory.
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        with suppress(duckdb.InvalidInputException):  # a notebook without widgets has no bar, and refuses the setting
            self._database.execute("SET enable_progress_bar = false")
        self._database.execute("SET parquet_metadata_cache = true")
        declare_views(self._database)
        self._files: list[Path] | None = None
        self.rows("SELECT 1")

    @cached_property
    def trials(self) -> "pd.DataFrame":
        return self.sql("FROM trials ORDER BY study, task, variant, repeat")

    @cached_property
    def attempts(self) -> "pd.DataFrame":
        return self.sql("FROM attempts ORDER BY study, task, variant, repeat, attempt")

    @cached_property
    def calls(self) -> "pd.DataFrame":
        return self.sql("FROM calls ORDER BY study, task, variant, repeat, trial_id, step")

    @cached_property
    def variants(self) -> "pd.DataFrame":
        return self.sql("FROM variants")

    def sql(self, query: str, parameters: Sequence[object] = ()) -> "pd.DataFrame":
        return self._read(lambda: self._database.execute(query, parameters).df())

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        """As `sql`, in plain Python values."""

        def fetch() -> list[dict[str, Any]]:
            cursor = self._database.execute(query, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

        return self._read(fetch)

    def arrow(self, query: str, parameters: Sequence[object] = ()) -> pa.Table:
        """As `sql`, in an Arrow table."""

        def fetch() -> pa.Table:
            relation: Any = self._database.sql(query, params=parameters or None)  # None for a statement such as COPY
            return pa.table({}) if relation is None else relation.to_arrow_table()

        return self._read(fetch)

    def __repr__(self) -> str:
        return f"<Results of {', '.join(self.studies) or 'no study'} in {self.root}>"

    def _read(self, query: Callable[[], T]) -> T:
        for _ in range(_REOPENINGS):
            try:
                if self._files is None:
                    self._open()
                return query()
            except duckdb.Error as error:
                files = self._files or []
                if os.strerror(errno.ESTALE) not in str(error) and all(os.path.lexists(path) for path in files):
                    is_bad_query = isinstance(error, _BAD_QUERY)
                    if is_bad_query or despite_vanishing(partial(_are_sound, files)):
                        raise EvalkitError(str(error)) from error
                self._files = None  # a run has compacted them meanwhile, or one has been damaged
        raise EvalkitError(f"The files in {self.root} keep vanishing while they are read. Try again.")

    def _open(self) -> None:
        """A damaged study is left out whole, with a warning, since figures from a part of it would mislead."""
        by_study, damage = {}, {}
        for study in self.studies:
            try:
                by_study[study] = {table: sound_files(self.root, study, table) for table in TABLES}
            except Damaged as error:
                damage[study] = str(error)
        if damage and not by_study:
            raise Damaged("\n".join(damage.values()))
        for study, message in damage.items():
            warn_of_damage(f"Study {study} is left out. {message}")
        self.studies = list(by_study)
        files = {table: [path for found in by_study.values() for path in found[table]] for table in TABLES}
        self._files = [path for paths in files.values() for path in paths]
        attach_files(self._database, files, {study: balances(self.root, study) for study in self.studies})


def _are_sound(files: Sequence[Path]) -> bool:
    return all(path.exists() and is_sound(path) for path in files)


def find_studies(results: str | Path, study: str | None) -> tuple[Path, list[str]]:
    """The store's folder, and every study in it or the one named."""
    root = user_path(results).absolute()
    check_format(root)
    if study is None:
        return root, study_names(root)
    if not study or not study_folder(root, study).is_dir():
        raise EvalkitError(f"No study {study!r} in {root}. {suggest(study, study_names(root))}")
    return root, [study]


def load(results: str | Path = "results", study: str | None = None) -> Results:
    return Results(*find_studies(results, study))


def load_one(results: str | Path = "results", study: str | None = None) -> Results:
    """Open the study named, or else the one that was run last."""
    if study is None:
        root = user_path(results).absolute()
        check_format(root)
        runs = [
            (stem, name)
            for name in study_names(root)
            for stem in list_files(root, name, "runs") or list_files(root, name, "attempts")  # if its runs are lost
        ]
        if not runs:
            raise EvalkitError(f"No studies in {root} yet. Run one first, or name the store with --results DIR.")
        study = max(runs)[1]
    return load(results, study)
