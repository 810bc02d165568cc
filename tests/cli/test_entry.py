"""`evalkit export --entry`."""

import json
import os
import shutil
import string
import tomllib
from pathlib import Path

import pytest

from tests.servers.projects import write
from tests.support.serving import FAULTY, Wire

TOKEN = "c4nary-0123456789-abcdefghij"
REAL = {"command": FAULTY[0], "args": [*FAULTY[1:], "--real"], "env": {"API_URL": "${REAL_URL}"}, "timeout": 5}
HELPDESK = "server=helpdesk", "tool_search=true", "--entry"


def started(entry, **variables):
    """As a client starts it."""
    env = {name: string.Template(value).substitute(variables) for name, value in entry.get("env", {}).items()}
    return Wire([entry["command"], *entry["args"]], env=os.environ | env)


def test_the_entry_is_the_users_own_and_needs_nothing_of_the_study(run, cli, write_tasks, project, monkeypatch):
    write(project / ".mcp.json", {"mcpServers": {"desk": REAL | {"excludeTools": ["plain"]}}})
    write(project / "code/f.py", "def f(text): return text + '!'")
    monkeypatch.setenv("REAL_URL", "https://real.example")
    backend = "server.set_env.API_URL=https://staging.example", f"server.args=[{FAULTY[2]},--staging]"
    variant = "tool_search=true", f"output.function={project}/code/f.py:f", "instructions=minimal"
    task = {"id": "t", "prompt": "Go.", "check": {"contains": "staging"}, "scripts": [[{"where": {}}]]}
    assert run(
        "server=mcp_json", "server.sandbox=false", *backend, *variant, write_tasks(task), "study=s"
    ).trials.passed.all()
    assert "may lead to a test backend" in cli("serve", "--study=s")[1]

    status, printed = cli("export", "--study=s", "--entry", "-o", "entry.json")
    assert (status, "leaves out the study's server.set_env, server.args" in printed) == (0, True)
    written = Path("entry.json").read_text() + Path("desk.variant.yaml").read_text()
    assert [word for word in ("staging", "results", str(project), "real.example") if word in written] == []
    for folder in ("results", "code"):
        shutil.rmtree(project / folder)
    entry = json.loads(Path("entry.json").read_text())["mcpServers"]["desk"]
    assert (entry["env"], entry["timeout"], "excludeTools" in entry) == (REAL["env"], 5, False)
    with started(entry, REAL_URL="https://real.example") as wire:
        assert wire.text("call_tool", name="where") == '["https://real.example", ["--real"]]!'
        assert wire.call("call_tool", name="plain")["result"]["isError"]


def test_a_secret_that_an_entry_spells_out_becomes_a_variable(cli, project):
    local = {"command": "desk", "args": ["--api-key", TOKEN, "--db=pg://me:${PW}@db"], "env": {"A_KEY": f"{TOKEN}2"}}
    remote = {"type": "http", "url": f"https://desk.example/mcp?token={TOKEN}3"}
    remote["headers"] = {"Authorization": "Bearer ${input:key}", "X-Api-Key": f"{TOKEN}4"}
    write(project / ".vscode/mcp.json", {"servers": {"local": local, "remote": remote}})
    entries = {}
    for name in ("local", "remote"):
        printed = cli("export", *HELPDESK, "--wrap=.vscode/mcp.json", f"--name={name}", "-o", name)[1]
        assert TOKEN[:12] not in printed + Path(name).read_text()
        entries |= json.loads(Path(name).read_text())["servers"]
    assert entries["local"]["env"] == {"A_KEY": "${env:A_KEY}"}
    assert entries["local"]["args"][-6:] == [
        "${workspaceFolder}/local.variant.yaml",
        *("--", "desk", "--api-key", "${env:LOCAL_SECRET_1}", "--db=pg://me:${PW}@db"),
    ]
    assert (entries["remote"]["type"], entries["remote"]["args"][-2]) == (
        "stdio",
        "--header=Authorization=REMOTE_AUTHORIZATION",
    )
    assert entries["remote"]["env"] == {
        "REMOTE_AUTHORIZATION": "Bearer ${input:key}",
        "REMOTE_X_API_KEY": "${env:REMOTE_X_API_KEY}",
    }


def test_an_entry_of_codex_stays_toml(cli, project):
    write(project / "config.toml", '[mcp_servers.desk]\nurl = "https://desk.example/mcp"\nbearer_token_env_var = "T"')
    assert cli("export", *HELPDESK, "--wrap=config.toml", "-o", "new.toml")[0] == 0
    entry = tomllib.loads(Path("new.toml").read_text())["mcp_servers"]["desk"]
    assert (entry.keys(), entry["env_vars"]) == ({"command", "args", "env_vars"}, ["T"])
    assert entry["args"][-3:] == ["--url", "https://desk.example/mcp", "--header=Authorization=Bearer T"]


def test_a_variant_file_is_never_overwritten(cli):
    assert [cli("export", *HELPDESK, "--command=desk")[0] for _ in range(2)] == [0, 0]
    assert "helpdesk.variant.yaml holds another variant" in cli("export", *HELPDESK, "--command=desk", "only=peek")[1]


def test_the_studys_command_is_never_exported(cli):
    study = "export", "server=stdio", f"server.command=[{FAULTY[0]},{FAULTY[2]},--staging]", "--entry"
    status, printed = cli(*study)
    assert (status, "--wrap FILE" in printed, list(Path().glob("*.variant.yaml"))) == (2, True, [])
    assert "quoted as in a shell" in cli(*study, "--command=desk 'a")[1]
    assert cli(*study, f"--command=node 'my desk.js' --token {TOKEN}", "--name=desk", "-o", "entry.json")[0] == 0
    arguments = json.loads(Path("entry.json").read_text())["mcpServers"]["desk"]["args"]
    assert arguments[-5:] == ["--", "node", "my desk.js", "--token", "${DESK_SECRET_1}"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("tool_serch: true", "Did you mean tool_search?"),
        ("merge: {a: {tools: [b]}}", "merge.a.tools"),
        ("output: {function: 'f.py:f'}", "functions lacks the source of f.py:f"),
        ("overrides: {a: {description: {file: a.md}}}", "Write the text itself"),
    ],
)
def test_a_wrong_variant_file_is_refused(cli, project, text, message):
    write(project / "v.yaml", text)
    status, printed = cli("serve", "--variant-file=v.yaml", "--", *FAULTY)
    assert (status, message in printed) == (2, True), printed
