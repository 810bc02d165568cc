"""Setting up a DuckDB database's views over a store's files."""

import glob
from collections.abc import Mapping, Sequence
from pathlib import Path

import duckdb
import pyarrow as pa

from evalkit.store.schema import EVIDENT, GRADING, TABLES
from evalkit.store.spending import Balance

_ACCOUNTS = pa.schema(
    {"study": pa.string(), "run_id": pa.string(), "account_usd": pa.float64(), "reserved_usd": pa.float64()}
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
_IS_SET_ASIDE = "attempt_id IN (SELECT attempt_id FROM _last_regrades WHERE sets_aside)"


def declare_views(database: duckdb.DuckDBPyConnection) -> None:
    """Over no files yet. Declaring a view over files would read each one's footer, once for every view."""
    for table, schema in TABLES.items():
        database.register("_columns", pa.Table.from_batches([], schema))
        database.execute(f"CREATE TEMP TABLE _no_{table} AS {_NO_ROWS}")
    database.unregister("_columns")
    database.execute("CREATE TEMP TABLE _outranked (_file UBIGINT, _row BIGINT, is_copy BOOL)")
    attach_files(database, {table: [] for table in TABLES}, {})
    database.execute(_sql("views.sql"))


def attach_files(
    database: duckdb.DuckDBPyConnection, files: Mapping[str, Sequence[Path]], accounts: Mapping[str, list[Balance]]
) -> None:
    """Make the views show these files, by table, and these accounts, by study."""
    for table, paths in files.items():
        database.execute(f"CREATE OR REPLACE TEMP VIEW _{table} AS {_source(table, paths)}")
    rows = [
        {"study": study, "run_id": balance.run_id, "account_usd": balance.usd, "reserved_usd": balance.reserved_usd}
        for study, balances in accounts.items()
        for balance in balances
    ]
    database.register(
        "_accounts", pa.Table.from_pylist(rows, _ACCOUNTS) if rows else pa.Table.from_batches([], _ACCOUNTS)
    )
    if files["regrades"]:
        database.execute(f"CREATE OR REPLACE TEMP TABLE _last_regrades AS {_LAST_REGRADES}")
    if files["attempts"]:
        is_set_aside = _IS_SET_ASIDE if files["regrades"] else "false"
        outranked = _sql("outranked.sql").format(is_set_aside=is_set_aside)
        database.execute(f"CREATE OR REPLACE TEMP TABLE _outranked AS {outranked}")
    database.execute(f"CREATE OR REPLACE TEMP VIEW _latest AS {_REGRADED if files['regrades'] else _FIRST_GRADED}")


def _source(table: str, paths: Sequence[Path]) -> str:
    """The union with an empty table of today's schema gives older files the columns and nested fields they lack."""
    source = f"FROM _no_{table} WHERE false"
    if paths:
        names = ", ".join("'" + glob.escape(str(path)).replace("'", "''") + "'" for path in paths)
        source += f""" UNION ALL BY NAME SELECT *, file_index AS _file, file_row_number AS _row
                      FROM read_parquet([{names}], hive_partitioning = false, union_by_name = true)"""
    if evident := ", ".join(f"{value} AS {column}" for column, value in EVIDENT.get(table, {}).items()):
        return f"SELECT * REPLACE ({evident}) FROM ({source})"
    return source


def _sql(name: str) -> str:
    return Path(__file__).with_name(name).read_text()
