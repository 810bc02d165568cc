"""Public servers on a real Redis and a real PostgreSQL, which these tests start on free loopback ports."""

import re
import socket
import subprocess
from pathlib import Path

import pytest

import evalkit
from tests.backends.support import overlapped
from tests.support import pages
from tests.support.model_servers import ModelServer, Say
from tests.support.trials import column, wait_until

pytestmark = pytest.mark.backends


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return str(probe.getsockname()[1])


def succeeds(*command):
    return subprocess.run(command, capture_output=True).returncode == 0


@pytest.fixture
def redis(tmp_path):
    port = free_port()
    with subprocess.Popen(
        ["redis-server", "--bind", "127.0.0.1", "--port", port, "--save", ""], cwd=tmp_path
    ) as server:
        try:
            wait_until(lambda: succeeds("redis-cli", "-p", port, "PING"))
            yield port
        finally:
            server.terminate()


def closes_the_ticket(request):
    prefix, ticket = re.search(r"hash (\w+):ticket:(\d+)", request.prompt).groups()
    steps = [
        ("hset", {"name": f"{prefix}:ticket:{ticket}", "key": "status", "value": "closed"}),
        ("srem", {"name": f"{prefix}:open", "value": ticket}),
        ("rpush", {"name": f"{prefix}:log", "value": ticket}),
    ]
    offered = [step for step in steps if step[0] in (tool["name"] for tool in request.tools)]
    return Say("", calls=[offered[len(request.results)]]) if offered[len(request.results) :] else Say("ANSWER: done")


def test_the_walk_through_grades_three_writes_on_the_state_of_redis(cli, project, redis, monkeypatch):
    written = pages.blocks
    monkeypatch.setattr(pages, "blocks", lambda *kind: [each.replace("6379", redis) for each in written(*kind)])

    def write_files(command):
        for text in pages.blocks("writes.md", "yaml") if "repeats=" in command else ():
            Path(text.partition("\n")[0].removeprefix("# ")).write_text(text)

    with ModelServer("anthropic", closes_the_ticket) as model:
        printed = pages.follow("writes.md", cli, {"model.name=NAME": model.settings[2:]}, write_files)
    results = evalkit.load()
    rows = results.rows("SELECT variant, status, calls, count(*) FROM attempts GROUP BY ALL ORDER BY variant")
    assert [tuple(row.values()) for row in rows] == [
        ("baseline", "passed", 3, 5),
        ("few", "passed", 3, 5),
        ("no_lists", "failed", 2, 5),
    ]
    assert (overlapped(results), "one at a time" in printed) == (True, False)
    assert subprocess.check_output(["redis-cli", "-p", redis, "KEYS", "*"], text=True).split() == ["last-ticket"]


@pytest.fixture
def postgres(tmp_path, monkeypatch):
    """PostgreSQL refuses to run as root, so it gets a user namespace in which it is someone else."""
    port, password = free_port(), "pg-3e7a91c40d5b"
    (tmp_path / "password").write_text(password)
    as_user, data = ["unshare", "--user", "--map-user=1000", "--map-group=1000"], tmp_path / "data"
    options = ["--no-sync", "--username=tester", "--auth=scram-sha-256", f"--pwfile={tmp_path / 'password'}"]
    subprocess.run([*as_user, "initdb", *options, data], check=True, capture_output=True)
    for name, value in {"PGHOST": "127.0.0.1", "PGPORT": port, "PGUSER": "tester", "PGPASSWORD": password}.items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen([*as_user, "postgres", "-D", data, "-h", "127.0.0.1", "-k", "", "-F"]) as server:
        try:
            wait_until(lambda: succeeds("pg_isready"))
            yield password
        finally:
            server.terminate()


SUITE = """
setup:
  - createdb --template template0 desk_{trial}
  - psql -q desk_{trial} -f $EVALKIT_FOLDER/desk.sql
  - echo "dsn=postgres://$PGUSER:$PGPASSWORD@$PGHOST:$PGPORT/desk_{trial}" >> $EVALKIT_VALUES
state: psql -At desk_{trial} -c "SELECT json_agg(t ORDER BY id) FROM tickets t"
teardown: dropdb --force desk_{trial}
tasks:
  - id: right
    prompt: Add a third ticket, close the first, and delete the second.
    check: &tickets {state: true, json: [{id: 1, status: closed}, {id: 3, status: open}]}
    scripts:
      - - execute_sql: {sql: INSERT INTO tickets DEFAULT VALUES}
        - execute_sql: {sql: "UPDATE tickets SET status = 'closed' WHERE id = 1"}
        - execute_sql: {sql: DELETE FROM tickets WHERE id = 2}
  - id: wrong
    prompt: The same, by a careless agent.
    check: *tickets
    scripts: [[{execute_sql: {sql: DELETE FROM tickets}}]]
"""


def test_each_trial_has_its_own_database_and_http_server(cli, project, postgres):
    (project / "evals").mkdir()
    (project / "evals/tasks.yaml").write_text(SUITE)
    (project / "evals/desk.sql").write_text(
        "CREATE TABLE tickets (id serial, status text DEFAULT 'open'); INSERT INTO tickets VALUES (DEFAULT), (DEFAULT);"
    )
    status, printed = cli(
        "tasks=evals",
        "server=http",
        "server.command=[dbhub,--transport,http,--host,127.0.0.1,--port,{port},--dsn,{dsn}]",
        "server.url=http://127.0.0.1:{port}/mcp",
        "server.env=PGHOST,PGPORT,PGUSER,PGPASSWORD",
        "repeats=3",
        "concurrency=6",
    )
    results = evalkit.load()
    assert (status, column(results, "status", "attempts")) == (0, ["passed"] * 3 + ["failed"] * 3), printed
    assert overlapped(results)
    assert postgres not in printed + str(results.rows("FROM evidence"))
    left = subprocess.check_output(["psql", "-At", "postgres", "-c", "SELECT datname FROM pg_database"], text=True)
    assert "desk" not in left
