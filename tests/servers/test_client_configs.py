import pickle

import pytest

from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from evalkit.servers.client_config import list_entries, read_entry
from tests.servers.projects import PRICE_TASK, how_started, plan_of, reads, write
from tests.support.trials import column

ENTRY = {"command": "python", "args": ["-m", "desk"]}
MCP_JSON = "server=mcp_json", "tasks=tasks.yaml"
VS_CODE = """{
  // Comments and trailing commas are allowed.
  "inputs": [{"id": "desk-key", "type": "promptString"}, {"id": "region", "default": "north"}],
  "servers": {
    "desk": {
      "type": "stdio",
      "command": "python",
      "args": ["-m", "desk", "${workspaceFolder}${/}data", "${input:region}", "${UNSET:-a//b}", "${userHome}"],
      "env": {"KEY": "${input:desk-key}", "MODE": "${env:DESK_MODE}", "PORT": 80},
      "envFile": "${workspaceFolder}/desk.env",
      "cwd": "${workspaceFolder}",
    },
    "docs": {"type": "http", "url": "http://127.0.0.1:1/mcp"},
  },
}"""


def test_vs_codes_comments_and_variables_are_read(desk, home, monkeypatch):
    file, env_file = write(desk / ".vscode/mcp.json", VS_CODE), write(desk / "desk.env", 'export MORE="a b"')
    assert list_entries(file) == {"desk": "stdio", "docs": "http"}
    settings = *MCP_JSON, "server.file=.vscode/mcp.json", "server.name=desk"
    monkeypatch.setenv("DESK_MODE", "fast")
    with pytest.raises(EvalkitError, match="needs the environment variable DESK_KEY"):
        plan_of(*settings)
    monkeypatch.setenv("DESK_KEY", "open sesame")
    (subject,) = plan_of(*settings).subjects
    started = how_started(subject)
    assert (started["cwd"], started["arguments"]) == (str(desk), [f"{desk}/data", "north", "a//b", str(home)])
    assert [started["env"][name] for name in ("KEY", "MODE", "PORT", "MORE")] == ["open sesame", "fast", "80", "a b"]
    assert reads(subject, file, env_file) == ["PermissionError"] * 2


def test_secrets_reach_the_server_and_nothing_else(desk, write_tasks, run, capsys):
    secrets = ["first-secret", "s3cond.secret", "third-secret", "fourth-secret"]
    env = {"API_KEY": secrets[0], "DESK": secrets[1], "DB": f"postgres://me:{secrets[2]}@host/db", "TZ": "Europe/Oslo"}
    entry = ENTRY | {"args": ["-m", "desk", "--token", secrets[3]], "env": env}
    write(desk / "claude_desktop_config.json", {"mcpServers": {"desk": entry}})
    write_tasks(PRICE_TASK | {"check": {"regex": "fir.t-secret"}, "scripts": [[{"started": {}}]]})
    settings = *MCP_JSON, "server.file=claude_desktop_config.json", "study=s"
    results = run(*settings)
    assert column(results, "status") == ["passed"]
    assert "Europe/Oslo" in column(results, "output", "calls")[0]
    kept = [results.rows(f"FROM {view}") for view in ("attempts", "calls", "variants", "runs", "definitions")]
    kept += [
        pickle.dumps(plan_of(*settings)),
        capsys.readouterr(),
        (desk / "results/studies/s/report.html").read_text(),
    ]
    assert [secret for secret in secrets if secret in str(kept)] == []


def test_a_new_key_is_the_same_server_and_a_new_argument_is_not(project):
    def identity(**more):
        return read_entry(write(project / ".mcp.json", {"mcpServers": {"a": ENTRY | more}}), None, project).identity

    assert identity(env={"API_KEY": "e"}) == identity(env={"API_KEY": "another"})
    assert identity(env={"MODE": "one"}) != identity(env={"MODE": "two"})
    assert identity() != identity(args=["-m", "other"])


def test_an_entry_that_changes_during_a_run_stops_it(desk):
    write(desk / ".mcp.json", {"mcpServers": {"desk": ENTRY}})
    (subject,) = pickle.loads(pickle.dumps(plan_of(*MCP_JSON))).subjects
    write(desk / ".mcp.json", {"mcpServers": {"desk": ENTRY | {"env": {"MODE": "other"}}}})
    with pytest.raises(EvalkitError, match="changed while the study ran"):
        how_started(subject)


def test_an_entry_with_a_url_keeps_its_secrets_too(project, write_tasks):
    entry = {"url": "http://127.0.0.1:1/a1b2c3d4e5f6g7h8i9j0k/mcp?key=in-the-query", "headers": {"X-Desk": "header-1"}}
    write(project / ".cursor/mcp.json", {"mcpServers": {"desk": entry}})
    settings = "server=mcp_json", "server.file=.cursor/mcp.json", write_tasks(PRICE_TASK)
    plan = plan_of(*settings)
    for secret in ("a1b2c3d4e5f6g7h8i9j0k", "in-the-query", "header-1"):
        assert secret not in redact(secret) + str(pickle.dumps(plan)) + str(plan.subjects[0].server.parts())
    with pytest.raises(EvalkitError, match=r"server\.cwd is for a server that a command starts"):
        plan_of(*settings, "server.cwd=.")


@pytest.mark.parametrize(
    ("config", "name", "message"),
    [
        ("{\n  oops", None, "is not JSON: line 2"),
        ([], None, "lists no server"),
        ({"mcpServers": {"desk": ENTRY, "shop": ENTRY}}, None, "Choose from: desk, shop"),
        ({"mcpServers": {"desk": ENTRY}}, "dsek", "Did you mean desk"),
        ({"mcpServers": {"desk": {"args": "-m"}}}, None, "server desk: args"),
        ({"mcpServers": {"desk": {}}}, None, "neither a command nor a url"),
        ({"mcpServers": {"desk": {"type": "sse", "url": "http://a"}}}, None, "not sse"),
        ({"mcp": {"servers": {"desk": {"command": "${config:python.path}"}}}}, None, "only the client knows"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(project, config, name, message):
    with pytest.raises(EvalkitError, match=message):
        read_entry(write(project / ".mcp.json", config), name, project)
