"""Each guard that keeps direct requests within a budget."""

import socket
import threading
from math import inf

import anyio
import pytest

from evalkit.drivers.base import Clock, OverBudget, Quote
from evalkit.money.cap import Cap
from evalkit.store.claims import Claims
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Account, Spending, Unbilled, payers
from evalkit.store.writer import StudyWriter, create_store
from tests.money.runs import run_study
from tests.support.model_servers import DROP, Events, Fail, ModelServer, Raw, Say, call, script

PRICES = "model.prices.input=1", "model.prices.output=10"


@pytest.fixture
def new_cap(tmp_path):
    create_store(tmp_path)
    writer = StudyWriter(tmp_path, "s")
    writer.folder.mkdir(parents=True)
    return lambda: Cap(1, writer, "run", StoredProgress(tmp_path, "s"))


@pytest.fixture
def study(write_tasks):
    def run(server, count, *settings):
        tools, check = [{"name": "peek", "inputSchema": {"type": "object"}}], {"first_call": "peek"}
        tasks = [{"id": f"t{n}", "prompt": "Look. " * 200, "tools": tools, "check": check} for n in range(count)]
        return run_study("server=none", write_tasks(*tasks), "study=s", *server.settings, *PRICES, *settings)

    return run


def test_of_two_processes_that_reserve_at_once_one_backs_off(new_cap, tmp_path):
    def choose_while_another_does(room):
        payers(tmp_path, "s").take("other")
        Account(tmp_path, "s", "run", "other").reserve(Unbilled(0.6))
        return Unbilled(0.6)

    async def race():
        cap = new_cap()
        return await cap.try_to_reserve(choose_while_another_does), cap.spending()

    assert anyio.run(race) == (None, Spending(reserved_usd=0.6))


@pytest.mark.parametrize("quote", [Quote(0.6, 0.6, 0.6, 0.1), Quote(0.6, 0.01, 0.6, 0.1, is_bounded=False)])
def test_a_request_waits_for_the_money_that_another_process_has_reserved(new_cap, quote):
    async def both():
        first, second, order = new_cap(), new_cap(), []

        async def ask(cap, seconds):
            async with cap.request(quote, Clock(inf)) as bill:
                order.append("sent")
                await anyio.sleep(seconds)
                order.append("answered")
                bill.usd = 0.1

        async with anyio.create_task_group() as group:
            group.start_soon(ask, first, 0.15)
            while not order:
                await anyio.sleep(0.01)
            group.start_soon(ask, second, 0)
        return order

    assert anyio.run(both) == ["sent", "answered"] * 2


@pytest.mark.parametrize(
    ("quote", "usd", "sent"),
    [
        (Quote.of(0.3), 0.3, 3),
        (Quote(10, 0.1, 10, 0.1), 0.5, 2),  # each makes do with what is left
        (Quote.of(0.01), 0.3, 3),  # after one overrun, each request reserves as much
        (Quote(0.5, 0.3, 0.5, 0.3), None, 3),  # no bill comes, and each counts at its likely cost
        (Quote(0.97, 0.97, 0.97, 0), None, 1),  # and a twentieth of the budget is kept for what it might have cost
    ],
)
def test_requests_stop_when_the_next_would_not_fit(new_cap, quote, usd, sent):
    async def until_refused():
        cap = new_cap()
        for count in range(10):
            try:
                async with cap.request(quote, Clock(inf)) as bill:
                    bill.usd = usd
            except OverBudget:
                return count
        return None

    assert anyio.run(until_refused) == sent


def test_an_outage_takes_a_twentieth_of_the_budget_at_most_and_nothing_is_spent(study):
    with ModelServer("compatible", script(Fail(500))) as server:
        end = study(server, 10, "budget_usd=0.025")
        assert (end.unfinished, end.spent_usd) == (10, 0)
        server.policy = script(call("peek"))
        end = study(server, 10, "budget_usd=0.025")
    assert (end.unfinished, end.spent_usd) == (0, pytest.approx(0.015))


def test_replies_that_are_billed_and_lost_count_against_the_budget(study):
    with ModelServer("compatible", script(DROP), first=[call("peek")] * 5) as server:
        study(server, 20, "budget_usd=0.05")
    assert 10 < len(server.requests) <= 0.05 / 0.0015


@pytest.mark.parametrize("is_counted_apart", [False, True])
def test_reasoning_beyond_the_limit_passes_the_budget_by_one_request_at_most(study, is_counted_apart):
    billed, lock = [], threading.Lock()

    def reasons(request):
        with lock:  # counted apart, it shows in a reply that is still short
            billed.append(tokens := 300 if is_counted_apart and not billed else 20_000 if not billed else 90_000)
        usage = {"prompt_tokens": 100, "completion_tokens": 10 if is_counted_apart else tokens}
        choice = {"message": {"content": "No."}, "finish_reason": "stop"}
        return Raw({"choices": [choice], "usage": usage | {"total_tokens": 100 + tokens}}, delay=0.05)

    with ModelServer("compatible", reasons) as server:
        study(server, 32, "budget_usd=1", "concurrency=32")
    assert sum(billed[:-1]) / 1e5 <= 1
    assert len(billed) > 1


def test_a_reported_cost_above_the_listed_price_is_reserved_for(study):
    def five_times(request):
        tokens = request.body["max_tokens"] if billed else 100
        billed.append(usd := 5 * (100 + 10 * tokens) / 1e6)
        choice = {"message": {"content": "No."}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 100, "completion_tokens": tokens, "cost": usd}
        return Raw({"choices": [choice], "usage": usage}, delay=0.05)

    billed = []
    with ModelServer("compatible", five_times) as server:
        end = study(server, 32, "budget_usd=0.06", "concurrency=32")
    assert 0.02 < sum(billed) <= 0.06
    assert end.spent_usd == pytest.approx(sum(billed))


def test_replies_are_limited_to_what_was_reserved(study):
    def to_the_limit(request):
        return Say(ending="cut_off", tokens=(300, 0, request.body.get("max_tokens", 100_000)))

    with ModelServer("compatible", to_the_limit) as server:
        end = study(server, 4, "budget_usd=0.1")
    assert 0.09 < end.spent_usd <= 0.1


def test_a_long_reply_that_breaks_off_counts_at_what_was_written(study):
    broken = Events([{"choices": [{"index": 0, "delta": {"content": "word " * 4000}}]}])  # some 5,000 tokens
    with ModelServer("compatible", script(broken), first=[call("peek")] * 5) as server:
        study(server, 20, "budget_usd=0.5", "concurrency=1")
    assert 5 < len(server.requests) <= 5 + 0.5 / 0.05


def test_no_trial_starts_that_the_budget_would_cut_short(write_tasks):
    tasks = [{"id": f"t{n}", "prompt": "Go.", "check": {"number": 42}} for n in range(8)]
    with ModelServer("compatible", script(*[call("peek")] * 4, Say("ANSWER: 42"))) as server:
        settings = "server=none", write_tasks(*tasks), *server.settings, *PRICES, "concurrency=8"
        end = run_study(*settings, "budget_usd=0.034")  # $0.0075 a trial
    assert (end.unfinished, len(server.requests)) == (4, 20)


def test_only_one_of_two_runs_takes_over_the_trial_of_a_killed_one(tmp_path, monkeypatch):
    (tmp_path / "running").mkdir()
    (tmp_path / "running" / "trial").symlink_to(f"killed@{socket.gethostname()} 99999999")
    first, second, taken = Claims(tmp_path), Claims(tmp_path), []
    is_live = second._is_live

    def while_the_first_takes_it(path):
        answer = is_live(path)
        if not taken:
            taken.append(first.take("trial"))
        return answer

    monkeypatch.setattr(second, "_is_live", while_the_first_takes_it)
    assert (second.take("trial"), taken) == (False, [True])
