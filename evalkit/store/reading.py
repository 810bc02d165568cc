"""Finding and reading a study's sound files."""

import hashlib
from collections import defaultdict
from collections.abc import Container, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.store.damage import Damaged, repair_command, warn_of_damage
from evalkit.store.disk import despite_vanishing, names_in
from evalkit.store.folders import COPIES, DAMAGED, parquet_names, study_folder
from evalkit.store.integrity import is_sound, seal_of, stem_of
from evalkit.store.schema import EVIDENT, TABLES
from evalkit.store.spending import balances
from evalkit.support.paths import user_path

PAID_TABLES = ("attempts", "regrades")


def refuges() -> Path:
    """Where rows wait that a store could not take. Trials are denied `~/.cache`, and a cluster's nodes share it."""
    return user_path("~/.cache/evalkit/unstored")


def refuge(root: Path, study: str) -> Path:
    """Named for the study's first run, so it follows a store that is moved, and no later study of that name gets it."""
    identity = str(study_folder(root, study).resolve())
    with suppress(Damaged):
        for run in _rows(root, study, "runs")[:1]:
            identity = run["run_id"]
    return refuges() / study_folder(root, study).name / hashlib.sha256(identity.encode()).hexdigest()[:16]


def list_files(root: Path, study: str, table: str, known: Container[str] = ()) -> dict[str, list[Path]]:
    """Each stem that is not `known`, oldest first, with its file and copy. The one to read by choice comes first."""
    folder = study_folder(root, study)
    places = [folder / COPIES / table, folder / table]  # a file is written before its copy, and removed after it
    if table in PAID_TABLES and has_refuge(root, study):
        places.insert(0, refuge(root, study) / table)
    found: defaultdict[str, list[Path]] = defaultdict(list)
    for place in places:
        for name in parquet_names(place):
            if (stem := stem_of(name)) not in known:
                found[stem].insert(0, place / name)
    return {stem: sorted(found[stem], key=lambda path: seal_of(path) is None) for stem in sorted(found)}


def has_refuge(root: Path, study: str) -> bool:
    """A quick look, which may also find that of another store's study with this name."""
    try:
        return (refuges() / study_folder(root, study).name).is_dir()
    except OSError:  # a home folder that may not be read
        return False


def sound_one(root: Path, study: str, paths: Sequence[Path]) -> Path:
    """Of a file and its copy. Raises OSError if one has vanished."""
    folder, table = study_folder(root, study), paths[0].parent.name
    if table == "attempts" and is_sound(paths[0]):
        sound, broken = [paths[0]], []  # these are large, so only `repair` checks the copy as well
    else:
        sound = [path for path in paths if is_sound(path, seal_of(paths[0]))]
        broken = [path for path in paths if path not in sound]
    if not sound:
        raise Damaged(f"Damaged in the store: {broken[0]}. To salvage it, run: {repair_command(root, study)}")
    if all(path.parent == folder / COPIES / table for path in paths):
        broken.append(folder / table / paths[0].name)
    for path in broken:
        warn_of_damage(
            f"{path} is damaged or missing. Nothing is lost, since it was kept twice. "
            f"To restore it, run: {repair_command(root, study)}"
        )
    return sound[0]


def sound_files(root: Path, study: str, table: str) -> list[Path]:
    """A listing that overlaps a compaction can miss both the old files and the new, so take two that agree."""

    def find() -> list[Path]:
        files = list_files(root, study, table)
        while table == "attempts" and (more := list_files(root, study, table, known=files)):
            files |= more
        return [sound_one(root, study, paths) for paths in files.values()]

    return despite_vanishing(find)


def open_file(path: Path) -> pq.ParquetFile:
    """From memory, so that it stays readable when another host removes it."""
    return pq.ParquetFile(pa.BufferReader(path.read_bytes()))


def in_todays_schema(rows: pa.Table, table: str) -> pa.Table:
    """Columns and nested fields that the rows lack become null, or their evident value."""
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


def stored_rows(root: Path, study: str, table: str) -> list[dict[str, Any]]:
    """A table of settings, oldest file first, for a run to build on. No rows of `runs` means that the study is new."""
    rows = _rows(root, study, table)
    if table in ("runs", "definitions") and are_lost(root, study, table):
        raise Damaged(lost_settings(root, study, table))
    return rows


def are_lost(root: Path, study: str, table: str) -> bool:
    """Whether a repair could not restore one of the table's files, or trials are left with no run at all."""
    set_aside = {stem_of(name) for name in names_in(study_folder(root, study) / DAMAGED / table)}
    has_run = table == "runs" and bool(list_files(root, study, "attempts") or balances(root, study))
    stems = list_files(root, study, table).keys()  # listed last, since a run is stored before its trials
    return bool(set_aside - stems) or (has_run and not stems)


def lost_settings(root: Path, study: str, table: str) -> str:
    return (
        f"Study {study} has lost settings from {study_folder(root, study) / table}, so no trial can be added to it. "
        "Its trials can still be queried. Put the files back from a backup, or start a study under another name."
    )


def _rows(root: Path, study: str, table: str) -> list[dict[str, Any]]:
    def read() -> list[dict[str, Any]]:
        parts = [open_file(path).read(use_threads=False) for path in sound_files(root, study, table)]
        return [row for part in parts for row in in_todays_schema(part, table).to_pylist()]

    return despite_vanishing(read)
