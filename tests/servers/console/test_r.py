import shutil
from pathlib import Path

import pytest

from evalkit.servers.console import server
from tests.support.trials import column, presentations, task

pytestmark = pytest.mark.r


def test_a_three_language_study_passes(run):
    results = run("languages=[r,python,sql],r", "variant=baseline")
    outcomes = results.rows("SELECT variant, task, status, reason FROM trials WHERE status != 'passed'")
    assert [row for row in outcomes if row["status"] != "unsupported" or row["variant"] != "languages=r"] == []
    assert results.rows("SELECT count(*) AS n FROM trials WHERE r_calls > 0 AND passed")[0]["n"] >= 12


def test_r_outcomes_are_told_apart_beside_python_and_sql(run, write_tasks):
    steps = [
        ("exception", {"r": "stop('no')"}),
        ("exception", {"r": "f <- function() stop('no'); cat('partial'); f()"}),
        ("ok", {"r": "try(stop('caught')); 1"}),
        ("ok", {"r": "summary(lm(dist ~ speed, cars))"}),
        ("ok", {"python": "1"}),
        ("ok", {"sql": "SELECT 42"}),
    ]
    script = [{"send": arguments, "expect": {"outcome": outcome}} for outcome, arguments in steps]
    results = run(write_tasks(task("r", *script)), "languages=[r,python,sql]", "variant=terse")
    assert column(results, "outcome", "calls", "step") == [outcome for outcome, _ in steps]
    assert column(results, "status") == ["passed"]


def test_installing_r_changes_no_study_that_does_not_expose_it(run, write_tasks, monkeypatch):
    tasks = write_tasks(task("sql", {"sql": "SELECT 42.0 AS n"}), task("shell", "import os; os.system('ls') + 42"))
    folder = str(Path(shutil.which("R")).parent)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nonexistent")
        without = run(tasks)
    monkeypatch.setattr(server, "SYSTEM_PATH", (folder, *server.SYSTEM_PATH))  # as a system package would install it
    installed = run(tasks)
    assert column(installed, "status") == ["passed", "passed"]
    assert column(installed, "output", "calls") == column(without, "output", "calls")
    assert presentations(installed) == presentations(without)
