"""HTTP servers that evalkit starts, and OAuth."""

import json
import stat
import threading
import urllib.request
import webbrowser
from pathlib import Path

import pytest

import evalkit
from tests.backends.support import overlapped, task
from tests.servers.projects import commit, git
from tests.support.backends import OAuthServer
from tests.support.trials import column, running

URL = "server=http", "server.url=http://127.0.0.1:{port}/mcp"
STARTED = *URL, "server.command=[python,-S,server/ledger.py,--port,{port}]"
ABOUT = {"about": {}}


@pytest.mark.suite
def test_each_trial_starts_the_http_server_of_its_own_revision(run, write_tasks, ledger, project, home):
    tasks = write_tasks(task(ABOUT, check={"contains": '"version": "1"'}))
    git(project, "init", "--quiet", "--initial-branch=main")
    commit(project)
    git(project, "switch", "--quiet", "--create", "pr")
    (code := project / "server/ledger.py").write_text(code.read_text().replace('VERSION = "1"', 'VERSION = "2"'))
    commit(project)
    results = run(
        tasks,
        *STARTED,
        "server.set_env.LEDGER_URL=http://localhost:{port}",
        "server.ref=main,pr",
        "server.overlap=true",
        "repeats=2",
        "concurrency=4",
    )
    assert column(results, "status") == ["passed", "passed", "failed", "failed"], column(results, "reason")
    ports = {json.loads(output)["args"][1] for output in column(results, "output", "calls")}
    assert (len(ports), overlapped(results), [each for port in ports for each in running(port)]) == (4, True, [])


@pytest.mark.suite
def test_a_call_that_ends_an_http_server_is_scored_but_a_lost_connection_is_not(run, write_tasks, ledger):
    tasks = write_tasks(*(task({"get": {"key": key}}, id=key) for key in ("crash", "hang up")))
    results = run(tasks, *STARTED)
    rows = results.rows("SELECT status, failure FROM trials ORDER BY task")
    assert [tuple(row.values()) for row in rows] == [("failed", "wrong_result"), ("error", "server_error")]
    assert results.rows("SELECT outcome FROM calls WHERE task = 'crash'") == [{"outcome": "worker_died"}]


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ([*URL, "server.command=[sh,-c,'echo no config on {port}; exit 3']"], "no config on"),
        ([*URL, "server.command=[true]"], "write {port} in server.url"),
        (["server=http", "server.url=http://127.0.0.1:1/mcp", "server.ref=main"], "server.ref is for a server that"),
    ],
)
def test_an_http_server_that_cannot_start_says_why(cli, write_tasks, settings, said):
    status, printed = cli(write_tasks(task(ABOUT)), *settings)
    assert (status, said in " ".join(printed.split())) == (2, True), printed


@pytest.fixture
def browser(monkeypatch):
    """A user who agrees at once."""
    monkeypatch.setattr(
        webbrowser, "open", lambda url: threading.Thread(target=urllib.request.urlopen, args=[url]).start()
    )


def slow_tasks(write_tasks):
    return write_tasks(task(ABOUT, ABOUT, ABOUT, mocks={"about": {"delay": 0.7}}))


@pytest.mark.suite
def test_two_runs_share_tokens_that_expire_every_few_seconds(cli, start, write_tasks, home, browser):
    with OAuthServer(seconds=3) as server:
        settings = slow_tasks(write_tasks), "server=http", f"server.url={server.url}/mcp", "server.overlap=true"
        status, printed = cli(*settings)
        assert (status, "evalkit login" in " ".join(printed.split())) == (2, True), printed
        assert cli("login", f"{server.url}/mcp")[0] == 0
        runs = [start(*settings, f"study={name}", "repeats=20", "concurrency=4") for name in "ab"]
        printed = "".join(process.stdout.read() for process in runs)
        assert [process.wait() for process in runs] == [0, 0], printed
        attempts = evalkit.load("results", ["a", "b"]).rows("SELECT status, count(*) AS n FROM attempts GROUP BY ALL")
        assert (attempts, server.grants.count("refresh_token") >= 4) == ([{"status": "passed", "n": 40}], True)

        results = evalkit.load("results", "a")
        assert all(output.endswith("for [secret]") for output in column(results, "output", "calls"))
        assert not any(token in printed for token in server.issued)
        (file,) = (home / ".config/evalkit/oauth").iterdir()
        assert [stat.S_IMODE(path.stat().st_mode) for path in (file, file.parent)] == [0o600, 0o700]

        server.refresh_tokens.clear()
        server.expiry.clear()
        status, printed = cli(*settings, "study=c")
        assert (status, "Run `evalkit login` again" in " ".join(printed.split())) == (2, True), printed
        assert cli("login", "--logout", *settings)[0] == 0
        assert not any(token.encode() in file.read_bytes() for token in server.issued)


@pytest.mark.suite
def test_client_credentials_need_no_browser(cli, write_tasks, home, monkeypatch):
    with OAuthServer(seconds=2) as server:
        Path(".mcp.json").write_text(json.dumps({"mcpServers": {"ledger": {"url": f"{server.url}/mcp"}}}))
        client = f"server.oauth.issuer={server.url}", "server.oauth.client_id=robot", "server.oauth.client_secret=ROBOT"
        monkeypatch.setenv("ROBOT", "not-the-right-one")
        status, printed = cli("login", "server=mcp_json", *client)
        assert (status, "invalid_client" in printed) == (2, True), printed
        monkeypatch.setenv("ROBOT", server.SECRET)
        assert cli("login", "server=mcp_json", *client)[0] == 0
        assert cli(slow_tasks(write_tasks), "server=mcp_json", *client, "repeats=2")[0] == 0
    assert (column(evalkit.load(), "status", "attempts"), len(server.grants) > 2) == (["passed"] * 2, True)
    stored = [path for folder in (home, Path()) for path in folder.rglob("*") if path.is_file()]
    assert not any(server.SECRET.encode() in path.read_bytes() for path in stored)
