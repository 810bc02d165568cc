"""Model trials from the command line to the store."""

import json

import pandas as pd
import pytest

import evalkit
from tests.support.model_servers import KEY, Fail, ModelServer, Say, answer_with_last_result, call, script

pytestmark = pytest.mark.suite

DONE = Say("ANSWER: 42")
PRICES = ["model.prices.input=0", "model.prices.output=20"]  # $0.001 a reply


@pytest.fixture
def task(write_tasks):
    return write_tasks({"id": "product", "prompt": "What is 6 × 7?", "check": {"number": 42}})


def test_a_sweep_stores_what_each_model_was_sent_and_did(provider, task, cli, project):
    policy = script(
        call("send", python="6 * 7", timeout_ms=9000), call("send", python="6 * 7"), answer_with_last_result
    )
    with ModelServer(provider, policy, first=[Fail(503, f"Bearer {KEY}")]) as server:
        status, printed = cli(*server.settings, *PRICES, task, "hide=none,timeout_ms", "model.settings.temperature=0")
    results = evalkit.load("results")
    trials = results.trials.set_index("variant").sort_index()

    assert status == 0, printed
    assert printed.index("2 trials") < printed.index("$0.006")
    assert list(trials.status) == ["passed", "passed"]
    assert list(trials.hidden_attempts) == [0, 1]
    assert (list(trials.turns), list(trials.total_tokens)) == ([3, 3], [3150, 3150])
    assert trials.waited_seconds.max() > 0
    stored = {json.dumps(json.loads(row["sent"])["tools"]) for row in results.rows("FROM sent")}
    assert stored == {json.dumps(request.unmarked_tools) for request in server.requests}
    assert {request.body["temperature"] for request in server.requests} == {0}
    assert KEY not in printed + repr(results.rows("FROM attempts"))
    assert not any(KEY.encode() in path.read_bytes() for path in project.rglob("*") if path.is_file())


def test_behaviour_is_counted_and_the_transcript_shown(task, run, cli):
    slow = "import time; time.sleep(30)"
    steps = [
        Say("Let me look.", [("send", {"python": "1 / 0"}), ("send", "{oops")], reasoning="A first thought."),
        call("send", sql="SELECT 6 * 7"),
        call("send", python=slow, timeout_ms=0),
        call("send", timeout_ms=10),
        call("send", python=slow),
        call("send", control="restart"),
        call("calculator", expression="6 * 7"),
        Say("It is not 41.\n**ANSWER:** 42"),
    ]
    with ModelServer("compatible", script(*steps)) as server:
        (trial,) = run(*server.settings, task, "client.decoys=1").trials.to_dict("records")
    expected = {"status": "passed", "answer": "42", "client": "plain decoys=1", "used_tool": True, "turns": 8}
    expected |= {"python_calls": 3, "sql_calls": 1, "invalid_calls": 2, "cell_errors": 1, "recovered": True}
    expected |= {"polls": 1, "short_polls": 1, "resubmissions": 1, "restarts": 1, "decoy_calls": 1}
    assert {column: trial[column] for column in expected} == expected, trial["reason"]
    assert pd.isna(trial["cost_usd"])

    _, shown = cli("show", trial["trial_id"])
    for text in ("What is 6 × 7?", "A first thought.", "Let me look.", "{oops", "ZeroDivisionError", "calculator"):
        assert text in shown


def test_models_and_clients_are_swept(task, cli):
    with ModelServer("compatible", script(DONE), models=("a", "b")) as server:
        settings = [setting for setting in server.settings if not setting.startswith("model.name")]
        _, printed = cli(*settings, task, "model.name=a,b", "client=plain,tools_only", "instructions=generated,empty")
    trials = evalkit.load("results").trials
    assert len(set(zip(trials.variant, trials.model, trials.client, strict=True))) == len(server.requests) == 8
    assert not trials.used_tool.any()
    assert "identical under client tools_only" in printed
    assert "identical under client plain" not in printed


def test_a_budget_counts_every_attempt_and_the_study_resumes(task, cli):
    paid_then_failed = [call("nothing"), Fail(400, "Something odd")]
    with ModelServer("compatible", script(DONE), first=paid_then_failed) as server:
        study = [
            *server.settings,
            *PRICES,
            task,
            "repeats=4",
            "concurrency=1",
            "study=s",
            "model.settings.max_tokens=50",
        ]
        status, printed = cli(*study, "budget_usd=0.003")
        assert status != 0
        assert "budget_usd" in printed
        assert sorted(evalkit.load("results").trials.status) == ["error", "passed", "passed"]

        assert cli(*study, "budget_usd=1")[0] == 0
        status, printed = cli(*study, "model.settings.temperature=1")
    assert status != 0
    assert "settings.temperature" in printed
    assert len(server.requests) == 6
    assert evalkit.load("results").rows("SELECT sum(cost_usd) AS usd FROM attempts") == [{"usd": pytest.approx(0.005)}]


def test_a_dry_run_and_a_budget_without_prices_send_nothing(task, cli):
    with ModelServer("compatible", script(DONE)) as server:
        dry, planned = cli(*server.settings, task, "repeats=3", "--dry-run")
        unpriced, refusal = cli(*server.settings, task, "budget_usd=1")
    assert (dry, bool(unpriced), server.requests) == (0, True, [])
    assert "3 trials" in planned
    assert "model.prices.input" in refusal


def test_a_wrong_model_name_stops_the_sweep_at_once(task, cli):
    with ModelServer("compatible", script(DONE)) as server:
        settings, server.models = server.settings, ("another",)
        status, printed = cli(*settings, task, "repeats=20", "concurrency=1")
    assert (bool(status), len(server.requests)) == (True, 1)
    assert "Check model.name" in printed
    assert "Traceback" not in printed


@pytest.mark.parametrize(
    ("reply", "status"), [(Say(reasoning="think " * 9999, pace=0.01), "limit"), (Say(stall=(1, 600)), "error")]
)
def test_at_the_deadline_a_slow_model_is_told_from_a_stalled_provider(task, run, reply, status):
    with ModelServer("compatible", script(reply)) as server:
        assert list(run(*server.settings, task, "limits.seconds=1").trials.status) == [status]
