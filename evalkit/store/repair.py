"""Repairing a study. A damaged file is set aside in its folder `damaged`, and never destroyed."""

import uuid
import zlib
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from evalkit.errors import EvalkitError
from evalkit.store.disk import delete, despite_vanishing, sync_folder
from evalkit.store.files import to_parquet, write_file
from evalkit.store.folders import COPIES, DAMAGED, study_folder
from evalkit.store.integrity import UNPARSABLE, is_sound, parses, seal_of
from evalkit.store.progress import StoredProgress
from evalkit.store.reading import are_lost, in_todays_schema, list_files
from evalkit.store.schema import ATTEMPTS, TABLES
from evalkit.store.spending import balances, open_missing_accounts

# A trial counts without these, and they make up most of a file.
_DISPENSABLE = {"steps", "transcript", "reply", "kept_files", "grades", "reason", "answer"}

_ONES = 0xFFFFFFFF
_CRC_TABLE = [zlib.crc32(bytes([byte]), _ONES) ^ _ONES for byte in range(256)]
_BY_TOP_BYTE = {entry >> 24: (byte, entry) for byte, entry in enumerate(_CRC_TABLE)}


def with_one_byte_mended(content: bytes, seal: int, table: str) -> bytes | None:
    """The file as it was written, if a single byte has changed.

    The difference between the two checksums is the checksum of the change alone. Running CRC-32 backwards from it
    leaves one byte, the change, at the place where it happened.
    """
    difference = zlib.crc32(content) ^ seal
    for position in reversed(range(len(content))):
        byte, entry = _BY_TOP_BYTE[difference >> 24]
        difference = (difference ^ entry) << 8 | byte
        if difference < 256:
            mended = content[:position] + bytes([content[position] ^ difference]) + content[position + 1 :]
            if parses(mended, table):  # in a large file, other places fit the checksum by chance
                return mended
    return None


@dataclass
class Salvage:
    row_groups: list[pa.Table] = field(default_factory=list)
    lost: int | None = 0  # attempts; None when not even their number can be read
    lost_columns: Counter[str] = field(default_factory=Counter)  # of the attempts that were saved
    lost_usd: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))  # by run, where readable


def salvage_attempts(content: bytes) -> Salvage:
    """Parquet has a checksum for each page, so each column of each row group stands or falls alone."""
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
    done.lost_settings = [table for table in ("runs", "definitions") if are_lost(root, study, table)]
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
        if content := _whole_content(paths, broken, table):
            written = write_file(folder, table, stem, content)
            done.restored.append(name)
        elif table == "attempts":
            salvage = max(map(salvage_attempts, map(_content, broken)), key=lambda each: len(each.row_groups))
            if salvage.row_groups:
                written = write_file(folder, table, stem, to_parquet(table, salvage.row_groups))
            done.salvaged[name] = salvage
        else:
            done.lost[name] = table
        for path in reversed(broken):  # the copy first
            if path not in written:
                delete(path)


def _whole_content(paths: list[Path], broken: list[Path], table: str) -> bytes | None:
    for path in paths:
        if path not in broken:
            return path.read_bytes()
    for path in broken:
        if (seal := seal_of(path)) is not None and (mended := with_one_byte_mended(_content(path), seal, table)):
            return mended
    return None


def _content(path: Path) -> bytes:
    with suppress(OSError):  # the disk itself may fail to read it
        return path.read_bytes()
    return b""


def _set_aside(path: Path, folder: Path) -> None:
    """As a second name for the file, so that the study still counts as damaged if the repair is killed here."""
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
