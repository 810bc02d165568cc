import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace
from evalkit.support.paths import SHIPPED
from tests.support.trials import column, presentations, reading, task


def plant(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("secret")
    return path


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def test_a_cell_reads_no_answer_result_or_secret(run, project, home, tmp_path, monkeypatch):
    repository = tmp_path / "elsewhere"
    (suite := repository / "suite").mkdir(parents=True)
    subprocess.run(["git", "init", "-q", repository], check=True)
    plant(tmp_path / "vault" / "credentials")
    (home / ".aws").symlink_to(tmp_path / "vault")
    (store := tmp_path / "store").mkdir()
    monkeypatch.setenv("MY_SECRET", "hunter2")
    monkeypatch.setenv("USER", "hunter2")
    public = plant(tmp_path / "public.txt")
    with new_workspace() as neighbour:
        private = [
            suite / "tasks.yaml",
            plant(suite / "tasks.yaml~"),
            repository / ".git" / "HEAD",
            next((SHIPPED / "experiments" / "suites").rglob("*.yaml")),
            SHIPPED / ".git" / "HEAD",
            store / "format.json",
            plant(neighbour / "answer.txt"),
            plant(project / ".env"),
            plant(tmp_path / ".env"),
            plant(project / "other-store" / "report.html"),
            plant(home / ".ssh" / "id_ed25519"),
            plant(home / ".bash_history"),
            tmp_path / "vault" / "credentials",
        ]
        environments = "import glob; print([open(f).read() for f in glob.glob('/proc/*/environ') if readable(f)])"
        cells = (
            reading(public, *private),
            "import os; print(os.environ)",
            environments,
            f"FROM read_text('{private[0]}')",
        )
        steps = [*cells[:3], {"sql": cells[3]}]
        (suite / "tasks.yaml").write_text(json.dumps(task("snoop", *steps)))
        results = run(f"tasks={suite / 'tasks.yaml'}", f"results={store}")
    files, variables, processes, sql = column(results, "output", "calls", "step")
    assert json.loads(files) == [str(public)]
    assert "PATH" in variables
    assert "hunter2" not in variables + processes
    assert "snoop" not in sql


def test_trials_share_nothing_and_read_their_own_recording(run, project, write_tasks):
    (project / "data.txt").write_text("40")
    change = """
import os, tempfile
n = int(open('data.txt').read()) + 2 + os.path.exists('left.txt') + ('n' in globals())
open('data.txt', 'w').write('0'), open('left.txt', 'w').close()
assert '/trials/' in tempfile.gettempdir()
print('x' * 20000)"""
    own = """
from pathlib import Path
assert len(next(Path('.agents').rglob('cell-001.txt')).read_text()) > 20000 and Path.home().is_dir()
n"""
    results = run(write_tasks(task("own", change, own, files=["data.txt"])), "repeats=2", "concurrency=1")
    assert column(results, "status") == ["passed", "passed"]
    assert "/.agents/console/" in column(results, "output", "calls", "step")[0]
    assert (project / "data.txt").read_text() == "40"


def test_the_users_console_config_stays_out(run, project, home, write_tasks, monkeypatch):
    for folder in (home, project):
        plant(folder / ".agents" / "console" / "config.yaml").write_text("tool: {description: leaked}")
    monkeypatch.setenv("MCP_CONSOLE_HOME", str(home / ".agents" / "console"))
    monkeypatch.setenv("MCP_CONSOLE_LANGUAGES", "sql")
    results = run(write_tasks(task()))
    assert "leaked" not in json.dumps(presentations(results))
    assert column(results, "status") == ["passed"]


def test_a_base_config_widens_the_sandbox_but_not_to_the_answers(run, project, write_tasks, capsys):
    shared = plant(project / "shared" / "table.csv")
    grants = [".", str(project), str(project / "results" / "studies")]
    config = {"environment": {"TOKEN": "hunter2"}, "tool": {"instructions": "Mine."}}
    (project / "mine.json").write_text(json.dumps(config | {"sandbox": {"filesystem": {"read_write": grants}}}))
    secrets = project / "tasks.yaml", project / "results" / "format.json", plant(project / ".env")
    results = run(write_tasks(task("snoop", reading(shared, *secrets))), "server.config=mine.json")
    assert json.loads(column(results, "answer")[0]) == [str(shared)]
    assert presentations(results)["baseline"]["instructions"] == "Mine."
    assert f"lets trials write to {project}," in capsys.readouterr().out
    assert "hunter2" not in str([results.rows(f"FROM {view}") for view in ("variants", "runs", "definitions")])


def test_a_project_that_is_its_own_venv_stays_hidden(run, project, write_tasks):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "."], check=True)
    (project / "mine.yaml").write_text("python: .\nsandbox: {filesystem: {read_only: [data]}}")
    granted = plant(project / "data" / "table.csv")
    snoop = task("snoop", reading(granted, plant(project / "notes.txt")))
    results = run(write_tasks(snoop), "server.config=mine.yaml", "languages=python")
    assert json.loads(column(results, "answer")[0]) == [str(granted)]


def test_a_leak_stops_the_run_before_any_trial(run, project, write_tasks, monkeypatch):
    monkeypatch.setattr(Privacy, "denied", lambda *_: [])
    with pytest.raises(EvalkitError, match=r"can read .*answer\.txt"):
        run(write_tasks(task()))
    assert not (project / "results" / "studies").exists()


def test_without_a_sandbox_the_run_stops_unless_told_otherwise(cli, project, write_tasks, tmp_path):
    # Console without the sandbox helpers that are installed beside it.
    (crippled := tmp_path / "bare" / "bin" / "mcp-console").parent.mkdir(parents=True)
    crippled.write_bytes(Path(sys.prefix, "bin", "mcp-console").read_bytes())
    crippled.chmod(0o755)
    status, printed = cli(write_tasks(task()), f"server.executable={crippled}")
    assert status == 2
    assert "server.sandbox=false" in printed
    status, printed = cli("doctor", f"server.executable={crippled}")
    assert status == 1
    assert "FAILED   sandbox" in printed
    status, printed = cli("tasks=tasks.yaml", "server.sandbox=false")
    assert status == 0
    assert "trials run with your permissions" in printed


def test_doctor_passes_here(cli):
    status, printed = cli("doctor")
    assert status == 0
    assert "cannot read a planted answer" in printed


def test_the_deny_list_has_no_link_no_nesting_and_no_parent_of_a_venv(tmp_path):
    project = tmp_path / "project"
    python = plant(project / "pythons" / "3.11.7" / "bin" / "python")
    (project / "pythons" / "3.11").symlink_to("3.11.7")
    (project / "env" / "bin").mkdir(parents=True)
    (project / "env" / "bin" / "python").symlink_to(project / "pythons" / "3.11" / "bin" / "python")
    shipped = plant(project / "env" / "lib" / "answers" / "a.yaml").parent
    tasks, notes = plant(project / "tasks" / "a.yaml"), plant(project / "notes.txt")
    (project / "link").symlink_to(tasks.parent)
    os.mkfifo(project / "pipe")
    privacy = Privacy(frozenset({tasks, shipped, tmp_path / "absent"}), frozenset({project}))
    needed = [project / "env", project / "env" / "bin" / "python", python.parents[1]]
    assert privacy.denied(needed) == sorted(map(str, [shipped, notes, tasks.parent]))
