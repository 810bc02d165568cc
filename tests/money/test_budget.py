"""A budget is a cap. The provider here bills a cent for each token of output."""

import random
import re
import shlex
import threading

import pytest

import evalkit
from evalkit.store.spending import Account, Spending, Unbilled, current_balances
from tests.support.model_servers import KEY_VARIABLE, ModelServer, Say, script
from tests.support.trials import column, task, wait_until

PRICES = "model.prices.input=0", "model.prices.output=10000"
LIMIT = "model.settings.max_tokens=25"


class Billing:
    """A policy whose `choose` gives each reply's cents, whether it ends the trial, and whether it reports usage."""

    def __init__(self, choose, delay=0.0):
        self.choose, self.delay, self.cents, self._lock = choose, delay, 0, threading.Lock()

    def __call__(self, request):
        with self._lock:
            cents, is_last, is_reported = self.choose(request)
            self.cents += cents
        tokens = (5000 + 100 * request.turn, 0, cents) if is_reported else None
        return Say("ANSWER: 42", [] if is_last else [("nothing", {})], tokens=tokens, delay=self.delay)


def reported_cents(printed):
    return round(100 * float(re.search(r"Spent: \$([\d.]+)", printed)[1]), 2)


@pytest.mark.suite
def test_free_trials_and_a_cheap_first_one_do_not_open_the_gate(run, cli, write_tasks):
    run(write_tasks(task()), "study=s")
    billing = Billing(lambda request: (1, True, True) if not billing.cents else (25, False, True), delay=0.1)
    with ModelServer("compatible", billing) as server:
        settings = *server.settings, *PRICES, LIMIT, "study=s", "repeats=6", "concurrency=4"
        status, printed = cli(*settings, "budget_usd=1")
        assert (status, billing.cents, reported_cents(printed)) == (1, 76, 76), printed
        assert "no limit on output tokens" not in printed
        paid = evalkit.load().rows("SELECT DISTINCT status, failure FROM trials WHERE driver = 'model' ORDER BY 1")
        assert paid == [{"status": "error", "failure": "out_of_budget"}, {"status": "passed", "failure": None}]

        billing.choose = lambda request: (25, True, True)
        assert cli(*shlex.split(printed.splitlines()[-1])[1:])[0] == 0  # the hint's budget does


@pytest.mark.suite
def test_requests_without_usage_are_assumed_at_their_most_across_resumes(cli, write_tasks):
    billing = Billing(lambda request: (20, request.turn == 1, request.turn == 0))
    with ModelServer("compatible", billing) as server:
        status, printed = cli(
            write_tasks(task()), *server.settings, *PRICES, LIMIT, "study=s", "repeats=9", "budget_usd=1"
        )
        assert (status, billing.cents, reported_cents(printed)) == (1, 80, 40), printed
        assert "Assumed: at most $0.5000 more" in printed
        assert (cli("study=s")[0], billing.cents) == (1, 80)


@pytest.mark.suite
def test_a_dry_run_needs_no_key_and_its_estimate_learns_from_the_store(run, cli, write_tasks, monkeypatch):
    with ModelServer("anthropic", script(Say("ANSWER: 42", tokens=(3000, 0, 100)))) as server:
        settings = write_tasks(task()), *server.settings, "model.prices.input=1", "model.prices.output=10"
        run(*settings)  # 3,100 tokens and $0.004
    monkeypatch.delenv(KEY_VARIABLE)
    status, printed = cli(*settings, "repeats=100", "--dry-run")
    assert status == 0, printed
    assert "Estimate for 100 trials: 250,000 to 390,000 tokens, $0.32 to $0.50." in printed
    assert "1 earlier trial in the store" in printed
    assert re.search(r"bytes, an estimated 2,\d00 tokens", printed)


def test_a_dry_run_says_when_no_request_fits(cli, write_tasks):
    model = "driver=model", "model=compatible", "model.name=m", "model.base_url=http://127.0.0.1:1/v1"
    printed = cli(write_tasks(task()), *model, *PRICES, "budget_usd=1", "--dry-run")[1]
    assert "budget_usd=1 is too small for a request" in printed
    assert "a guess at each trial's length" in printed


def test_a_reservation_outlives_its_process(tmp_path):
    (tmp_path / "studies" / "s").mkdir(parents=True)
    account = Account(tmp_path, "s", "run", "holder")
    account.reserve(Unbilled(0.5, 0.1))
    account.reserve(Unbilled(0.25, 0.05))
    account.settle(Unbilled(0.5, 0.1), 0.125)
    assert Spending.of(current_balances(tmp_path, "s")) == Spending(0.125, assumed_usd=0.25, likely_usd=0.05)


@pytest.mark.suite
def test_kills_and_resumes_bill_no_more_than_the_budget_and_account_for_all(start, cli, write_tasks):
    draws, kills = random.Random(1), random.Random(2)
    billing = Billing(lambda _: (draws.choice([1, 1, 2, 5, 12, 25]), draws.random() < 0.4, draws.random() < 0.9), 0.2)
    with ModelServer("compatible", billing) as server:
        settings = write_tasks(task()), *server.settings, *PRICES, LIMIT, "study=s", "repeats=200", "concurrency=3"
        for _ in range(3):
            processes = [start(*settings, "budget_usd=8") for _ in range(kills.choice([1, 2]))]
            requests = len(server.requests) + kills.randint(3, 9)
            wait_until(lambda: len(server.requests) >= requests, 180)  # noqa: B023
            for process in processes:
                process.kill()
                process.wait()
        status, printed = cli("study=s")
    assert status == 1
    assumed = 100 * float(re.search(r"Assumed: at most \$([\d.]+)", printed)[1])
    assert reported_cents(printed) <= billing.cents <= reported_cents(printed) + assumed, printed
    assert 500 < billing.cents <= 800
    assert set(column(evalkit.load(), "failure")) <= {None, "out_of_budget"}
