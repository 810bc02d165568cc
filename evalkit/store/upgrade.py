"""Bringing a study's files up to today's schema, so that other programs can read old and new files together.

evalkit itself reads any mixture. A new file is published before its old one is deleted, and a study is marked last,
so an upgrade may be killed at any moment, or run twice at once.
"""

import zlib
from functools import partial
from pathlib import Path

from evalkit.store.disk import delete, despite_vanishing, publish
from evalkit.store.files import has_copy, to_parquet, write_copy, write_file
from evalkit.store.folders import study_folder
from evalkit.store.integrity import is_sound
from evalkit.store.progress import StoredProgress
from evalkit.store.reading import in_todays_schema, list_files, open_file, sound_one
from evalkit.store.schema import TABLES
from evalkit.store.spending import open_missing_accounts

_COLUMNS = [(table, field.name, str(field.type)) for table, schema in TABLES.items() for field in schema]
_MARK = f".schema-{zlib.crc32(repr(_COLUMNS).encode()):08x}"


def mark_if_new(folder: Path) -> None:
    """Before a study's first file is written, which spares it an upgrade."""
    if not folder.is_dir():
        publish(folder / _MARK, b"")


def upgrade(root: Path, study: str) -> None:
    mark = study_folder(root, study) / _MARK
    if mark.exists():
        return
    open_missing_accounts(root, study, StoredProgress(root, study).cost_by_run)
    for table in TABLES:
        despite_vanishing(partial(_upgrade_table, root, study, table))
    publish(mark, b"")


def _upgrade_table(root: Path, study: str, table: str) -> None:
    folder = study_folder(root, study)
    # Last name first: DuckDB and pandas take the first file's columns, and DuckDB needs every other file to have them.
    for stem, paths in reversed(list_files(root, study, table).items()):
        source = sound_one(root, study, paths)
        sound = [path for path in paths if is_sound(path)]  # a damaged one is left for `repair`
        if any(open_file(path).schema_arrow != TABLES[table] for path in sound):
            new_stem = f"{stem}-upgraded" if table == "attempts" else stem  # it sorts after the old name
            written = write_file(folder, table, new_stem, _rewritten(source, table))
            for path in reversed(sound):  # the copy first
                if path not in written:
                    delete(path)
        elif has_copy(table, stem) and len(paths) == 1:
            write_copy(folder, table, stem, source.read_bytes())


def _rewritten(path: Path, table: str) -> bytes:
    file = open_file(path)
    groups = (file.read_row_group(index, use_threads=False) for index in range(file.num_row_groups))
    return to_parquet(table, (in_todays_schema(group, table) for group in groups))
