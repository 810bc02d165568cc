import errno
import os
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit.errors import EvalkitError, StoreWarning
from evalkit.store.compaction import compact
from evalkit.store.files import Damaged, open_file
from evalkit.store.folders import table_files
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.spending import Account, Spending, balances
from evalkit.store.writer import ResultLost, StudyWriter, create_store
from tests.support.store_fixtures import FORMAT_1, changed_views
from tests.support.stores import Study

pytestmark = pytest.mark.filterwarnings("error::evalkit.errors.StoreWarning")

TABLES = ["attempts", "runs", "variants", "definitions", "sent"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def old(project):
    return shutil.copytree(FORMAT_1, project / "results")


@pytest.fixture
def study(project):
    """Four trials of a dollar each, in a file each."""
    study = Study(project / "results")
    study.trial("v", "t0", cost_usd=1.0).save(tasks=["t0", "t1", "t2", "t3"])
    for number in (1, 2, 3):
        study.writer.add("attempts", [attempt(study, number)])
    Account(study.root, "study", "run-1", "process").settle(spent_usd=4)
    return study


def attempt(study, number):
    return study.trial("v", f"t{number}", cost_usd=1.0, run_id="run-1").pending.pop()


def flip(path, position):
    content = bytearray(path.read_bytes())
    content[position] ^= 4
    path.write_bytes(content)


def wipe_column(path, name):
    group = open_file(path).metadata.row_group(0)
    column = next(c for c in map(group.column, range(group.num_columns)) if c.path_in_schema == name)
    end = (column.dictionary_page_offset or column.data_page_offset) + column.total_compressed_size
    content = path.read_bytes()
    path.write_bytes(content[: end - 8] + b"\xaa" * 8 + content[end:])


def spent(root, study):
    return Spending.of(balances(root, study), StoredProgress(root, study).cost_by_run).spent_usd


@pytest.mark.parametrize("damage", [lambda path: path.write_bytes(path.read_bytes()[:99]), Path.unlink])
def test_a_bad_file_with_a_copy_costs_nothing_and_is_named(cli, old, damage):
    create_store(old)
    paths = [table_files(old, "fixture", table)[0] for table in TABLES]
    for path in paths:
        damage(path)
    with pytest.warns(StoreWarning, match="evalkit repair --study=fixture"):
        found = changed_views(old, FORMAT_1), len(stored_rows(old, "fixture", "runs")), spent(old, "fixture")
    assert found == ([], 2, pytest.approx(0.03))
    status, printed = cli("studies")
    assert (status, [printed.count(path.name[:30]) for path in paths]) == (0, [1] * 5)
    status, printed = cli("repair")
    assert (status, printed.count("restored whole")) == (0, 5)
    assert all(path.exists() for path in paths)
    assert cli("repair") == (0, "No damage found.\n")


def test_a_flipped_bit_in_a_file_without_a_copy_is_named_and_the_file_is_kept(cli, old):
    flip(path := table_files(old, "fixture", "attempts")[0], 3000)
    damaged = path.read_bytes()
    for read in (lambda: evalkit.load(old), lambda: StoredProgress(old, "fixture")):
        with pytest.raises(Damaged, match=f"{path.name}.*evalkit repair --study=fixture"):
            read()
    assert "24 of 24 attempts saved." in cli("repair")[1]  # the bit lay outside the data
    assert changed_views(old, FORMAT_1) == []
    assert [path.read_bytes() for path in old.glob("studies/fixture/damaged/*/*")] == [damaged]


@pytest.mark.parametrize(
    ("column", "left", "said"),
    [("transcript", 24, "24 of 24 attempts saved, 24 without the column transcript"), ("status", 0, "0 of 24")],
)
def test_wider_damage_keeps_what_can_be_read_and_the_spending(cli, old, column, left, said):
    wipe_column(table_files(old, "fixture", "attempts")[0], column)
    status, printed = cli("repair")
    assert (status, said in printed, "again: evalkit study=fixture" in printed) == (1, True, not left)
    assert evalkit.load(old).rows("SELECT count(*) AS n, count(not_kept) AS marked FROM attempts") == [
        {"n": left, "marked": left}
    ]
    assert spent(old, "fixture") == pytest.approx(0.03)


def test_a_bad_attempt_costs_one_trial_and_other_studies_open(cli, study):
    Study(study.root, "other").outcomes("v", "PF").save()
    (path := table_files(study.root, "study", "attempts")[2]).write_bytes(b"")
    compact(study.writer)
    with pytest.warns(StoreWarning, match=f"Study study is left out.*{path.name}"):
        results = evalkit.load()
    assert (results.studies, len(results.trials)) == (["other"], 2)
    status, printed = cli("studies")
    assert (status, path.name in printed, "other" in printed) == (0, True, True)
    assert cli("repair")[0] == 1
    assert evalkit.load(study="study").rows("SELECT task FROM unfinished") == [{"task": "t2"}]
    assert spent(study.root, "study") == 4


@pytest.mark.parametrize("how", ["moved away", "emptied"])
def test_a_study_that_has_lost_its_runs_is_not_taken_for_a_new_one(cli, old, how):
    if how == "moved away":
        shutil.rmtree(old / "studies" / "fixture" / "runs")
    else:
        table_files(old, "fixture", "runs")[1].write_bytes(b"")
    for command, expected in (("repair", 1), ("study=fixture", 2), ("studies", 0)):
        status, printed = cli(command)
        assert (status, "has lost settings" in printed) == (expected, True)
    assert len(evalkit.load(old).trials) == 16
    shutil.copytree(FORMAT_1 / "studies/fixture/runs", old / "studies/fixture/runs", dirs_exist_ok=True)
    assert len(stored_rows(old, "fixture", "runs")) == 2


@pytest.mark.parametrize("table", ["variants", "sent"])
def test_a_flipped_bit_in_a_file_without_a_seal_is_named(old, table):
    path = table_files(old, "fixture", table)[0]
    flip(path, path.read_bytes().index(b"fixture"))
    with pytest.raises(Damaged, match=path.name):
        evalkit.load(old)


def test_a_key_stays_taken_while_its_copy_is_sound_and_a_removed_file_stays_away(study):
    (path := study.writer.keyed_path("variants", "v")).unlink()
    with pytest.warns(StoreWarning):
        assert study.writer.add_once("variants", "v", {"variant": "another"})["variant"] == "v"
    study.writer.remove(path)
    assert stored_rows(study.root, "study", "variants") == []


def test_a_bad_format_file_stops_nothing(cli, study):
    (study.root / "format.json").write_bytes(b"\0")
    status, printed = cli("studies")
    assert (status, "format.json is damaged" in printed) == (0, True)
    assert cli("repair")[0] == 0
    assert len(evalkit.load().trials) == 4


def test_a_stale_nfs_handle_is_no_damage(study, monkeypatch):
    real, failures = Path.open, []

    def open_(path, *arguments, **options):
        if path.parent.name == "attempts" and failures:
            raise OSError(failures.pop(), "Stale file handle", str(path))
        return real(path, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_)
    for read in (lambda: StoredProgress(study.root, "study").finished, lambda: evalkit.load().trials):
        failures += [errno.ESTALE] * 2
        assert (len(read()), failures) == (4, [])
    failures += [errno.ESTALE]
    compact(study.writer)
    assert (len(evalkit.load().trials), failures) == (4, [])


def fill_disk(monkeypatch, is_full):
    real = os.replace

    def replace(source, target):
        if is_full(target):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        real(source, target)

    monkeypatch.setattr(os, "replace", replace)


def test_the_reserve_takes_a_trial_when_every_disk_is_full(study, monkeypatch):
    with study.writer.reserving_space():
        fill_disk(monkeypatch, lambda target: (study.writer.folder / ".reserve").exists())
        with pytest.raises(EvalkitError, match=r"No space left.*was stored"):
            study.writer.add("attempts", [attempt(study, 4)])
    assert len(table_files(study.root, "study", "attempts")) == 5


def test_a_trial_that_the_store_cannot_take_waits_at_home_and_follows_the_store(study, home, monkeypatch, project):
    with monkeypatch.context() as patch:
        fill_disk(patch, lambda target: not target.is_relative_to(home))
        with pytest.raises(EvalkitError, match=f"No space left.*kept in {home}/.cache"):
            study.writer.add("attempts", [attempt(study, 4)])
        compact(study.writer)
        assert len(StoredProgress(study.root, "study").finished) == len(evalkit.load().trials) == 5
        fill_disk(patch, lambda target: True)
        with pytest.raises(ResultLost, match="is lost"):
            study.writer.add("attempts", [attempt(study, 5)])

    moved = study.root.rename(project / "roomy")
    assert len(Study(study.root).trial("v", "t0").save(run_id="unrelated").trials) == 1
    create_store(moved)
    assert len(table_files(moved, "study", "attempts")) == 5
    assert list((home / ".cache/evalkit/unstored").iterdir()) == []
    compact(StudyWriter(moved, "study"))
    assert len(evalkit.load(moved).trials) == 5
