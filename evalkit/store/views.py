"""The SQL views over a store's Parquet files. `views.sql` has the public ones, and this file what they read."""

import glob
import json
import re
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path

import duckdb
import pyarrow as pa

from evalkit.blame import NEVER_THE_AGENTS
from evalkit.calls import CHECKS_ON_CALLS
from evalkit.store.files import PAID_TABLES
from evalkit.store.repeats import Repeat
from evalkit.store.schema import GRADING, TABLES
from evalkit.store.spending import Balance, Spending
from evalkit.store.upgrade import EVIDENT
from evalkit.support.json_data import Json

_MOST_IN_MEMORY = 20_000  # attempts. With no more, `trials` is computed once, and not again in each query.
_READ_OFTEN = ("_runs", "_searches", "_variants", "_sent")  # these are small, so they are always kept in memory

_FIRST_GRADED = "SELECT * EXCLUDE (_file, _row) FROM _attempts"
_REPLACED = ", ".join(f"if(new.attempt_id IS NULL, old.{name}, new.{name}) AS {name}" for name in GRADING)
_REGRADED = f"""
    SELECT old.* REPLACE ({_REPLACED}) FROM ({{latest}}) AS old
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
_NONE_OUTRANKED = "SELECT 0::UBIGINT AS _file, 0::BIGINT AS _row, false AS is_copy WHERE false"
_ACCOUNT = {"study": "VARCHAR", "run_id": "VARCHAR"} | dict.fromkeys(
    ["spent_usd", "assumed_usd", "reserved_usd"], "DOUBLE"
)
_FURTHER = {"attempt_id": "VARCHAR", "trial_id": "VARCHAR", "repeat": "BIGINT"}


class Views:
    """Declaring a view takes several milliseconds, so each is declared only when a query first names it."""

    def __init__(
        self,
        database: duckdb.DuckDBPyConnection,
        files: Mapping[str, Sequence[Path]],
        accounts: Mapping[str, list[Balance]],
        further: Mapping[str, Repeat],
    ) -> None:
        """`files` are by table, `accounts` by study, and the `further` repeats by attempt."""
        self._database, self._files, self._accounts, self._further = database, files, accounts, further
        self._declared: dict[str, str] = {}  # the kind of each: VIEW, TABLE or MACRO
        self._attempts = 0

    def declare_for(self, query: str) -> None:
        """Declare the views that a query names. One that names none, such as SHOW TABLES, gets them all."""
        names = [*_public_views(), "_latest", "_of"]
        words = set(re.findall(r"\w+", query.lower()))
        for name in [name for name in names if name in words] or names:
            self._declare(name)

    def drop(self) -> None:
        for name, kind in reversed(self._declared.items()):
            self._database.execute(f"DROP {kind} IF EXISTS {name}")

    def _declare(self, name: str) -> None:
        if name in self._declared:
            return
        if name in _public_views():
            self._declare_inputs(query := _public_views()[name])
            if name == "trials" and self._attempts <= _MOST_IN_MEMORY:
                self._create("_kept_trials", query, is_kept=True)
                query = "FROM _kept_trials"  # behind a view, which a user's SQL cannot change
            self._create(name, query)
        elif name == "_of":
            self._declare_settings()
        elif name in ("_latest", "_outranked"):
            self._declare_latest()
        elif name == "_accounts":
            rows = [
                {"study": study, "run_id": balance.run_id, **vars(Spending.of([balance]))}
                for study, balances in self._accounts.items()
                for balance in balances
            ]
            self._create(name, _as_query(rows, _ACCOUNT))
        elif name.startswith("_") and name[1:] in TABLES:
            self._create(name, self._source(name[1:]), is_kept=name in _READ_OFTEN)

    def _declare_inputs(self, query: str) -> None:
        for name in re.findall(r"(?:FROM|JOIN) (\w+)", query) + re.findall(r"\b_of\b", query):
            self._declare(name)

    def _create(self, name: str, query: str, *, is_kept: bool = False) -> None:
        """Make a view of the query, or with `is_kept` a table of its rows."""
        kind = "TABLE" if is_kept else "VIEW"
        self._database.execute(f"CREATE OR REPLACE TEMP {kind} {name} AS {query}")
        self._declared[name] = kind

    def _declare_settings(self) -> None:
        """`_of(study)` looks a study's settings up in a map, since a join would change the order of the rows."""
        self._declare_inputs(query := _sql("studies.sql"))
        self._database.execute(f"SET VARIABLE studies = ({query})")
        self._database.execute("CREATE OR REPLACE TEMP MACRO _of(study) AS getvariable('studies')[study]")
        self._declared["_of"] = "MACRO"

    def _declare_latest(self) -> None:
        """`_latest` has the attempt that counts for each trial, with its latest grading. `_outranked` has the rest."""
        self._declare("_attempts")
        counts = self._database.execute("SELECT count(*), count(DISTINCT hash(trial_id)) FROM _attempts").fetchall()
        self._attempts, trials = counts[0]
        latest, is_set_aside = _FIRST_GRADED, _IS_SET_ASIDE if self._files["regrades"] else "false"
        if self._files["regrades"]:
            self._declare("_regrades")
            self._create("_last_regrades", _LAST_REGRADES, is_kept=True)
        if is_retried := trials < self._attempts:
            self._create("_outranked", _sql("outranked.sql").format(is_set_aside=is_set_aside), is_kept=True)
            self._create("_redrawn", _REDRAWN.format(is_set_aside=is_set_aside), is_kept=True)
            latest += " ANTI JOIN _outranked USING (_file, _row)"
        else:
            self._create("_outranked", _NONE_OUTRANKED)
        if self._files["regrades"]:
            latest = _REGRADED.format(latest=latest)
        if is_retried and self._database.execute("FROM _redrawn LIMIT 1").fetchall():
            latest = _WITH_REDRAWN.format(latest=latest)
        self._create("_latest", latest)

    def _source(self, table: str) -> str:
        """SQL that reads a table's files. A union with today's empty schema adds the columns that older files lack."""
        # Given an Arrow table rather than its stream, DuckDB would import pandas.
        self._database.register("_columns", pa.Table.from_batches([], TABLES[table]).__arrow_c_stream__())
        self._create(f"_no_{table}", "SELECT *, 0::UBIGINT AS _file, 0::BIGINT AS _row FROM _columns", is_kept=True)
        self._database.unregister("_columns")
        source = f"FROM _no_{table} WHERE false"
        if paths := self._files[table]:
            names = ", ".join(sql_text(glob.escape(str(path))) for path in paths)
            source += f""" UNION ALL BY NAME SELECT *, file_index AS _file, file_row_number AS _row
                          FROM read_parquet([{names}], hive_partitioning = false, union_by_name = true)"""
        if evident := ", ".join(f"{value} AS {column}" for column, value in EVIDENT.get(table, {}).items()):
            source = f"SELECT * REPLACE ({evident}) FROM ({source})"
        return self._renumbered(table, source) if self._further and table in PAID_TABLES else source

    def _renumbered(self, table: str, source: str) -> str:
        rows = [{"attempt_id": attempt_id, **repeat._asdict()} for attempt_id, repeat in self._further.items()]
        if "_further" not in self._declared:
            self._create("_further", _as_query(rows, _FURTHER), is_kept=True)
        fields = [field for field in Repeat._fields if field in TABLES[table].names]
        replaced = ", ".join(f"coalesce(_further.{field}, stored.{field}) AS {field}" for field in fields)
        return f"SELECT stored.* REPLACE ({replaced}) FROM ({source}) AS stored LEFT JOIN _further USING (attempt_id)"


@cache
def _public_views() -> dict[str, str]:
    """The query of each view in `views.sql`."""
    script = _sql("views.sql").format(
        never_the_agents=tuple(map(str, NEVER_THE_AGENTS)), checks_on_calls=CHECKS_ON_CALLS
    )
    return dict(re.findall(r"(?ms)^CREATE VIEW (\w+) AS\s(.*?);$", script))


def _as_query(rows: list[Json], types: Mapping[str, str]) -> str:
    return f"SELECT unnest(from_json({sql_text(json.dumps(rows))}, '{json.dumps([types])}'), recursive := true)"


def sql_text(text: str) -> str:
    """The text as a constant in SQL."""
    return str(duckdb.ConstantExpression(text))


def _sql(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")
