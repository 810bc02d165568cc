"""Repairing a study. A damaged file is set aside in its folder `damaged`, and never destroyed."""

import uuid
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.store.disk import delete, despite_vanishing, sync_folder
from evalkit.store.files import to_parquet, write_file
from evalkit.store.folders import COPIES, DAMAGED, study_folder
from evalkit.store.integrity import is_sound, seal_of
from evalkit.store.progress import StoredProgress
from evalkit.store.reading import are_lost, list_files
from evalkit.store.salvage import Salvage, salvage_attempts, with_one_byte_mended
from evalkit.store.schema import TABLES
from evalkit.store.spending import balances, open_missing_accounts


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
