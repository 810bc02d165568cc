"""Repairing a study: a bad file is restored from its copy, or else its readable attempts are salvaged.

A damaged file is set aside in the study's folder `damaged`, and never destroyed.
"""

import uuid
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.store.files import UNPARSABLE, is_sound, list_files, to_parquet, write_file
from evalkit.store.folders import COPIES, DAMAGED, study_folder
from evalkit.store.progress import StoredProgress, has_lost
from evalkit.store.schema import ATTEMPTS, TABLES
from evalkit.store.spending import balances, open_missing_accounts
from evalkit.store.upgrade import in_todays_schema
from evalkit.support.disk import delete, despite_vanishing, sync_folder

# A trial still counts without these columns, and they make up most of a file.
_DISPENSABLE = {"steps", "transcript", "reply", "kept_files", "grades", "reason", "answer"}


@dataclass
class Salvage:
    """What can still be read of a damaged file of attempts."""

    row_groups: list[pa.Table] = field(default_factory=list)
    lost: int | None = 0  # attempts; None when not even their number can be read
    lost_columns: Counter[str] = field(default_factory=Counter)  # of the attempts that were saved
    lost_usd: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # by run, where readable


@dataclass
class Repair:
    """What was done to one study. Files are named by their path in its folder."""

    restored: list[str] = field(default_factory=list)  # whole
    salvaged: dict[str, Salvage] = field(default_factory=dict)  # files of attempts
    lost: dict[str, str] = field(default_factory=dict)  # other files, with their table
    lost_settings: list[str] = field(default_factory=list)  # tables without which the study cannot go on
    may_have_spent_more: bool = False


def repair(root: Path, study: str) -> Repair:
    done = Repair()
    had_accounts = bool(balances(root, study))
    for table in reversed(TABLES):  # settings first
        despite_vanishing(partial(_repair_table, root, study, table, done))
    if done.salvaged:
        spent = StoredProgress(root, study).cost_by_run
        for salvage in done.salvaged.values():
            for run_id, usd in salvage.lost_usd.items():
                spent[run_id] += usd
            if salvage.lost != 0 and not salvage.lost_usd and not had_accounts:
                done.may_have_spent_more = True
        open_missing_accounts(root, study, spent)
    done.lost_settings = [table for table in ("runs", "definitions") if has_lost(root, study, table)]
    return done


def _repair_table(root: Path, study: str, table: str, done: Repair) -> None:
    folder = study_folder(root, study)
    for stem, paths in list_files(root, study, table).items():
        broken = [path for path in paths if not is_sound(path)]
        is_missing = all(path.parent == folder / COPIES / table for path in paths)
        if not broken and not is_missing:
            continue
        first = (broken or paths)[0]
        name = str(first.relative_to(folder)) if broken and first.is_relative_to(folder) else f"{table}/{first.name}"
        for path in broken:
            _set_aside(path, folder / DAMAGED / table)
        written = []
        if sound := [path for path in paths if path not in broken]:
            written = write_file(folder, table, stem, sound[0].read_bytes())
            done.restored.append(name)
        elif table == "attempts":
            salvage = max(map(_salvage, map(_content, broken)), key=lambda each: len(each.row_groups))
            if salvage.row_groups:
                written = write_file(folder, table, stem, to_parquet(table, salvage.row_groups))
            done.salvaged[name] = salvage
        else:
            done.lost[name] = table
        for path in reversed(broken):  # the copy first
            if path not in written:
                delete(path)


def _content(path: Path) -> bytes:
    with suppress(OSError):  # the disk itself may fail to read it
        return path.read_bytes()
    return b""


def _set_aside(path: Path, folder: Path) -> None:
    """Keep a damaged file in `folder`. It stays in place too, so a repair that is killed here hides no damage."""
    target = folder / f"{path.name}.{uuid.uuid4().hex[:8]}"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            target.hardlink_to(path)
        except OSError:  # it is on another disk
            target.write_bytes(path.read_bytes())
        sync_folder(folder)
    except OSError as error:
        raise EvalkitError(f"Cannot write to {folder}: {error.strerror}.") from error


def _salvage(content: bytes) -> Salvage:
    """Read what is sound. Parquet has a checksum for each page, so each column of a row group stands or falls alone."""
    try:
        file = pq.ParquetFile(pa.BufferReader(content), page_checksum_verification=True)
        names = file.schema_arrow.names
    except UNPARSABLE:
        return Salvage(lost=None)
    if not set(names) <= set(ATTEMPTS.names):
        return Salvage(lost=None)
    salvage, lost = Salvage(), 0
    for index in range(file.num_row_groups):
        count = file.metadata.row_group(index).num_rows
        columns = _readable_columns(file, index, count)
        unreadable = set(names) - columns.keys()
        if unreadable <= _DISPENSABLE:
            if unreadable:
                columns["not_kept"] = pa.array([f"{', '.join(sorted(unreadable))}: lost to a damaged file"] * count)
            salvage.row_groups.append(in_todays_schema(pa.table(columns), "attempts"))
            salvage.lost_columns.update(dict.fromkeys(unreadable, count))
            continue
        lost += count
        if {"run_id", "cost_usd"} <= columns.keys():
            for run_id, usd in zip(columns["run_id"].to_pylist(), columns["cost_usd"].to_pylist(), strict=True):
                salvage.lost_usd[run_id] += usd or 0
    salvage.lost = lost
    return salvage


def _readable_columns(file: pq.ParquetFile, row_group: int, count: int) -> dict[str, pa.ChunkedArray]:
    columns = {}
    for name in file.schema_arrow.names:
        with suppress(*UNPARSABLE):
            column = file.read_row_group(row_group, [name], use_threads=False)[0].cast(ATTEMPTS.field(name).type)
            column.validate(full=True)
            if len(column) == count:
                columns[name] = column
    return columns
