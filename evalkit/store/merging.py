"""Joining stores. Files never change, so a merge only copies those that are missing, and can be repeated."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

from evalkit.errors import EvalkitError
from evalkit.redaction import SEALED
from evalkit.store.compaction import compact
from evalkit.store.files import list_files, open_file, sound_one, write_file
from evalkit.store.folders import check_format, store_root, study_folder, study_names
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.schema import TABLES
from evalkit.store.spending import balances, open_missing_accounts, spending_folder
from evalkit.store.upgrade import mark_if_new, rewritten, with_origins
from evalkit.store.writer import StudyWriter, create_store
from evalkit.support.disk import delete, publish
from evalkit.support.json_data import digest

StudyInStore = tuple[Path, str]  # a store, and a study in it


def _studies_in(written: str | Path, scratch: Path) -> list[StudyInStore]:
    """The studies at a path, which is a store or a single study's folder."""
    path = store_root(written)
    if runs := sorted((path / "runs").glob("*.parquet")):
        study = open_file(runs[0]).read(["study"])["study"][0].as_py()
        stand_in = scratch / digest(str(path))  # a store that holds just this study
        study_folder(stand_in, study).parent.mkdir(parents=True, exist_ok=True)
        study_folder(stand_in, study).symlink_to(path)
        return [(stand_in, study)]
    check_format(path)
    return [(path, name) for name in study_names(path)]


def merge(stores: Sequence[str | Path], root: Path) -> dict[str, int]:
    """Copy the stores into `root`, and count each study's new attempts. If namesakes differ, nothing is copied."""
    with TemporaryDirectory() as scratch:
        return _merge([source for each in dict.fromkeys(stores) for source in _studies_in(each, Path(scratch))], root)


def _merge(sources: list[StudyInStore], root: Path) -> dict[str, int]:
    for at, (store, study) in enumerate(sources):
        for other in [root, *(each for each, name in sources[:at] if name == study)]:
            if differing := sorted(set(_conflicts(store, other, study))):
                raise EvalkitError(
                    f"Study {study} in {study_folder(store, study).resolve()} does not match the one in "
                    f"{study_folder(other, study).resolve()}, so nothing was merged. "
                    f"They differ in {', '.join(differing[:8])}{', …' if differing[8:] else ''}."
                )
    create_store(root)
    new = dict.fromkeys((study for _, study in sources), 0)
    for store, study in sources:
        before = len(StoredProgress(root, study))
        _copy(store, StudyWriter(root, study))
        new[study] += len(StoredProgress(root, study)) - before
    return new


def _conflicts(one: Path, other: Path, study: str) -> Iterator[str]:
    def facts(root: Path) -> dict[str, object]:
        found: dict[str, object] = {}
        for row in stored_rows(root, study, "definitions"):
            parts = json.loads(row["parts"])
            # These differ between machines.
            parts |= {name: SEALED for name, part in parts.items() if str(part).startswith(SEALED)}
            # A check may have been mended; each trial's `grader` tells.
            found[f"{row['kind']} {row['name']}"] = parts | {"check": None} if row["kind"] == "task" else parts
        for row in stored_rows(root, study, "variants"):
            found[f"variant {row['variant']}"] = row["fingerprint"], row["presentation"]
        for row in stored_rows(root, study, "sent"):
            found[f"what {row['variant']} sends to {row['model']} ({row['client'] or row['driver']})"] = row["sent"]
        for row in stored_rows(root, study, "searches")[:1]:
            found["their search"] = row["started_at"]
        return found

    ours, theirs = facts(one), facts(other)
    return (name for name in ours.keys() & theirs.keys() if ours[name] != theirs[name])


def _copy(store: Path, writer: StudyWriter) -> None:
    root, study = writer.root, writer.study
    runs = stored_rows(store, study, "runs")
    mark_if_new(writer.folder)
    for table in reversed(TABLES):  # what a row refers to comes first
        for stem, paths in list_files(store, study, table, known=list_files(root, study, table)).items():
            path = sound_one(store, study, paths)
            content = with_origins(path, runs) if table == "runs" else rewritten(path, table)
            write_file(writer.folder, table, stem, content)
    own = {balance.holder: balance for balance in balances(root, study)}
    for balance in balances(store, study):
        if balance.holder not in own or balance.serial > own[balance.holder].serial:
            publish(spending_folder(root, study) / balance.name, b"")
            if balance.holder in own:
                delete(spending_folder(root, study) / own[balance.holder].name)
    open_missing_accounts(root, study, StoredProgress(root, study).cost_by_run)
    compact(writer)
