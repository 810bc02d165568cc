"""What the host does to a trial of Console is an error. What a cell does to itself is scored."""

import json
import os
import pickle
import subprocess
import sys

import anyio
import psutil
import pytest

from evalkit.calls import Call
from evalkit.config.sweep import compose
from evalkit.errors import EvalkitError
from evalkit.redaction import forget_secrets, redact
from evalkit.sandbox.console import nesting_bubblewrap
from evalkit.sandbox.sealing import is_same_part
from evalkit.servers.console.replies import ConsoleReader
from evalkit.servers.console.runtimes import find_console
from evalkit.study.plan import make_plan
from evalkit.support.json_data import digest
from evalkit.support.paths import SHIPPED
from tests.support.attempts import attempt, new_attempt, observed, run_attempt
from tests.support.trials import reading


def plan(*settings):
    spec = compose(["languages=python", *settings]).spec
    return make_plan(spec, spec.folder / "results", "s")


def console(*settings):
    (subject,) = plan(*settings).subjects
    return observed(subject.server, subject.variant)


def cell(code, **rest):
    return "send", {"python": code, **rest}


def killing(word):
    """Kills this test's own Console process that has `word` as its first argument."""

    async def kill(trial):
        (process,) = (child for child in psutil.Process().children(recursive=True) if child.cmdline()[1:2] == [word])
        process.kill()
        await anyio.sleep(0.2)

    return kill


@pytest.mark.parametrize(
    "steps",
    [
        [cell("import time; time.sleep(600)", timeout_ms=1500), killing("worker"), ("send", {})],
        [cell("x = 42"), killing("worker"), cell("x")],
        [cell("x = 42"), killing("serve"), cell("x"), cell("x")],
    ],
    ids=["busy", "idle", "server"],
)
@pytest.mark.suite
def test_a_kill_from_outside_is_an_error(project, steps):
    result = attempt(console(), *steps).result
    assert (result.status, result.failure) == ("error", "host_error")


@pytest.mark.parametrize(
    ("victim", "sandbox"),
    [
        ("os.getpid()", "true"),
        pytest.param("os.getppid()", "true", marks=pytest.mark.suite),
        pytest.param("psutil.Process().parent().ppid()", "false", marks=pytest.mark.suite),
    ],
    ids=["worker", "relay", "server"],
)
def test_a_cell_that_kills_its_own_console_is_scored_if_it_is_safe_to_try_again(project, victim, sandbox):
    code = f"import os, psutil; p = psutil.Process({victim}); assert 'mcp-console' in p.exe(); p.kill(); p.wait()"
    done = attempt(console(f"server.sandbox={sandbox}"), cell(code), cell("41"))
    status = "failed" if sandbox == "true" else "error"
    assert (done.result.status, done.trial.session.calls[0].outcome) == (status, "worker_died"), done.result


def fill_the_disk_beside_a_neighbour():
    subject = console()
    hog, neighbour = new_attempt(subject), new_attempt(subject)

    async def run():
        ready, full, tried = anyio.Event(), anyio.Event(), anyio.Event()

        def meet(done, awaited):
            async def step(trial):
                if done:
                    done.set()
                if awaited:
                    await awaited.wait()

            return step

        fill = cell("with open('big', 'wb') as f:\n    while True: f.write(bytes(2**20))")
        write = cell("open('small', 'wb').write(bytes(2**21)); 42")
        async with anyio.create_task_group() as group:
            group.start_soon(run_attempt, hog, meet(None, ready), fill, meet(full, tried))
            await run_attempt(neighbour, cell("1"), meet(ready, full), write, meet(tried, None))

    anyio.run(run)
    print(hog.result.status, neighbour.result.failure)


@pytest.mark.suite
def test_a_full_disk_is_scored_only_for_the_trial_that_filled_it(project, tmp_path):
    (small := tmp_path / "small").mkdir()
    mount = [nesting_bubblewrap(find_console()), "--dev-bind", "/", "/", "--size", str(2**25), "--tmpfs", small]
    code = "from tests.trial.test_host import *; fill_the_disk_beside_a_neighbour()"
    environment = os.environ | {"TMPDIR": str(small), "PYTHONPATH": str(SHIPPED)}
    printed = subprocess.check_output([*mount, sys.executable, "-c", code], env=environment, text=True, timeout=200)
    assert printed.split() == ["failed", "host_error"]


def test_a_project_with_its_venv_hides_what_is_saved_during_a_trial(project, write_tasks):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"number": 42}})
    private = [project / name for name in (".env", "tasks.yaml", "new.yaml")]

    async def save(trial):
        for path in private:
            (project / "draft").write_text("secret")
            (project / "draft").replace(path)

    needed = project / ".venv" / "pyvenv.cfg"
    done = attempt(console(tasks, "server.python=.venv"), cell("1"), save, cell(reading(needed, *private)))
    assert json.loads(done.trial.session.calls[-1].printed) == [str(needed)]


def test_a_configs_environment_reaches_the_cell_but_not_the_plan(project):
    (project / "mine.yaml").write_text("environment: {PASS: correct-horse}")
    pickled = pickle.dumps(plan("server.config=mine.yaml"))
    assert b"correct-horse" not in pickled
    forget_secrets()  # as in a cluster job's process
    (subject,) = pickle.loads(pickled).subjects
    done = attempt(observed(subject.server, subject.variant), cell("import os; print(os.environ['PASS'])"))
    output = done.trial.session.calls[0].output.strip()
    assert (output, redact(output)) == ("correct-horse", "[secret]")
    stored, guessable = subject.server.parts()["config environment.PASS"], digest("correct-horse")
    assert guessable not in stored
    assert is_same_part(guessable, stored)  # as releases up to 0.3.0 stored it
    (project / "mine.yaml").write_text("environment: {PASS: another}")
    with pytest.raises(EvalkitError, match="PASS has changed"):
        _ = pickle.loads(pickled).subjects[0].server.config


def test_the_first_available_python_is_taken(project, monkeypatch):
    def chosen(*candidates):
        (project / "mine.json").write_text(json.dumps({"python": {"first_available": candidates}}))
        return plan("server.config=mine.json").subjects[0].server

    absent, managed = {"existing": "absent"}, {"managed": {"packages": ["polars"]}}
    assert str(chosen(absent, {"existing": sys.prefix}, managed).python.location) == sys.prefix
    monkeypatch.setenv("VIRTUAL_ENV", sys.prefix)
    assert str(chosen(absent, "active_venv", managed).python.location) == sys.prefix
    assert chosen(absent, managed).launch_config({"PATH": "/bin"})["python"]["managed"]["packages"] == ["polars"]
    with pytest.raises(EvalkitError, match="no candidate"):
        chosen(absent)


@pytest.mark.parametrize(
    ("output", "outcome"),
    [
        ("Error in f() : no\n", "exception"),
        ("[1] 1\nError: no\n", "exception"),
        ("Error in try(f()) : no\n", "ok"),
        # With a quadratic pattern these two would take hours.
        ("Error in " * 200_000, "ok"),
        ("Error: caught\n" * 200_000 + "[1] 42\n", "ok"),
    ],
    ids=range(5),
)
def test_an_error_of_r_is_found_in_a_reply_of_any_length(output, outcome):
    ConsoleReader().read(call := Call("send", {"r": "f()"}, output=output), {})
    assert call.outcome == outcome
