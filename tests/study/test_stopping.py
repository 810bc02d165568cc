"""Signals, kills and races lose no finished trial and leave no process."""

import os
import shlex
import signal
import threading

import psutil
import pytest

import evalkit
from evalkit.store.progress import StoredProgress
from tests.support.quick import QUICK, Idle
from tests.support.trials import alive, column, daemon, running, task, wait_until

pytestmark = pytest.mark.suite


@pytest.mark.parametrize("sandbox", ["true", "false"])
def test_no_process_outlives_its_trial(run, write_tasks, sandbox):
    cell, marker = daemon()
    tasks = task("ends", cell, "42"), task("crashes", cell, "import os; os._exit(1)")
    results = run(write_tasks(*tasks), f"server.sandbox={sandbox}")
    assert column(results, "status") == ["failed", "passed"]
    wait_until(lambda: not running(marker), 10)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_its_trials_and_resumes(start, cli, project, tmp_path, write_tasks, number):
    cell, marker = daemon()
    gate = tmp_path / "gate"
    busy = task("busy", cell, f"import os\nwhile not os.path.exists({str(gate)!r}): pass\n42")
    process = start(write_tasks(task("quick"), busy), "study=my study", "concurrency=2")
    wait_until(lambda: running(marker) and StoredProgress(project / "results", "my study").finished)
    children = psutil.Process(process.pid).children(recursive=True)
    process.send_signal(number)
    printed = process.communicate(timeout=30)[0]
    wait_until(lambda: not alive(children) and not running(marker), 10)

    before = evalkit.load("results").rows("FROM attempts")
    assert [(trial["task"], trial["status"]) for trial in before] == [("quick", "passed")]
    assert column(evalkit.load("results"), "task", "unfinished") == ["busy"]
    resume = ["study=my study"]
    if number != signal.SIGKILL:
        assert process.returncode == 128 + number
        assert "Traceback" not in printed
        resume = shlex.split(printed.splitlines()[-1])[1:]
    gate.touch()
    assert cli(*resume)[0] == 0
    after = evalkit.load("results")
    assert after.rows("FROM attempts WHERE task = 'quick'") == before
    assert column(after, "status", "attempts") == ["passed", "passed"]
    assert column(after, "look") == [1, 1]


def test_a_death_is_not_scored_if_the_run_stops_before_its_cause_is_known(cli, write_tasks):
    killed = task("killed", "import os; os.kill(os.getpid(), 9)", teardown=["kill $PPID; sleep 0.5"])
    assert cli(write_tasks(killed))[0] == 128 + signal.SIGTERM
    assert evalkit.load("results").rows("FROM attempts") == []


class SignalledFirst(Idle):
    """In a trial it is killed as it starts, and the same signal reaches evalkit a moment later."""

    def connect(self, workspace):
        if (workspace / "trial").exists():
            threading.Timer(0.2, os.kill, [os.getpid(), signal.SIGTERM]).start()
            raise ConnectionError
        return super().connect(workspace)


def test_a_stop_that_reaches_the_server_first_is_no_error_of_the_server(cli, write_tasks, monkeypatch):
    monkeypatch.setattr("evalkit.trial.attempt._STOP_SECONDS", 60)
    tasks = write_tasks(task("first", setup=["touch trial"]), task("second", setup=["sleep 60"]))
    status, _ = cli(tasks, f"server._target_={__name__}.SignalledFirst", QUICK[1], "concurrency=2")
    assert status == 128 + signal.SIGTERM
    assert column(evalkit.load("results"), "failure", "attempts") == ["interrupted"]  # kept for what it cost


def test_two_runs_at_once_share_the_work_while_a_reader_sees_whole_trials(start, project, write_tasks):
    arguments = write_tasks(task("sum", "x = 6", "x * 7")), "study=s", "repeats=10", "concurrency=1"
    runs = [start(*arguments), start(*arguments)]
    wait_until(lambda: StoredProgress(project / "results", "s").finished)
    torn = "FROM trials WHERE calls != (SELECT count(*) FROM calls WHERE calls.trial_id = trials.trial_id)"
    while any(process.poll() is None for process in runs):
        assert evalkit.load("results").rows(torn) == []
    assert [process.returncode for process in runs] == [0, 0], runs[0].stdout.read() + runs[1].stdout.read()
    results = evalkit.load("results")
    assert column(results, "repeat", "attempts") == list(range(10))
    assert len(results.calls) == 20
