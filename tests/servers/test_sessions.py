"""What MCP servers really send: who is blamed for it, what a model is given, and what is stored."""

import base64
import json
import pickle
import sys
import tracemalloc
from dataclasses import replace

import anyio
import pytest

import evalkit
from evalkit.calls import Call, Outcome
from evalkit.redaction import forget_secrets
from evalkit.servers.base import SERVER_GONE, ServerFault
from evalkit.servers.http import HttpServer
from evalkit.servers.settings import HttpSettings
from evalkit.trial.evidence import step_of, stored_call
from evalkit.variants.schemas import schema_problem
from tests.support.attempts import ODD, OddServer, attempt, make_task, observed
from tests.support.odd_server import PNG, serving_http
from tests.support.trials import column

TOKEN = "sk-0123456789abcdefghijklmnopqrstuvwxyz0123456789abcdefghijklmnop"
JSON = {"content-type": "application/json"}


@pytest.fixture(scope="module")
def odd():
    return observed(OddServer())


def http(url, **settings):
    return HttpServer(HttpSettings(kind="http", url=url, **settings))


def test_every_kind_of_content_reaches_the_model_and_the_store(odd):
    outputs = {
        "structured": 'Found 1 row.\n{"total":42}',
        "mirrored": "42",
        "res_text": "north",
        "res_png": "",
        "res_two": "[x:a]\n1,2\n[x:b]\n[x:b: application/pdf, 4 bytes]",
        "link": "[link to file:///a.txt: a; Notes]",
        "audio": "[audio/wav audio]",
        "audience": "42",
        "two_texts": "[1]\n[2]",
    }
    calls = {call.tool: call for call in attempt(odd, *outputs).trial.session.calls}
    assert {tool: call.output for tool, call in calls.items()} == outputs
    assert calls["res_png"].images[0].data == base64.b64decode(PNG)
    assert calls["mirrored"].structured == {"result": 42}
    assert [block["text"] for block in calls["two_texts"].content] == ["[1]", "[2]"]
    assert calls["audience"].content[0]["text"] == "psst"
    assert base64.b64decode(calls["audio"].content[0]["data"]) == b"RIFF"
    for call in [*calls.values(), Call("x", "{", Outcome.INVALID, output="a[idle]", printed="a", is_error=True)]:
        assert stored_call(step_of(1, call)) == call


def test_a_tools_failure_is_told_to_the_agent_and_scored(odd):
    done = attempt(odd, ("letters", {"q": "é"}), ("letters", {"q": "1"}), "outschema", "throws")
    calls = done.trial.session.calls
    assert done.result.status == "failed"
    assert [call.outcome for call in calls] == ["exception", "rejected_invalid", "exception", "exception"]
    assert "does not fit its output schema: n: None is not of type 'number'" in calls[2].output
    assert (calls[3].output, calls[3].is_error) == ("No such city", True)


def test_a_pattern_that_backtracks_holds_up_nothing(odd):
    ticks = []

    async def call_beside_a_neighbour(trial):
        async def tick():
            while True:
                await anyio.sleep(0.01)
                ticks.append(trial.session.calls[-1].is_error)  # true from the reply until the end of its reading

        async with anyio.create_task_group() as group:
            group.start_soon(tick)
            await trial.session.call("backtracks", {"q": "a" * 200 + "!"})
            group.cancel_scope.cancel()

    assert attempt(odd, call_beside_a_neighbour).trial.session.calls[0].outcome == "exception"
    assert sum(ticks) > 2


def test_patterns_work_wherever_a_schema_has_them():
    schema = {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "patternProperties": {r"^\p{L}$": {"type": "number"}},
        "properties": {"inner": {"$ref": "#"}},
        "additionalProperties": False,
    }
    assert schema_problem({"inner": {"é": 1}}, schema) is None
    assert schema_problem({"inner": {"é": "x"}}, schema) == "inner.é: 'x' is not of type 'number'"
    assert schema_problem({"inner": {"1": 1}}, schema) == "inner.1 is not advertised"
    assert schema_problem("x", {"pattern": "("}) is schema_problem("x", {"$ref": "#/nowhere"}) is None


@pytest.mark.parametrize("tool", ["garbles", "shapeless", "prints"])
def test_a_reply_that_a_call_garbles_is_told_and_scored(odd, tool):
    done = attempt(odd, tool, "get")
    assert done.result.status == "passed"
    first = done.trial.session.calls[0]
    assert (first.outcome, first.output[:33]) == ("exception", "The server's reply cannot be read")


@pytest.mark.parametrize(("tool", "limit"), [("blocks", "call_seconds"), ("blocks", "seconds"), ("ponders", "seconds")])
def test_a_call_that_is_never_answered_is_a_limit_though_it_blocks_the_server(odd, tool, limit, monkeypatch):
    monkeypatch.setattr("evalkit.servers.process._EXIT_SECONDS", 0.1)
    monkeypatch.setattr("evalkit.servers.client._IDLE_SECONDS", 0.1)
    assert attempt(odd, tool, **{limit: 0.3}).result.status == "limit"


@pytest.mark.parametrize("limit", ["call_seconds", "seconds"])
def test_a_stray_line_in_place_of_a_reply_is_the_servers_fault(odd, limit):
    result = attempt(odd, "mumbles", **{limit: 0.3}).result
    assert (result.status, result.failure) == ("error", "server_error")
    assert "wrote 'oops' to its standard output" in result.reason


def test_a_stray_line_is_a_log_once_the_server_has_answered_after_one(odd):
    assert attempt(odd, "chats", "mumbles", call_seconds=0.3).result.status == "limit"


@pytest.mark.parametrize(("how", "status"), [("exit", "failed"), ("kill", "error")])
def test_a_crash_is_blamed_by_how_the_server_ended_and_no_call_is_made_twice(odd, tmp_path, how, status):
    refunds = tmp_path / "refunds"
    done = attempt(odd, ("crashes", {"q": how, "posts": str(refunds)}), "get")
    assert (done.result.status, refunds.read_text()) == (status, "x")
    if status == "error":
        assert done.result.failure == "host_error"
    else:
        assert done.remarks == ["The server said as it exited: panic: no such row"]
        assert [(call.outcome, call.output) for call in done.trial.session.calls] == [("worker_died", SERVER_GONE)] * 2


def test_a_server_may_log_to_standard_output(odd):
    assert attempt(odd, "logs").result.status == "passed"


def test_a_server_is_offered_the_handshake_first():
    assert attempt(observed(OddServer("exits")), "get").result.status == "passed"


@pytest.mark.parametrize("mode", ["empty cursor, more", "empty cursor, last", "empty cursor, refused"])
def test_every_page_of_tools_is_read(odd, mode):
    assert observed(OddServer(mode)).advertised == odd.advertised


@pytest.mark.parametrize(
    ("mode", "cause"),
    [("stuck cursor", "nextCursor 'a' gives the same page"), ("no type", "tool 'mirrored' is invalid")],
)
def test_a_list_that_cannot_be_used_names_its_cause(mode, cause):
    with pytest.raises(ServerFault, match=cause):
        observed(OddServer(mode))


def test_shuffled_tools_are_shown_in_one_order():
    subject = observed(OddServer("shuffle"))
    done = attempt(subject, "get")
    assert done.result.status == "passed"
    assert done.trial.session.presentation == subject.advertised
    assert not replace(subject.advertised, tools=subject.advertised.tools[1:]).matches(subject.advertised)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ((404, {}, ""), "lost its session"),
        ((200, {"content-type": "text/html"}, "<p>Sign in"), "text/html, which is not an MCP reply: <p>Sign in"),
        ((302, {"location": "/login"}, ""), "a redirect to /login"),
        ((202, {}, ""), "202"),
        ((502, {}, "upstream"), "502 Bad Gateway: upstream"),
        (
            (400, JSON, '{"jsonrpc": "2.0", "id": null, "error": {"code": -32000, "message": "No session"}}'),
            "No session",
        ),
        ((200, JSON, "{"), "Failed to parse"),
    ],
)
def test_a_failure_of_http_is_an_error_that_names_its_cause(fault, cause):
    with serving_http({"tools/call": [fault]}) as url:
        result = attempt(observed(http(url)), "get").result
    assert (result.status, result.failure) == ("error", "server_error")
    assert cause in result.reason


def test_http_carries_a_tools_refusal_and_waits_out_a_rate_limit_off_the_clock():
    refusal = 400, JSON, '{"jsonrpc": "2.0", "id": $ID, "error": {"code": -32602, "message": "Bad city"}}'
    faults = [refusal, (307, {"location": "/mcp/"}, ""), (429, {"retry-after": "2"}, "")]
    with serving_http({"tools/call": faults, "server/discover": [(400, {}, "")]}) as url:
        done = attempt(observed(http(url)), "get", "get", seconds=1.9, call_seconds=1.9)
    assert done.result.status == "passed"
    assert [call.output for call in done.trial.session.calls] == ["Bad city", "42"]
    assert done.trial.clock.waited == 2


@pytest.mark.parametrize(("status", "mend"), [(401, "server.headers"), (405, "/sse"), (429, "concurrency")])
def test_a_server_that_refuses_to_start_says_why(status, mend, monkeypatch):
    monkeypatch.setenv("KEY", f"Bearer {TOKEN}")
    refusals = [(status, {"retry-after": "0"}, f"{'.' * 180}{TOKEN}")] * 14
    with (
        serving_http({"initialize": refusals}) as url,
        pytest.raises(ServerFault, match=f"HTTP {status} .*{mend}") as e,
    ):
        observed(http(url, headers={"Authorization": "KEY"}))
    assert TOKEN[:8] not in str(e.value)


@pytest.mark.suite
def test_a_job_redacts_before_it_cuts_and_keeps_little_of_a_flood(monkeypatch, caplog):
    monkeypatch.setenv("ODD_TOKEN", TOKEN)
    plan = pickle.dumps(observed(OddServer(env=["ODD_TOKEN"])))
    assert TOKEN.encode() not in plan
    forget_secrets()  # as in a cluster job's process
    assert "x[secret]" in attempt(pickle.loads(plan), "garbles").trial.session.calls[0].output
    tracemalloc.start()
    (said,) = attempt(pickle.loads(plan), "floods").remarks
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert "[secret]..." in said
    assert peak < 50e6
    assert not caplog.text


def test_an_echoed_secret_reaches_no_store_terminal_or_report(cli, project, write_tasks, monkeypatch):
    monkeypatch.setenv("ODD_TOKEN", TOKEN)
    script = [{"audience": {}}, {"echo": {}}]
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"regex": r"sk-\w{62}"}, "scripts": [script]})
    server = "server=stdio", f"server.command=[{sys.executable},{ODD},shuffle]", "server.env=ODD_TOKEN", "study=s"
    printed = cli(tasks, *server)[1] + cli(tasks, *server, "repeats=2")[1] + cli("show")[1]
    results = evalkit.load("results")
    assert column(results, "status") == ["passed", "passed"]
    assert "[for the user only: psst]" in printed
    stored = [results.rows(f"FROM {view}") for view in ("trials", "calls", "variants", "runs", "definitions")]
    files = [path.read_bytes() for path in (project / "results").rglob("*") if path.is_file()]
    assert TOKEN not in str([printed, stored, files])
    blocks = json.loads(column(results, "content", "calls", "step")[-1])
    assert base64.b64decode(blocks[1]["resource"]["blob"]) == b"x[secret]"


@pytest.mark.parametrize(
    ("first", "outcome"),
    [("touch", "not_executed"), (("touch", {"q": 1}), "rejected_invalid"), ("nothing", "rejected_invalid")],
)
def test_a_first_call_ends_the_trial_unexecuted(odd, first, outcome):
    task = replace(make_task(check={"file": "touched"}, teardown="test ! -e touched"), ends_at_first_call=True)
    done = attempt(odd, first, "touch", task=task)
    assert [call.outcome for call in done.trial.session.calls] == [outcome]
    assert (done.result.status, done.graded is not None) == ("failed", True)


def test_a_first_call_ends_a_driver_that_swallows_exceptions(odd):
    async def stubborn(trial):
        for tool in ("get", "touch"):
            with pytest.raises(Exception):  # noqa: B017
                trial.session.refuse(tool, "{", "Not JSON")
        await anyio.sleep_forever()

    done = attempt(odd, stubborn, task=replace(make_task(), ends_at_first_call=True))
    assert ([call.tool for call in done.trial.session.calls], done.result.status) == (["get"], "failed")
