"""Published servers, and the commands that install them. `make test-servers` puts pinned copies on PATH."""

import json
import shutil
from pathlib import Path

import pytest

import evalkit
from evalkit.support.paths import SHIPPED
from tests.servers.projects import PRICE_TASK, commit, git, write
from tests.support.model_servers import ModelServer, Say, answer_with_last_result, call, script
from tests.support.pages import blocks, follow
from tests.support.trials import column

pytestmark = pytest.mark.public_servers

MEMORY = "@modelcontextprotocol/server-memory"
COMMITTED = """
import subprocess

def committed(workspace, message):
    def git(*arguments):
        return subprocess.check_output(["git", "-C", workspace / "repo", *arguments], text=True).strip()
    return git("log", "--format=%s").splitlines() == [message, "Change"] and not git("status", "--short")
"""
PYPROJECT = """
[project]
name = "desk"
version = "1"
scripts = {desk = "desk.__main__:main"}
[build-system]
requires = ["uv_build"]
build-backend = "uv_build"
[tool.uv.build-backend]
module-root = ""
"""


@pytest.fixture
def installed():
    program = shutil.which("mcp-server-git")
    assert program, "run these with make test-servers"
    return Path(program).parents[1]


@pytest.fixture
def home(tmp_path, monkeypatch):
    """The real one, for its registry settings, but with empty caches."""
    for variable in ("XDG_CACHE_HOME", "XDG_DATA_HOME", "npm_config_cache"):
        monkeypatch.setenv(variable, str(tmp_path / "caches" / variable))


def under_both_drivers(run, settings, steps):
    """The statuses under the task's script, and under a model that makes the same calls."""
    turns = [call(tool, **arguments) for step in steps for tool, arguments in step.items()]
    statuses = column(run(*settings), "status")
    with ModelServer("compatible", script(*turns, answer_with_last_result)) as model:
        return statuses + column(run(*settings, *model.settings), "status")


def repository_task(project, name, steps):
    write(project / "repo/notes.txt", "one")
    git(project / "repo", "init", "--quiet")
    commit(project / "repo")
    write(project / "repo/notes.txt", "two")
    write(project / "checks.py", COMMITTED)
    check = {"function": "checks.py:committed", "arguments": {"message": "Update the notes"}}
    return {"id": name, "prompt": "Commit the change.", "files": ["repo"], "check": check, "scripts": [steps]}


def test_the_git_server_commits_in_each_trials_own_repository(project, write_tasks, run, installed):
    steps = [
        {"git_add": {"repo_path": "repo", "files": ["notes.txt"]}},
        {"git_commit": {"repo_path": "repo", "message": "Update the notes"}},
    ]
    tasks = write_tasks(repository_task(project, "commit", steps))
    settings = tasks, "server=stdio", "server.command=[mcp-server-git,--repository,repo]"
    assert under_both_drivers(run, [*settings, "repeats=2"], steps) == ["passed"] * 4
    assert git(project / "repo", "log", "--format=%s") == "Change"
    with ModelServer("compatible", script(Say("ANSWER: done"))) as idle:
        assert column(run(*settings, *idle.settings), "status") == ["failed"]


def memory_task():
    """Creating an entity returns only what is new, so this fails in a trial that sees an earlier one."""
    steps = [{"create_entities": {"entities": [{"name": "Ada", "entityType": "person", "observations": []}]}}]
    return steps, {"id": "remember", "prompt": "Remember her.", "check": {"contains": "Ada"}, "scripts": [steps]}


def test_repeats_on_the_memory_server_do_not_see_each_other(write_tasks, run, installed):
    steps, task = memory_task()
    package = installed / "node_modules" / MEMORY
    settings = write_tasks(task), "server=stdio", f"server.command=[node,{package}/dist/index.js]", "repeats=3"
    assert under_both_drivers(run, [*settings, "concurrency=1"], steps) == ["passed"] * 6
    assert not list(package.rglob("memory.json*"))


def test_the_filesystem_server_takes_the_workspace_as_its_root(project, write_tasks, run, installed):
    program = str(installed / "node_modules/.bin/mcp-server-filesystem")
    write(project / ".mcp.json", {"mcpServers": {"files": {"command": program, "args": [".", str(project)]}}})
    steps = [{"write_file": {"path": "out.txt", "content": "written"}}]
    task = {"id": "write", "prompt": "Write.", "check": {"file": "out.txt", "equals": "written"}, "scripts": [steps]}
    settings = write_tasks(task), "server=mcp_json"
    assert under_both_drivers(run, settings, steps) == ["passed"] * 2
    peek = call("read_text_file", path=str(project / "tasks.yaml"))
    with ModelServer("compatible", script(peek, Say("ANSWER: done"))) as model:
        (told,) = column(run(*settings, *model.settings), "output", "calls", "step")
    assert "outside allowed directories" in told


def test_npx_installs_once_and_trials_share_nothing(project, home, write_tasks, run, installed):
    version = json.loads((installed / "node_modules" / MEMORY / "package.json").read_text())["version"]
    write(project / ".mcp.json", {"mcpServers": {"memory": {"command": "npx", "args": ["-y", f"{MEMORY}@{version}"]}}})
    # Without a network, a trial can only use what the first start installed.
    results = run(
        write_tasks(memory_task()[1]), "server=mcp_json", "server.network=false", "repeats=2", "concurrency=1"
    )
    assert column(results, "status") == ["passed"] * 2


def test_uvx_starts_a_published_server(project, home, write_tasks, run, installed):
    (metadata,) = installed.glob("lib/*/site-packages/mcp_server_git-*.dist-info")
    command = f"server.command=[uvx,mcp-server-git@{metadata.stem.partition('-')[2]},--repository,repo]"
    task = repository_task(project, "status", [{"git_status": {"repo_path": "repo"}}])
    tasks = write_tasks(task | {"check": {"contains": "notes.txt"}})
    assert column(run(tasks, "server=stdio", command, "server.network=false"), "status") == ["passed"]


def test_uv_runs_the_project_and_each_revision_of_it(desk, run, installed):
    write(desk / "pyproject.toml", PYPROJECT)
    commit(desk)
    write(desk / "desk/prices.py", f"PRICE = {PRICE_TASK['check']['number'] + 1}")
    settings = "tasks=tasks.yaml", "server=stdio"
    commands = "server.command=[uv,run,desk],[uv,--directory,.,run,desk/__main__.py],[uvx,--from,.,desk]"
    assert column(run(*settings, commands), "status") == ["failed"] * 3
    results = run(*settings, commands, "server.ref=main,working-tree")
    assert column(results, "status") == ["passed"] * 3 + ["failed"] * 3


def test_the_walk_through_on_cheaper_results(cli, installed):
    follow("cheaper-results.md", cli, {})
    assert (SHIPPED / "conf/variant/memory_fields.yaml").read_text().partition("\n")[2] in "".join(
        blocks("cheaper-results.md", "yaml")
    )
    trials = evalkit.load().trials
    sizes = trials.groupby("variant").result_bytes.sum()
    assert trials.passed.all()
    assert sizes["baseline"] > sizes["memory_csv"] > sizes["memory_fields"]


def test_the_server_of_everything_asks_and_gets_its_roots(write_tasks, run, installed):
    steps = {
        "ask": call("trigger-elicitation-request"),
        "roots": call("get-roots-list"),
    }
    tasks = write_tasks(
        {"id": "ask", "prompt": "ask", "elicitation": {"name": "Desk 7"}, "check": {"contains": "Desk 7"}},
        {"id": "roots", "prompt": "roots", "check": {"contains": "file://"}},
    )
    with ModelServer("compatible", lambda asked: script(steps[asked.prompt], answer_with_last_result)(asked)) as model:
        results = run(tasks, "server=stdio", "server.command=[mcp-server-everything]", *model.settings)
    assert column(results, "status") == ["passed"] * 2, column(results, "reason")
    assert "trigger-sampling-request" not in [tool["name"] for tool in model.requests[0].tools]


def test_npx_finds_a_package_in_the_project(project, home, write_tasks, run, installed):
    (project / "node_modules").symlink_to(installed / "node_modules")
    write(project / "package.json", {"name": "mine"})
    write(project / ".mcp.json", {"mcpServers": {"memory": {"command": "npx", "args": ["-y", MEMORY]}}})
    assert column(run(write_tasks(memory_task()[1]), "server=mcp_json", "server.network=false"), "status") == ["passed"]
