import socket
import uuid
from pathlib import Path

import anyio
import psutil
import pytest

from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.sandbox.workspace import new_workspace
from tests.servers.projects import DESK, PRICE_TASK, plan_of, reads, replies, write
from tests.support.trials import alive, running, wait_until


def test_answers_results_trials_and_credentials_are_hidden(desk, home):
    names = [".ssh/id_rsa", ".claude.json", ".npmrc", ".config/gh/hosts.yml", ".cache/huggingface/token"]
    hidden = [write(home / name, "private") for name in names]
    hidden += [write(desk / name, "private") for name in (".env", ".mcp.json", "results/a", "tasks.yaml~", ".git/a")]
    shown = [write(path, "open") for path in (home / ".deskrc", home / "data/a", desk / "seed", home / ".cache/uv/a")]
    (subject,) = plan_of(*DESK).subjects
    with new_workspace() as neighbour:
        hidden += [write(neighbour / "a", "private"), desk / "tasks.yaml"]
        assert set(reads(subject, *hidden)) == {"FileNotFoundError", "PermissionError"}
    assert set(reads(subject, *shown)) == {"open"}
    assert list(subject.server.notes()) == []


def test_a_folder_of_tasks_is_hidden_whole_and_what_the_command_names_is_not(desk, home, write_tasks):
    tasks = write_tasks(PRICE_TASK, name="evals/a.yaml")
    named = write(home / ".cache/desk/seed.json", "seed"), write(home / ".config/desk.toml", "config")
    command = f"server.command=[python,-m,desk,{named[0]},--config={named[1]}]"
    (subject,) = plan_of("server=stdio", command, tasks).subjects
    assert reads(subject, write(desk / "evals/expected.csv", "42"), *named) == ["FileNotFoundError", "seed", "config"]


def test_task_files_that_the_run_does_not_use_are_hidden(desk):
    unused = [write(desk / name, [PRICE_TASK]) for name in ("held-out.yaml", "evals/old.yml")]
    own = write(desk / "prompts.yaml", "prompt: Be brief."), write(desk / "desk/rules.yaml", "prompt: a\ncheck: b")
    (subject,) = plan_of(*DESK).subjects
    assert reads(subject, *unused, *own) == ["PermissionError", "PermissionError", *(file.read_text() for file in own)]


def test_a_grant_opens_credentials_but_never_answers(desk, home):
    files = write(desk / ".env", "a"), write(home / ".config/desk/rc", "b"), write(home / ".config/gh/rc", "c")
    (subject,) = plan_of(*DESK, "server.readable=.env,~/.config/desk", "server.writable=.").subjects
    assert reads(subject, *files, desk / "tasks.yaml") == ["a", "b", "FileNotFoundError", "PermissionError"]
    with pytest.raises(EvalkitError, match=r"tasks\.yaml holds answers"):
        plan_of(*DESK, "server.readable=tasks.yaml")


def test_writes_succeed_and_end_with_the_trial_unless_granted(desk, home, tmp_path):
    (kept := tmp_path / "kept").mkdir()
    paths = [desk / "desk/state", home / ".desk/state", home / ".cache/desk/state", tmp_path / "state", kept / "state"]
    write(home / ".cache/other", "")
    (subject,) = plan_of(*DESK, f"server.writable={kept}").subjects
    steps = [("append", {"path": str(path)}) for path in paths]
    assert replies(subject, *steps) == ["x"] * 5
    assert replies(subject, *steps) == ["x"] * 4 + ["xx"]
    assert [path for path in paths if path.exists()] == [kept / "state"]
    assert "share state" in next(subject.server.notes())


def test_the_network_stays_unless_it_is_turned_off(desk):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        step = "connect", {"port": listener.getsockname()[1]}
        on, off = plan_of(*DESK, "server.network=true,false").subjects
        assert replies(on, step) + replies(off, step) == ["connected", "ConnectionRefusedError"]


def test_without_the_sandbox_the_run_says_so(desk):
    (subject,) = plan_of(*DESK, "server.sandbox=false", "server.cwd=.").subjects
    assert "42" in reads(subject, "tasks.yaml")[0]
    assert "can read the answers" in next(subject.server.notes())


def test_the_proof_fails_on_a_readable_answer(desk):
    (subject,) = plan_of(*DESK).subjects
    anyio.run(subject.server.prove_isolation, Limits(), [desk / "tasks.yaml"])
    with pytest.raises(EvalkitError, match=r"can read .*prices\.py"):
        anyio.run(subject.server.prove_isolation, Limits(), [Path(desk / "desk/prices.py")])


@pytest.mark.suite
def test_what_runs_outside_the_sandbox_ends_when_evalkit_is_killed(desk, write_tasks, start):
    database, child = (f"600.{uuid.uuid4().int % 10**9}" for _ in range(2))
    write_tasks(PRICE_TASK | {"setup": f"sleep {database} &", "scripts": [[{"hang": {"seconds": child}}]]})
    process = start(*DESK, "server.sandbox=false")
    (sleeper,) = wait_until(lambda: running(child))
    started = [sleeper.parent(), *running(database)]
    sleeper.kill()  # it has cleared its environment, and so cannot be found
    process.kill()
    try:
        assert len(started) == 2
        wait_until(lambda: not alive(started), 20)
    finally:
        for left in alive(started):
            left.kill()


@pytest.mark.suite
def test_a_hung_server_and_its_children_end_when_evalkit_is_killed(desk, write_tasks, start):
    marker = f"600.{uuid.uuid4().int % 10**9}"
    write_tasks(PRICE_TASK | {"scripts": [[{"hang": {"seconds": marker}}]]})
    process = start(*DESK)
    wait_until(lambda: running(marker))
    family = psutil.Process(process.pid).children(recursive=True)
    process.kill()
    wait_until(lambda: not alive(family) and not running(marker), 20)
