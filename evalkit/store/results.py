"""Reading a store: DuckDB views, in memory, over its Parquet files."""

import errno
import json
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from evalkit.errors import EvalkitError, suggest
from evalkit.store.files import Damaged, is_sound, list_files, sound_files
from evalkit.store.folders import check_format, store_root, study_folder, study_names, warn
from evalkit.store.repeats import further_repeats
from evalkit.store.schema import TABLES
from evalkit.store.spending import current_balances
from evalkit.store.views import Views
from evalkit.support.disk import despite_vanishing

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_REOPENINGS = 10
_BAD_QUERY = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)


class NameList(tuple[str, ...]):
    """A list in a DataFrame. Unlike an array it can be grouped by, and it reads as in a variant's label."""

    def __repr__(self) -> str:
        return "+".join(map(str, self)) or "none"

    def tolist(self) -> list[str]:
        return list(self)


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
        self._files: list[Path] = []
        self._views = self._open()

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
    def grades(self) -> "pd.DataFrame":
        return self.sql("FROM grades ORDER BY study, task, variant, repeat, trial_id, number")

    @cached_property
    def transcripts(self) -> "pd.DataFrame":
        """A row for each message of a model's trial."""
        return self.sql("""
            SELECT * EXCLUDE (said), said ->> 'role' AS role, said ->> 'text' AS text,
                said ->> 'reasoning' AS reasoning, said ->> 'tool' AS tool, said ->> 'calls' AS calls
            FROM (
                SELECT * EXCLUDE (transcript), unnest(transcript::JSON[]) AS said,
                    generate_subscripts(transcript::JSON[], 1) AS message
                FROM transcripts
            ) ORDER BY study, task, variant, repeat, trial_id, message""")

    @cached_property
    def variants(self) -> "pd.DataFrame":
        return self.sql("FROM variants")

    @cached_property
    def tasks(self) -> "pd.DataFrame":
        return self.sql("FROM tasks ORDER BY study, task")

    @cached_property
    def runs(self) -> "pd.DataFrame":
        return self.sql("FROM runs")

    @cached_property
    def sent(self) -> "pd.DataFrame":
        return self.sql("FROM sent")

    @cached_property
    def spending(self) -> "pd.DataFrame":
        return self.sql("FROM spending")

    def sql(self, query: str, parameters: Sequence[object] = ()) -> "pd.DataFrame":
        def fetch() -> "pd.DataFrame":
            cursor = self._database.execute(query, parameters)
            lists = [place for place, column in enumerate(cursor.description) if str(column[1]) == "VARCHAR[]"]
            frame = cursor.df()
            for place in lists:
                names = (NameList(each) if isinstance(each, np.ndarray) else None for each in frame.iloc[:, place])
                frame.isetitem(place, np.fromiter(names, dtype=object, count=len(frame)))
            return frame

        return self._read(query, fetch)

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        """As `sql`, in plain Python values."""

        def fetch() -> list[dict[str, Any]]:
            cursor = self._database.execute(query, parameters)
            names = [column[0] for column in cursor.description]
            return [dict(zip(names, row, strict=True)) for row in cursor.fetchall()]

        return self._read(query, fetch)

    def arrow(self, query: str, parameters: Sequence[object] = ()) -> pa.Table:
        """As `sql`, in an Arrow table."""

        def fetch() -> pa.Table:
            relation: Any = self._database.sql(query, params=parameters or None)  # None for a statement such as COPY
            return pa.table({}) if relation is None else relation.to_arrow_table()

        return self._read(query, fetch)

    def workspace(self) -> duckdb.DuckDBPyConnection:
        """A connection for a caller's own temporary tables. It sees no views, and is quicker than a new database."""
        return self._database.cursor()

    def whole_attempts(self, attempt_ids: Sequence[str]) -> list[dict[str, Any]]:
        """Rows with every column that the store keeps, under their latest grading."""
        query = "FROM _latest WHERE attempt_id IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
        rows: list[dict[str, Any]] = self.arrow(query, [json.dumps(attempt_ids)]).to_pylist()
        return rows

    def __repr__(self) -> str:
        return f"<Results of {', '.join(self.studies) or 'no study'} in {self.root}>"

    def _read(self, query: str, fetch: Callable[[], T]) -> T:
        """Run a query. If a file has vanished or been damaged meanwhile, find the study's files again and retry."""
        for _ in range(_REOPENINGS):
            try:
                self._views.declare_for(query)
                return fetch()
            except duckdb.Error as error:
                is_stale = os.strerror(errno.ESTALE) in str(error) or not all(map(os.path.lexists, self._files))
                if not is_stale and (isinstance(error, _BAD_QUERY) or despite_vanishing(self._are_files_sound)):
                    raise EvalkitError(str(error)) from error
                self._views.drop()
                self._views = self._open()
        raise EvalkitError(f"The files in {self.root} keep vanishing while they are read. Try again.")

    def _are_files_sound(self) -> bool:
        return all(path.exists() and is_sound(path) for path in self._files)

    def _open(self) -> Views:
        """Find the studies' files. A damaged study is left out whole, with a warning, since a part would mislead."""
        by_study, damage = {}, {}
        for study in self.studies:
            try:
                by_study[study] = {table: sound_files(self.root, study, table) for table in TABLES}
            except Damaged as error:
                damage[study] = str(error)
        if damage and not by_study:
            raise Damaged("\n".join(damage.values()))
        for study, message in damage.items():
            warn(f"Study {study} is left out. {message}")
        self.studies = list(by_study)
        files = {table: [path for found in by_study.values() for path in found[table]] for table in TABLES}
        self._files = [path for paths in files.values() for path in paths]
        further = {id_: repeat for study in self.studies for id_, repeat in further_repeats(self.root, study).items()}
        accounts = {study: current_balances(self.root, study) for study in self.studies}
        return Views(self._database, files, accounts, further)


def find_studies(results: str | Path, study: str | Sequence[str] | None) -> tuple[Path, list[str]]:
    """The store's folder, and every study in it or those named."""
    root = store_root(results)
    check_format(root)
    if study is None:
        return root, study_names(root)
    names = [study] if isinstance(study, str) else list(dict.fromkeys(study))
    for name in names or [""]:
        if not name or not study_folder(root, name).is_dir():
            raise EvalkitError(f"No study {name!r} in {root}. {suggest(name, study_names(root))}")
    return root, names


def load(results: str | Path = "results", study: str | Sequence[str] | None = None) -> Results:
    return Results(*find_studies(results, study))


def load_one(results: str | Path = "results", study: str | None = None) -> Results:
    """Open the study named, or else the one that was run last."""
    if study is None:
        root = store_root(results)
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
