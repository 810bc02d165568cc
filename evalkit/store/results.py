"""Reading a store: DuckDB views, in memory, over its Parquet files."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import pyarrow as pa

from evalkit.errors import EvalkitError, suggest
from evalkit.paths import user_path
from evalkit.store.folders import check_format, study_folder, study_names, table_files
from evalkit.store.integrity import refuse_damaged
from evalkit.store.schema import TABLES
from evalkit.store.spending import balances
from evalkit.store.views import attach_files, declare_views

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_REOPENINGS = 10


class Results:
    """The studies of a store, as they were when loaded."""

    def __init__(self, root: Path, studies: list[str]) -> None:
        self.root = root
        self.studies = studies
        # A query reads this store; it has no reason to fetch extensions, or to spill into the working directory.
        self._database = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": ""})
        with suppress(duckdb.InvalidInputException):  # a notebook without widgets has no bar, and refuses the setting
            self._database.execute("SET enable_progress_bar = false")
        declare_views(self._database)
        self._files: dict[str, list[Path]] = {}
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
                if not self._files:
                    self._open()
                return query()
            except duckdb.Error as error:
                files = [path for paths in self._files.values() for path in paths]
                if all(path.exists() for path in files):
                    if not isinstance(error, duckdb.ParserException | duckdb.BinderException | duckdb.CatalogException):
                        refuse_damaged(files)
                    raise EvalkitError(str(error)) from error
                self._files = {}  # a run has compacted them meanwhile
        raise EvalkitError(f"The files in {self.root} keep vanishing while they are read. Try again.")

    def _open(self) -> None:
        for table in TABLES:
            self._files[table] = [path for study in self.studies for path in self._list(study, table)]
            refuse_damaged(self._files[table])
        attach_files(self._database, self._files, {study: balances(self.root, study) for study in self.studies})

    def _list(self, study: str, table: str) -> list[Path]:
        """A listing that overlaps a compaction can miss both the old files and the new, so take two that agree."""
        files = table_files(self.root, study, table)
        while not set(again := table_files(self.root, study, table)) <= set(files):
            files = again
        return again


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
        runs = [(path, name) for name in study_names(root) for path in table_files(root, name, "runs")]
        if not runs:
            raise EvalkitError(f"No studies in {root} yet. Run one first, or name the store with --results DIR.")
        study = max(runs, key=lambda run: run[0].name)[1]
    return load(results, study)
