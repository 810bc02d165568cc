"""All that evalkit knows of older store formats, and the upgrade of a study's files to today's.

Format 1 has no copies, accounts, graders or specs. Format 2 lacks some columns, and its runs have no origin. Studies
of both can be read, but take no more trials. Format 3 does not say which files a variant was read from.

evalkit reads any mixture; the upgrade lets other programs read old and new files together too. A new file is published
before its old one is deleted, and a study is marked last, so an upgrade may be killed at any moment, or run twice.
"""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from evalkit.errors import EvalkitError
from evalkit.redaction import REDACTED
from evalkit.store.files import (
    has_copy,
    is_sound,
    list_files,
    open_file,
    sound_files,
    sound_one,
    to_parquet,
    write_copy,
    write_file,
)
from evalkit.store.folders import study_folder
from evalkit.store.schema import TABLES, Row
from evalkit.store.spending import open_missing_accounts
from evalkit.support.disk import delete, despite_vanishing, publish
from evalkit.support.files import read_text
from evalkit.support.json_data import digest, leaves

# Before format 4, only a driver's name told whether it reads prose.
SCRIPT_DRIVERS = ("scripted", "replay")

# Columns whose value is evident for rows that were written without them, as SQL.
EVIDENT = {
    "attempts": {
        "failure": """coalesce(failure, CASE WHEN status IN ('limit', 'unsupported') THEN status
            WHEN status = 'failed' THEN 'unknown' END)""",
        "reads_prose": f"coalesce(reads_prose, driver NOT IN {SCRIPT_DRIVERS})",
        "recheck": "coalesce(recheck, false)",
    },
    "sent": {"driver": "coalesce(driver, 'model')"},
}

_NO_ORIGIN = "seed "
_COLUMNS = [(table, field.name, str(field.type)) for table, schema in TABLES.items() for field in schema]
_MARK = f".schema-{zlib.crc32(repr(_COLUMNS).encode()):08x}"


def in_todays_schema(rows: pa.Table, table: str) -> pa.Table:
    """The rows with today's columns. Those that they lack, nested ones too, are null or have their evident value."""
    schema = TABLES[table]
    lacking = set(schema.names) - set(rows.schema.names)
    columns = [pa.nulls(len(rows), f.type) if f.name in lacking else rows[f.name].cast(f.type) for f in schema]
    rows = pa.table(columns, schema=schema)
    for name, value in EVIDENT.get(table, {}).items():
        if name in lacking:
            import duckdb  # slow to import, and only old files need it

            with duckdb.connect() as database:
                filled = database.from_arrow(rows).project(value).to_arrow_table()[0]
            rows = rows.set_column(schema.get_field_index(name), name, filled.cast(schema.field(name).type))
    return rows


def origin_of(run: Row) -> str:
    """Which store a run was made in. Before format 3, only another seed or a merge shows that it was another."""
    return run.get("origin") or f"{_NO_ORIGIN}{json.loads(run.get('config') or '{}').get('seed')}"


def with_origins(path: Path, runs: Sequence[Row]) -> bytes:
    """A file of `runs`, rewritten for another store. Runs without an origin get one from their study's `runs`."""
    source = digest(sorted({run["run_id"] for run in runs}))[:12]
    rows = in_todays_schema(open_file(path).read(use_threads=False), "runs").to_pylist()
    marked = [row | {"origin": row["origin"] or f"{origin_of(row)} of {source}"} for row in rows]
    return to_parquet("runs", [pa.Table.from_pylist(marked, TABLES["runs"])])


def stored_folder(run: Row) -> Path | None:
    """Where the run's project was. Format 1 does not say."""
    return Path(json.loads(run["spec"])["folder"]) if run["spec"] else None


def refuse_old_study(runs: Sequence[Row]) -> None:
    """Refuse to add trials or gradings to a study of format 1 or 2, unless release 0.3.0 has taken it over."""
    if runs and (not runs[0]["spec"] or all(origin_of(run).startswith(_NO_ORIGIN) for run in runs)):
        release, mend = ("0.2.0", ", or first resume it once with evalkit 0.3.0") if runs[0]["spec"] else ("0.1.0", "")
        raise EvalkitError(
            f"Study {runs[0]['study']} was begun by evalkit {release}. It can be compared, shown and queried, but not "
            f"resumed, extended or graded again. Start a new study under another name{mend}."
        )


def is_same_sent(stored: str, sent: str) -> bool:
    """Whether two `sent` texts match, ignoring the empty `properties` that format 4 began to send to OpenAI."""
    return stored.replace(',"properties":{}', "") == sent.replace(',"properties":{}', "")


def edited_before_format_4(variant: Row, project: Path) -> Iterator[str]:
    """The files that a stored variant's settings name, and whose text is no longer among its stored texts."""
    texts = {each.strip() for each in leaves(json.loads(variant["settings"] or "{}")).values() if isinstance(each, str)}
    if not texts or any(REDACTED in text for text in texts):
        return
    for key, value in leaves(json.loads(variant["config"] or "{}")).items():
        key, names = key.removeprefix("variant."), []
        if key in ("description", "instructions") and isinstance(value, str):
            names = [value, *(f"experiments/texts/{name}" for name in (f"{key}/{value}.md", f"{value}.md"))]
        elif key.endswith((".file", "output.function")) and not key.startswith("server.") and isinstance(value, str):
            names = [value.rpartition(":")[0] if key.endswith("function") else value]
        if name := next((name for name in names if (project / name).is_file()), None):
            with suppress(EvalkitError):
                if read_text(project / name).strip() not in texts:
                    yield os.path.relpath(project / name, project)


def mark_if_new(folder: Path) -> None:
    """Mark a study as up to date before its first file is written, which spares it an upgrade."""
    if not folder.is_dir():
        publish(folder / _MARK, b"")


def upgrade(root: Path, study: str) -> None:
    mark = study_folder(root, study) / _MARK
    if mark.exists():
        return
    open_missing_accounts(root, study, despite_vanishing(partial(_cost_by_run, root, study)))
    for table in TABLES:
        despite_vanishing(partial(_upgrade_table, root, study, table))
    publish(mark, b"")


def _cost_by_run(root: Path, study: str) -> dict[str, float]:
    """In format 1, the attempts' costs are the only record of spending."""
    files = map(open_file, sound_files(root, study, "attempts"))
    rows = (row for file in files for row in file.read(["attempt_id", "run_id", "cost_usd"]).to_pylist())
    costs: defaultdict[str, float] = defaultdict(float)
    for row in {row["attempt_id"]: row for row in rows}.values():
        costs[row["run_id"]] += row["cost_usd"] or 0
    return costs


def _upgrade_table(root: Path, study: str, table: str) -> None:
    folder = study_folder(root, study)
    # Last name first: DuckDB and pandas take the first file's columns, and DuckDB needs every other file to have them.
    for stem, paths in reversed(list_files(root, study, table).items()):
        source = sound_one(root, study, paths)
        sound = [path for path in paths if is_sound(path)]  # a damaged one is left for `repair`
        if any(open_file(path).schema_arrow != TABLES[table] for path in sound):
            new_stem = f"{stem}-upgraded" if table == "attempts" else stem  # it sorts after the old name
            written = write_file(folder, table, new_stem, rewritten(source, table))
            for path in reversed(sound):  # the copy first
                if path not in written:
                    delete(path)
        elif has_copy(table, stem) and len(paths) == 1:
            write_copy(folder, table, stem, source.read_bytes())


def rewritten(path: Path, table: str) -> bytes:
    file = open_file(path)
    groups = (file.read_row_group(index, use_threads=False) for index in range(file.num_row_groups))
    return to_parquet(table, (in_todays_schema(group, table) for group in groups))
