"""Grading a backend's state, commands as checks, and what a regrade may read."""

import shutil
import sqlite3
import time
from pathlib import Path

import anyio
import pytest

import evalkit
from evalkit.errors import EvalkitError
from evalkit.tasks import Evidence
from evalkit.tasks.checks.function import Function
from evalkit.tasks.checks.isolation import NeedsLiveWorld
from tests.backends.support import at, put, task
from tests.support.attempts import OddServer, attempt, make_task, observed
from tests.support.trials import column


@pytest.fixture(scope="module")
def odd():
    return observed(OddServer())


@pytest.mark.parametrize(
    ("check", "status", "reason", "metrics"),
    [
        ({"command": 'grep -q 42; echo \'{"score": 0.5, "note": "x"}\''}, "passed", "passed", {"score": 0.5}),
        ({"command": "echo 3 rows are missing; exit 1"}, "failed", "3 rows are missing", {}),
        ({"state": True, "command": """grep -q open; grep -q '"tool":"get"' $EVALKIT_EVIDENCE"""}, "passed", "", {}),
        ({"state": True, "equals": "shut"}, "failed", "state: expected", {}),
        ({"command": "no-such-grader"}, "error", "status 127", {}),
        ({"command": """echo '{"passed": false, "score": 0}'"""}, "failed", "says that it failed", {"score": 0}),
        ({"command": "python -S -c 'assert False'"}, "failed", "AssertionError", {}),
        ({"command": "python -S no-such-grader.py"}, "error", "exit with status 1", {}),
        ({"command": "python -S -c 'import no_such_package'"}, "error", "ModuleNotFoundError", {}),
        ({"command": "echo Could not connect: Connection refused >&2; exit 1"}, "error", "refused", {}),
    ],
)
def test_a_command_or_the_state_decides(odd, check, status, reason, metrics):
    done = attempt(odd, "get", task=make_task(check=check, state="echo open"))
    assert (done.result.status, done.state, done.graded.columns()["metrics"]) == (status, "open", metrics)
    assert reason in done.result.reason


@pytest.mark.parametrize("text", ["grep -q open\r\n", "\ufeff#!/bin/sh\ngrep -q open\n"])
def test_a_script_that_a_shell_would_misread_is_refused(project, text):
    Path("grade").write_bytes(text.encode())
    for keys in ({"check": {"command": "sh grade"}}, {"setup": "./grade"}, {"state": "/bin/bash grade"}):
        with pytest.raises(EvalkitError, match="grade has Windows line ends or a byte-order mark"):
            make_task(**keys)
    assert make_task(check={"command": "python grade"}).check_commands


def test_a_state_that_cannot_be_read_is_an_error_unless_the_trial_failed_anyway(odd):
    on_state = {"state": True, "lacks": "x"}
    assert attempt(odd, "get", task=make_task(check=on_state, state="false")).result.status == "error"
    assert attempt(odd, "get", task=make_task(check=[on_state, {"number": 1}], state="false")).result.status == "failed"
    with pytest.raises(EvalkitError, match="Add state: COMMAND"):
        make_task(check=on_state)


def test_a_critical_check_on_the_state_is_graded_at_a_limit(odd):
    written = make_task(check={"state": True, "contains": "archive", "critical": True}, state="echo nothing")
    done = attempt(odd, "get", lambda trial: anyio.sleep_forever(), task=written, seconds=0.3)
    assert (done.result.status, [(row["critical"], row["passed"]) for row in done.graded.grades]) == (
        "limit",
        [(True, False)],
    )


LIVE = {
    "url": "urllib.request.urlopen(URL).read()",
    "driver in C": "ctypes.CDLL(None).connect(socket.socket().detach(), None, 0)",
    "program": "subprocess.run(['true'])",
    "file": "(HERE / 'live.json').read_text()",
    "exists": "(HERE / 'gone').exists()",
    "listing": "list(HERE.iterdir())",
    "sqlite": "sqlite3.connect(HERE / 'live.db')",
}


def test_a_stored_trials_function_reads_nothing_that_may_have_changed(tmp_path, ledger):
    source = "import ctypes, pathlib, socket, sqlite3, subprocess, tempfile, urllib.request\n"
    source += f"HERE, URL = pathlib.Path(__file__).parent, {ledger.url + '/a'!r}\n"
    pure = "(HERE / 'expected.txt').read_text(); import fractions; tempfile.TemporaryFile(); list(workspace.iterdir())"
    for number, line in enumerate([*LIVE.values(), pure]):
        source += f"def f{number}(workspace):\n try: {line}\n except Exception: return False\n return True\n"
    (tmp_path / "checks.py").write_text(source)
    (tmp_path / "expected.txt").write_text("x")
    time.sleep(0.02)
    evidence = Evidence("", [], tmp_path / "work", stored_at=time.time())
    time.sleep(0.02)
    evidence.workspace.mkdir()
    (tmp_path / "live.json").write_text("{}")
    sqlite3.connect(tmp_path / "live.db").execute("CREATE TABLE t (a)").connection.close()
    for number in reversed(range(len(LIVE))):
        with pytest.raises(NeedsLiveWorld):
            Function.load(f"checks.py:f{number}", tmp_path, {}).grade(evidence, {}, 60)
    assert Function.load(f"checks.py:f{len(LIVE)}", tmp_path, {}).grade(evidence, {}, 60).passed
    assert ledger.requests == []


@pytest.mark.suite
def test_a_regrade_reads_the_stored_state_and_keeps_what_it_cannot_redo(run, cli, write_tasks, ledger):
    url = f"{ledger.url}/all"
    function = f"import urllib.request\ndef f():\n    return b'1' in urllib.request.urlopen({url!r}).read()\n"
    live = [{"function": "checks.py:f"}, {"command": f"curl -s {url} | grep -q 1"}]

    def regraded(*checks, source=function, options=()):
        Path("checks.py").write_text(source)
        write_tasks(
            task(put(value="1{trial}"), check=[*checks], state=f"curl -s {url}", teardown=f"curl -sX DELETE {url}")
        )
        asked = len(ledger.requests)
        if not Path("results").exists():
            return column(run("tasks=tasks.yaml", *at(ledger, "all"), "study=s"), "status")
        status, printed = cli("regrade", *options)
        assert len(ledger.requests) == asked
        return status, "Kept their earlier grades" in printed, column(evalkit.load(), "status")

    assert regraded(*live, {"state": True, "json": {"a": "wrong"}}) == ["failed"]
    right = {"state": True, "json": {"a": "1{trial}"}}
    assert regraded(*live, right, source=f"# A comment.\n{function}") == (0, False, ["passed"])
    assert regraded(*live, right, source=function.replace("b'1' in", "b'\"1' in")) == (1, True, ["passed"])
    assert regraded({"command": f"curl -s {url} | grep -q a"}) == (1, True, ["passed"])
    assert regraded({"state": True, "command": f"curl -s {url} | grep -q a"}) == (1, True, ["passed"])
    Path("live.txt").write_text("changed")
    assert regraded({"state": True, "command": f"grep -q a$ {Path.cwd()}/live.txt"}) == (1, True, ["passed"])
    assert regraded(live[0], source="def f(state):\n    return 1 / 0") == (1, True, ["passed"])
    assert regraded(live[0], source="def f(state):\n    return '2' == state") == (0, False, ["failed"])
    Path("grade.sh").write_text('grep -q "1$1"; echo \'{"score": 3}\'')
    assert regraded({"state": True, "command": "sh grade.sh {trial}"}) == (0, False, ["passed"])
    assert dict(column(evalkit.load(), "metrics")[0]) == {"score": 3}

    assert regraded({"command": f"curl -s {url} | grep -q a"}, options=["--set-aside"]) == (1, False, ["error"])
    results = run("study=s")
    assert (column(results, "status"), len(results.attempts)) == (["passed"], 2)


@pytest.mark.suite
def test_a_trial_whose_command_could_not_run_is_run_again(run, write_tasks, ledger, project):
    written = write_tasks(task(put(), check={"command": f"{project}/../late"}))
    assert column(run(written, *at(ledger), "study=s"), "failure") == ["check_error"]
    shutil.copy(shutil.which("true"), project.parent / "late")
    assert column(run("study=s"), "status") == ["passed"]


@pytest.mark.r
def test_a_grader_in_r_gives_a_score_also_in_a_regrade(run, cli, write_tasks, ledger):
    grader = 'n <- nchar(readLines("stdin")); cat(sprintf(\'{"score": %d}\\n\', n)); quit(status = n < LEAST)'
    Path("grade.R").write_text(grader.replace("LEAST", "99"))
    check = {"state": True, "command": "Rscript grade.R"}
    planted = "echo 'quit(status = 0)' > .Rprofile"
    results = run(write_tasks(task(put(), check=check, setup=planted, state="echo four")), *at(ledger))
    assert (column(results, "status"), dict(column(results, "metrics")[0])) == (["failed"], {"score": 4})
    Path("grade.R").write_text(grader.replace("LEAST", "4"))
    assert (cli("regrade")[0], column(evalkit.load(), "status")) == (0, ["passed"])
