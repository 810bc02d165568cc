"""Reading a store: DuckDB views, in memory, over its Parquet files."""

import errno
import glob
import json
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from evalkit.blame import NEVER_THE_AGENTS
from evalkit.calls import CHECKS_ON_CALLS
from evalkit.errors import EvalkitError, suggest
from evalkit.store.files import PAID_TABLES, Damaged, is_sound, list_files, sound_files
from evalkit.store.folders import check_format, store_root, study_folder, study_names, warn
from evalkit.store.repeats import Repeat, further_repeats
from evalkit.store.schema import GRADING, TABLES
from evalkit.store.spending import Balance, Spending, current_balances
from evalkit.store.upgrade import EVIDENT
from evalkit.support.disk import despite_vanishing

if TYPE_CHECKING:
    import pandas as pd

T = TypeVar("T")

_REOPENINGS = 10
_BAD_QUERY = (duckdb.ParserException, duckdb.BinderException, duckdb.CatalogException)

_ACCOUNTS = pa.schema(
    {"study": pa.string(), "run_id": pa.string()}
    | dict.fromkeys(["spent_usd", "assumed_usd", "reserved_usd"], pa.float64())
)

_NO_ROWS = "SELECT *, 0::UBIGINT AS _file, 0::BIGINT AS _row FROM _columns"
_FIRST_GRADED = "SELECT * EXCLUDE (_file, _row) FROM _attempts ANTI JOIN _outranked USING (_file, _row)"
_REPLACED = ", ".join(f"if(new.attempt_id IS NULL, old.{name}, new.{name}) AS {name}" for name in GRADING)
_REGRADED = f"""
    SELECT old.* REPLACE ({_REPLACED}) FROM ({_FIRST_GRADED}) AS old
    LEFT JOIN (FROM _regrades SEMI JOIN _last_regrades USING (_file, _row)) AS new ON old.attempt_id = new.attempt_id"""
_LAST_REGRADES = """
    SELECT _file, _row, attempt_id, status = 'error' AND grader IS NULL AS sets_aside FROM _regrades
    QUALIFY row_number() OVER (PARTITION BY attempt_id ORDER BY graded_at DESC, _file DESC, _row DESC) = 1"""
# A trial's redraws include its earlier attempts, and the requests that those sent again.
_REDRAWN = """
    SELECT trial_id, flatten(list(list_append(
        coalesce(redraw_causes, []), if(status = 'error', coalesce(failure, 'unknown'), 'check_error')
    ))) AS causes
    FROM _attempts SEMI JOIN (FROM _outranked WHERE NOT is_copy) USING (_file, _row)
    WHERE status = 'error' OR {is_set_aside} GROUP BY trial_id"""
_WITH_REDRAWN = """
    SELECT latest.* REPLACE (list_concat(causes, redraw_causes) AS redraw_causes)
    FROM ({latest}) AS latest LEFT JOIN _redrawn USING (trial_id)"""
_IS_SET_ASIDE = "attempt_id IN (SELECT attempt_id FROM _last_regrades WHERE sets_aside)"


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
        _declare_views(self._database)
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

        return self._read(fetch)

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

    def whole_attempts(self, attempt_ids: Sequence[str]) -> list[dict[str, Any]]:
        """Rows with every column that the store keeps, under their latest grading."""
        query = "FROM _latest WHERE attempt_id IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"
        rows: list[dict[str, Any]] = self.arrow(query, [json.dumps(attempt_ids)]).to_pylist()
        return rows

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
        """Attach the studies' files. A damaged study is left out whole, with a warning, since a part would mislead."""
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
        _attach_files(
            self._database, files, {study: current_balances(self.root, study) for study in self.studies}, further
        )


def _are_sound(files: Sequence[Path]) -> bool:
    return all(path.exists() and is_sound(path) for path in files)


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


def _declare_views(database: duckdb.DuckDBPyConnection) -> None:
    """Declare the views before any file is attached. Otherwise each declaration would read every file's footer."""
    for table, schema in TABLES.items():
        database.register("_columns", pa.Table.from_batches([], schema))
        database.execute(f"CREATE TEMP TABLE _no_{table} AS {_NO_ROWS}")
    database.unregister("_columns")
    database.execute("CREATE TEMP TABLE _outranked (_file UBIGINT, _row BIGINT, is_copy BOOL)")
    _attach_files(database, {table: [] for table in TABLES}, {}, {})
    never_the_agents = tuple(map(str, NEVER_THE_AGENTS))
    database.execute(_sql("views.sql").format(never_the_agents=never_the_agents, checks_on_calls=CHECKS_ON_CALLS))


def _attach_files(
    database: duckdb.DuckDBPyConnection,
    files: Mapping[str, Sequence[Path]],
    accounts: Mapping[str, list[Balance]],
    further: Mapping[str, Repeat],
) -> None:
    """Make the views show these files, by table; these accounts, by study; and these further repeats, by attempt."""
    if further:
        repeats = [{"attempt_id": attempt_id, **repeat._asdict()} for attempt_id, repeat in further.items()]
        database.register("_further", pa.Table.from_pylist(repeats))
    for table, paths in files.items():
        source = _source(table, paths)
        if further and table in PAID_TABLES:
            source = _renumbered(table, source)
        database.execute(f"CREATE OR REPLACE TEMP VIEW _{table} AS {source}")
    database.execute(f"SET VARIABLE studies = ({_sql('studies.sql')})")
    rows = [
        {"study": study, "run_id": balance.run_id, **vars(Spending.of([balance]))}
        for study, balances in accounts.items()
        for balance in balances
    ]
    database.register(
        "_accounts", pa.Table.from_pylist(rows, _ACCOUNTS) if rows else pa.Table.from_batches([], _ACCOUNTS)
    )
    if files["regrades"]:
        database.execute(f"CREATE OR REPLACE TEMP TABLE _last_regrades AS {_LAST_REGRADES}")
    latest = _REGRADED if files["regrades"] else _FIRST_GRADED
    if files["attempts"]:
        is_set_aside = _IS_SET_ASIDE if files["regrades"] else "false"
        outranked = _sql("outranked.sql").format(is_set_aside=is_set_aside)
        database.execute(f"CREATE OR REPLACE TEMP TABLE _outranked AS {outranked}")
        if database.execute("FROM _outranked WHERE NOT is_copy LIMIT 1").fetchone():
            database.execute(f"CREATE OR REPLACE TEMP TABLE _redrawn AS {_REDRAWN.format(is_set_aside=is_set_aside)}")
            latest = _WITH_REDRAWN.format(latest=latest)
    database.execute(f"CREATE OR REPLACE TEMP VIEW _latest AS {latest}")


def _source(table: str, paths: Sequence[Path]) -> str:
    """SQL that reads a table's files. A union with today's empty schema adds the columns that older files lack."""
    source = f"FROM _no_{table} WHERE false"
    if paths:
        names = ", ".join("'" + glob.escape(str(path)).replace("'", "''") + "'" for path in paths)
        source += f""" UNION ALL BY NAME SELECT *, file_index AS _file, file_row_number AS _row
                      FROM read_parquet([{names}], hive_partitioning = false, union_by_name = true)"""
    if evident := ", ".join(f"{value} AS {column}" for column, value in EVIDENT.get(table, {}).items()):
        return f"SELECT * REPLACE ({evident}) FROM ({source})"
    return source


def _renumbered(table: str, source: str) -> str:
    names = [name for name in Repeat._fields if name in TABLES[table].names]
    replaced = ", ".join(f"coalesce(_further.{name}, stored.{name}) AS {name}" for name in names)
    return f"SELECT stored.* REPLACE ({replaced}) FROM ({source}) AS stored LEFT JOIN _further USING (attempt_id)"


def _sql(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
