"""`evalkit import`, on traces and on the logs that the pinned clients write."""

import json
import shutil
from contextlib import contextmanager

import pytest

from evalkit.drivers.clients import driver
from evalkit.tasks import load_tasks
from tests.drivers.clients.support import CLAUDE_CODE, CODE_MODE, TOOL_SEARCH, Provider
from tests.support.model_servers import ModelServer, Say, call
from tests.tasks.test_history import ANTHROPIC, ASKED, CHAT_COMPLETIONS, RESPONSES, TURNS, written

TOKEN = "ghp_" + "a1B2" * 9
PEEK = {"type": "function", "function": {"name": "peek", "parameters": {"properties": {"id": {"type": "integer"}}}}}
THANKS = [
    {"role": "assistant", "content": "It jams."},
    {"role": "user", "content": "Thanks!"},
    {"role": "assistant", "content": "You are welcome."},
]


@pytest.fixture
def imported(cli, project):
    def imported(*records, options=()):
        (project / "log.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
        status, said = cli("import", "log.jsonl", *options)
        assert status == 0, said
        return load_tasks(["imported.yaml"])

    return imported


def claude_code(*messages, **marks):
    return [{"parentUuid": None, "type": each["role"], "message": each, **marks} for each in messages]


def use(name, is_error=False, result="ok", **arguments):
    return [
        {"role": "assistant", "content": [{"type": "tool_use", "id": name, "name": name, "input": arguments}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": name, "content": result, "is_error": is_error}],
        },
    ]


@pytest.mark.parametrize(
    "record",
    [
        {"messages": CHAT_COMPLETIONS + THANKS},
        {"request": {"messages": CHAT_COMPLETIONS + THANKS[:2]}, "response": {"choices": [{"message": THANKS[2]}]}},
        {"input": RESPONSES + THANKS[:2], "output": THANKS[2:]},
        {"request": {"messages": ANTHROPIC + THANKS[:2]}, "response": THANKS[2]},
    ],
)
def test_each_call_and_each_reply_without_one_becomes_a_task_once(imported, record):
    first, second = imported(record, record, options=["--arguments"])
    assert (written(first.opening), str(first.checks[0].first_call)) == ([ASKED], "peek with {'arguments': {'id': 7}}")
    assert written(second.opening) == [*TURNS, {"assistant": "It jams."}, {"user": "Thanks!"}]
    assert (str(second.checks[0].first_call), second.tags, second.cluster) == (
        "no tool",
        ["as-recorded"],
        first.cluster,
    )


def test_a_trace_runs_on_its_own_tools(imported, run):
    imported({"messages": CHAT_COMPLETIONS + THANKS, "tools": [PEEK]})
    with ModelServer("compatible", lambda request: Say("Bye.") if request.results else call("peek", id=7)) as server:
        results = run(*server.settings, "tasks=imported.yaml", "server=none")
    assert [row["status"] for row in results.rows("FROM trials")] == ["passed", "passed"]


def test_only_the_servers_calls_that_went_through_are_expected(imported, cli):
    log = claude_code(
        {"role": "user", "content": "<command-name>/clear</command-name>"},
        {"role": "user", "content": [{"type": "text", "text": "Close it."}, {"type": "image"}]},
        *use("Bash"),
        *use("mcp__other__find"),
        *use("mcp__desk__purge", is_error=True),
        *use("mcp__desk__close"),
    )
    log += claude_code({"role": "user", "content": "Search."}, *use("mcp__desk__peek"), isSidechain=True)
    (task,) = imported(*log, options=["--server", "desk"])
    assert (task.prompt, [turn.call for turn in task.begun]) == ("Close it.\n[not text]", ["purge"])
    assert task.checks[0].first_call.tool == "close"
    assert "several servers: desk, other" in cli("import", "log.jsonl")[1]
    assert "File exists" in cli("import", "log.jsonl", "--server", "desk")[1]


def test_secrets_are_redacted_wherever_they_stand(imported, project, monkeypatch):
    monkeypatch.setenv("DESK_API_KEY", "plain-words-only")
    secrets = [TOKEN, "plain-words-only", "hunter2", "swordfish", "opensesame", "MIIEow"]
    said = f"Use {TOKEN} or plain-words-only on postgresql://me:hunter2@db, with DB_PASSWORD=swordfish."
    key = "-----BEGIN RSA PRIVATE KEY-----\nMIIEow\n-----END RSA PRIVATE KEY-----"
    commit = "0123456789abcdef0123456789abcdef01234567"
    calls = [*use("mcp__desk__log_in", result=key, password="opensesame", commit=commit), *use("mcp__desk__peek")]
    first, _ = imported(*claude_code({"role": "user", "content": said}, *calls), options=["--arguments"])
    assert [secret for secret in secrets if secret in (project / "imported.yaml").read_text()] == []
    assert first.checks[0].first_call.arguments == {"commit": commit}


@pytest.mark.parametrize(
    ("text", "message"),
    [("{}\nnot json\n{}", "Skipped files that are not logs: 1"), ('{"debug": "Connected"}', "No call to an MCP tool")],
)
def test_a_file_that_is_no_log_is_refused(cli, project, text, message):
    (project / "log.jsonl").write_text(text)
    status, said = cli("import", "log.jsonl")
    assert (status, message in said, (project / "imported.yaml").exists()) == (2, True, False)


@pytest.mark.real_clients
@pytest.mark.parametrize("setup", [CODE_MODE, TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.model)
def test_the_logs_that_the_real_clients_write(run, cli, write_tasks, project, monkeypatch, setup):
    new_home = driver.new_workspace

    @contextmanager
    def home_whose_logs_are_kept():
        with new_home() as home:
            yield home
            shutil.copytree(home / {"codex": ".codex/sessions"}.get(setup.driver, ".claude/projects"), project / "logs")

    monkeypatch.setattr(driver, "new_workspace", home_whose_logs_are_kept)
    task = {"id": "t", "prompt": f"Keep 6 for {TOKEN}.", "followups": ["Times 7?"], "check": {"number": 42}}
    steps = setup.search(), setup.call(python="x = 6"), setup.shell("true"), "Kept.", setup.call(python="x * 7"), "42"
    with Provider(setup, *steps) as provider:
        run(*provider.settings, write_tasks(task), "driver.builtin_tools=true")

    assert cli("import", "logs", "--arguments")[0] == 0
    first, second = load_tasks(["imported.yaml"])
    kept = {"call": "send", "arguments": {"python": "x = 6"}, "result": "[done]"}
    assert written(second.opening) == [
        {"user": "Keep 6 for [secret]."},
        kept,
        {"assistant": "Kept."},
        {"user": "Times 7?"},
    ]
    assert [task.checks[0].first_call.arguments for task in (first, second)] == [
        {"python": "x = 6"},
        {"python": "x * 7"},
    ]
