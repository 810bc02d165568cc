"""Prompt caching, batches and the flex tier."""

import signal
import time

import pytest

import evalkit
from evalkit.money import batching
from tests.drivers.model.trials import converse
from tests.support.model_servers import Fail, ModelServer, Say, call, script
from tests.support.model_servers_batches import BatchServer
from tests.support.trials import wait_until

HOSTED = pytest.mark.parametrize("provider", ["anthropic", "openai"])
PRICES = "model.prices.input=1", "model.prices.output=10"  # $0.0015 for a stand-in's reply
PEEK = script(call("peek", id=1))


@pytest.fixture
def first_calls(write_tasks, monkeypatch):
    monkeypatch.setattr(batching, "QUIET_SECONDS", 0.3)
    tasks = [{"id": f"t{n}", "prompt": f"Look at ticket {n}.", "check": {"first_call": "peek"}} for n in range(3)]
    return "server=helpdesk", write_tasks(*tasks), "repeats=2", "study=s"


@pytest.mark.parametrize(("name", "is_marked"), [("gpt-5.5", False), ("gpt-5.6-sol", True), ("gpt-6", True)])
def test_newer_openai_models_get_a_breakpoint_before_the_task(name, is_marked):
    with ModelServer("openai", script(Say("Done.")), models=[name]) as server:
        converse(server)
    body, system = server.requests[0].body, server.requests[0].system
    assert ("prompt_cache_breakpoint" in str(body["input"][0]), "instructions" in body) == (is_marked, not is_marked)
    assert "ANSWER:" in system


def test_one_request_warms_the_cache_before_the_rest(run, first_calls):
    arrivals = []

    def policy(request):
        arrivals.append(time.monotonic())
        return Say(calls=[("peek", {"id": 1})], delay=0.3)

    with ModelServer("anthropic", policy) as server:
        trials = run(
            *first_calls, *server.settings, "concurrency=6", f"overrides.peek.description={'Look. ' * 900}"
        ).trials
    assert (arrivals[1] - arrivals[0] >= 0.3, trials.passed.all()) == (True, True)


def test_the_wait_for_the_flex_tier_is_not_the_trials():
    with ModelServer("openai", script(Say("Done.", delay=0.6))) as server:
        end, trial, _ = converse(server, seconds=0.5, settings={"service_tier": "flex"})
    assert (end.text, trial.clock.waited >= 0.6) == ("Done.", True)


@HOSTED
def test_first_calls_go_in_one_batch_at_half_the_price(run, first_calls, provider):
    with BatchServer(provider, PEEK, first=[Fail(429, "rate limit", headers={"retry-after": "0"})]) as server:
        server.troubled("create", "drop")
        results = run(*first_calls, *server.settings, *PRICES, "model.batch=true", "budget_usd=1")
    assert [len(batch["results"]) for batch in server.batches] == [6, 1]  # the one that was turned away goes again
    assert results.trials.passed.tolist() == [True] * 6
    assert results.sql("FROM spending").spent_usd.sum() == pytest.approx(6 * 0.0015 / 2)


@pytest.mark.suite
def test_a_stopped_run_collects_its_batch_and_pays_once(run, start, first_calls):
    with BatchServer("openai", PEEK) as server:
        server.finishing.clear()
        settings = *first_calls, *server.settings, *PRICES, "model.batch=true", "budget_usd=0.6"
        process = start(*settings)
        wait_until(lambda: server.batches)
        process.send_signal(signal.SIGTERM)
        assert "6 requests in batches at the provider will be billed" in process.stdout.read()
        process.wait()
        assert evalkit.load().sql("FROM spending").reserved_usd.sum() > 0.1
        server.finishing.set()
        results = run(*settings)
    assert (len(server.requests), results.trials.passed.sum()) == (6, 6)
    assert results.sql("FROM spending").spent_usd.sum() == pytest.approx(6 * 0.0015 / 2)


def test_a_judge_grades_all_trials_in_one_batch(run, write_tasks, monkeypatch):
    monkeypatch.setattr(batching, "QUIET_SECONDS", 0.3)
    task = {"id": "t", "prompt": "Greet.", "check": {"rubric": "It is polite."}}
    with (
        ModelServer("compatible", script(Say("Hello."))) as model,
        BatchServer("anthropic", script(Say('{"reason": "It is.", "passed": true}'))) as judge,
    ):
        judging = [setting.replace("model", "judge", 1) for setting in judge.settings[1:]]
        trials = run(
            "server=none", write_tasks(task), "repeats=3", *model.settings, *judging, "judge.batch=true"
        ).trials
    assert (trials.passed.tolist(), trials.redraws.sum(), len(model.requests)) == ([True] * 3, 0, 3)
    assert [len(batch["results"]) for batch in judge.batches][-1] == 3


def test_a_batch_is_refused_where_it_would_have_no_effect(cli):
    status, said = cli("driver=model", "model=openai", "model.name=m", "model.batch=true")
    assert (status, "service_tier=flex" in said) == (2, True)
