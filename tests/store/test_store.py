import os
import shutil
import threading
from datetime import datetime, timedelta
from pathlib import Path

import pandas as pd
import pytest

import evalkit
from evalkit.store.compaction import compact
from evalkit.store.folders import table_files
from evalkit.store.progress import StoredProgress
from evalkit.store.writer import StudyWriter, create_store
from tests.support.trials import column

FORMAT_1 = Path(__file__).parent / "format-1"


def attempt(trial, number=1, status="passed", minute=0, **rest):
    row = dict(trial_id=f"t{trial}", attempt_id=f"{trial}-{number}-{minute}", attempt=number, status=status, task="a")
    finished = datetime(2026, 1, 1) + timedelta(minutes=minute)
    return row | dict(variant="baseline", repeat=trial, finished_at=finished, steps=[{"step": 1}], cost_usd=1.0) | rest


@pytest.fixture
def writer(tmp_path):
    create_store(root := tmp_path / "it's a [store]*")
    writer = StudyWriter(root, "../a/b=c é")
    for trial in range(6):
        writer.add("attempts", [attempt(trial)])
    return writer


def is_whole(writer, count=6):
    results = evalkit.load(writer.root, writer.study)
    views = [column(results, "repeat", view) for view in ("trials", "attempts", "calls")]
    return views == [list(range(count))] * 3 and StoredProgress(writer.root, writer.study).priced_usd == count


def test_any_study_name_stays_inside_the_store(writer):
    assert writer.folder.parent == writer.root / "studies"
    assert evalkit.load(writer.root).studies == [writer.study]
    assert is_whole(writer)


def test_the_first_finished_attempt_counts_or_else_the_latest_error(writer):
    racing = [attempt(0, 1, "failed", minute=1), attempt(1, 2, "error", minute=1)]
    writer.add("attempts", [*racing, attempt(6, 1, "error"), attempt(6, 2, "error", minute=1)])
    results = evalkit.load(writer.root)
    assert column(results, "attempt_id")[:2] == ["0-1-0", "1-1-0"]
    assert column(results, "attempt")[6] == 2
    assert (len(results.trials), len(results.calls), len(results.attempts)) == (7, 7, 10)


def test_compaction_keeps_an_open_reader_whole(writer):
    results = evalkit.load(writer.root)
    compact(writer)
    assert len(table_files(writer.root, writer.study, "attempts")) == 1
    assert column(results, "repeat", "calls") == list(range(6))


@pytest.mark.parametrize(("step", "survivals"), [("fsync", 0), ("replace", 0), ("unlink", 0), ("unlink", 3)])
def test_a_compaction_killed_at_any_step_loses_nothing(writer, step, survivals):
    if (child := os.fork()) == 0:
        real, calls = getattr(os, step), iter(range(survivals))
        setattr(os, step, lambda *arguments: os._exit(9) if next(calls, None) is None else real(*arguments))
        compact(writer)
        os._exit(0)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 9
    assert is_whole(writer)
    compact(writer)
    assert is_whole(writer)
    assert len(pd.read_parquet(writer.folder / "attempts")) == 6


def test_compactions_race_with_each_other_and_with_readers(writer):
    for count in range(7, 13):
        writer.add("attempts", [attempt(count - 1)])
        threads = [threading.Thread(target=compact, args=[writer]) for _ in range(2)]
        for thread in threads:
            thread.start()
        assert is_whole(writer, count)
        for thread in threads:
            thread.join()
    assert is_whole(writer, 12)


def test_a_newer_format_is_refused(cli, project):
    shutil.copytree(FORMAT_1, project / "results")
    (project / "results" / "format.json").write_text('{"format": 99}')
    for arguments in (["compare"], ["studies"], ["repeats=1"], ["study=fixture"]):
        status, printed = cli(*arguments)
        assert status == 2
        assert "store format 99" in printed
