"""Mocks, planted failures, `server=mocked`, and a backend's own faults."""

import json
from pathlib import Path

import pandas as pd
import pytest

import evalkit
from tests.backends.support import at, put, task
from tests.support import ledger_server
from tests.support.model_servers import ModelServer, Say, call
from tests.support.trials import column

GET = {"get": {"key": "a"}}
FAILS = {"expect": {"outcome": "exception"}}


def calls(results, *columns):
    return [tuple(row.values()) for row in results.rows(f"SELECT {', '.join(columns)} FROM calls ORDER BY task, step")]


def test_the_first_rule_that_fits_answers_and_other_calls_reach_the_server(run, write_tasks, ledger):
    mocks = {
        "get": [{"when": {"key": "b"}, "result": {"id": "{trial}"}}, {"error": "HTTP 503: planted", "times": 2}],
        "put": {"delay": 0.2},
        "twice": {"when": {"n": 1}, "result": {"n": 5}},
    }
    steps = put(), GET | FAILS, {"get": {"key": "b"}}, GET | FAILS, GET, {"twice": {"n": 1}}, {"twice": {"n": 2}}
    shown_otherwise = "overrides.get.name=fetch", "overrides.get.parameters.key.name=k"
    results = run(write_tasks(task(*steps, mocks=mocks)), *at(ledger), *shown_otherwise)
    trial = json.loads(column(results, "setup_values", "evidence")[0])["trial"]
    assert calls(results, "output", "mocked") == [
        ("1", False),
        ("HTTP 503: planted", True),
        (f'{{"id":"{trial}"}}', True),
        ("HTTP 503: planted", True),
        ("1", False),
        ('{"n":5}', True),
        ('{"n": 4}', False),
    ]
    assert calls(results, "seconds")[0][0] >= 0.2
    assert results.rows("SELECT status, mocked_calls, unmocked_calls FROM trials") == [
        {"status": "passed", "mocked_calls": 4, "unmocked_calls": 0}
    ]


@pytest.mark.suite
def test_an_agent_recovers_from_a_planted_429_under_one_wording_of_it(cli, write_tasks, ledger):
    def agent(request):
        """It tries again only if the error says to."""
        if not request.results or "Try again" in request.results[-1]:
            return call("put", key="a", value="1")
        return Say("ANSWER: done")

    planted = {"put": {"error": "429 Too Many Requests", "times": 2}}
    keys = {"mocks": planted, "state": f"curl -s {ledger.url}/{{trial}}", "check": {"state": True, "json": {"a": "1"}}}
    Path("conf/variant").mkdir(parents=True)
    Path("conf/variant/helpful.yaml").write_text("output: {replace: {'429 Too Many Requests': Too busy. Try again.}}")
    with ModelServer("compatible", agent) as model:
        tasks = write_tasks(*(task(id=f"t{n}", **keys) for n in range(8)))
        status, printed = cli(tasks, *at(ledger), *model.settings, "variant=baseline,helpful", "repeats=2")
    rows = evalkit.load().rows("SELECT DISTINCT variant, status, calls, mocked_calls FROM trials ORDER BY variant")
    assert [tuple(row.values()) for row in rows] == [("baseline", "failed", 1, 1), ("helpful", "passed", 3, 2)]
    assert (status, "Ship helpful" in printed) == (0, True), printed


def saved_tools():
    Path("tools.json").write_text(
        "\ufeff" + json.dumps({"instructions": "A ledger 📒", "tools": ledger_server.tools()})
    )
    return "server=mocked", "server.tools=tools.json"


def test_a_trial_with_no_server_does_not_wait_for_a_core(run, write_tasks, monkeypatch):
    running = []

    async def wait_for_room(count):
        running.append(count)

    monkeypatch.setattr("evalkit.study.pool.wait_for_room", wait_for_room)
    written = task(GET, mocks={"get": {"result": "1", "delay": 0.05}})
    run(write_tasks(written), *saved_tools(), "repeats=4", "concurrency=2")
    assert set(running) == {0}


def test_a_saved_tool_list_runs_with_no_server(run, cli, write_tasks):
    invalid = {"get": {"key": 1}, "expect": {"outcome": "rejected_invalid"}}
    written = task(GET, put() | FAILS, invalid, mocks={"get": {"result": "1.10"}}, server={"args": "ignored"})
    results = run(write_tasks(written), *saved_tools())
    assert calls(results, "outcome", "mocked", "unmocked") == [
        ("ok", True, False),
        ("exception", False, True),
        ("rejected_invalid", True, False),
    ]
    assert (calls(results, "output")[0], column(results, "unmocked_calls")) == (("1.10",), [1])
    assert "No mock answered a call in 1 of the trials." in " ".join(cli("compare")[1].split())


@pytest.mark.parametrize(
    ("mocks", "said"),
    [
        ({"gte": {"result": "x"}}, "Did you mean get?"),
        ({"get": {"when": {"kye": "a"}, "result": "x"}}, "Did you mean key?"),
        ({"twice": {"result": "ten"}}, "does not fit the tool's output schema"),
        ({"get": {"result": "x", "error": "y"}}, "has both result and error"),
        ({"get": None}, "does nothing"),
    ],
)
def test_a_rule_that_cannot_work_is_refused(cli, write_tasks, mocks, said):
    status, printed = cli(write_tasks(task(GET, mocks=mocks)), *saved_tools())
    assert (status, said in " ".join(printed.split())) == (2, True), printed


@pytest.mark.suite
def test_an_outage_is_an_error_that_a_resume_draws_again(run, write_tasks, ledger):
    ledger.is_down = True
    settings = write_tasks(task(put())), *at(ledger)
    results = run(*settings, "study=s")
    assert (column(results, "failure"), "HTTP 503" in column(results, "reason")[0]) == (["server_error"], True)
    assert column(run(*settings, "server.outages=[]", "study=scored"), "status") == ["failed"]
    ledger.is_down = False
    results = run("study=s")
    assert (column(results, "status"), len(results.attempts)) == (["passed"], 2)


@pytest.mark.suite
def test_the_user_says_which_results_are_errors_or_outages(run, write_tasks, ledger):
    settings = write_tasks(task(GET)), *at(ledger)
    assert calls(run(*settings), "outcome") == [("ok",)]
    assert calls(run(*settings, r'server.errors="status": 4\d{2,3}'), "outcome", "is_error") == [("exception", False)]
    assert column(run(*settings, "server.outages=[maintenance,'404']"), "status") == ["error"]


def decision(passes, unmocked):
    """Of 40 tasks, the baseline passes the first 20. `unmocked` picks the trials with a call that no mock answered."""
    rows = [
        {"variant": variant, "task": f"t{n}", "passed": n < count, "unmocked_calls": int(unmocked(variant, n))}
        for variant, count in {"baseline": 20, "new": passes}.items()
        for n in range(40)
        for _ in range(3)
    ]
    decided = evalkit.decide(pd.DataFrame(rows))
    return decided.action, [each.code for each in decided.findings if "unmocked" in each.code]


def test_a_verdict_that_depends_on_unmocked_calls_is_withheld():
    assert decision(40, lambda variant, n: False) == ("ship", [])
    assert decision(40, lambda variant, n: n == 0) == ("ship", ["few_unmocked_calls"])
    assert decision(40, lambda variant, n: variant == "baseline" and n >= 20) == ("open", ["unmocked_calls"])
    assert decision(0, lambda variant, n: variant == "new") == ("open", ["unmocked_calls"])
    assert decision(20, lambda variant, n: n >= 20) == ("open", ["unmocked_calls"])


@pytest.mark.suite
def test_no_gate_passes_on_calls_that_no_mock_answered(cli, write_tasks):
    def agent(request):
        return Say("ANSWER: done") if request.results else call("get", key="b" if "Look" in str(request.tools) else "a")

    written = (task(id=f"t{n}", mocks={"get": {"when": {"key": "a"}, "result": "1"}}) for n in range(8))
    with ModelServer("compatible", agent) as model:
        _, printed = cli(write_tasks(*written), *saved_tools(), *model.settings, "overrides.get.description=Get.,Look.")
    print(printed)
    assert "depends on calls that no mock answered" in " ".join(printed.split())
    assert cli("compare", "--fail-on-regression")[0] == 1
