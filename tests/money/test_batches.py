"""A batch is paid for once, whatever happens to it or to the run that sent it."""

import json
import os
import signal
import subprocess
import sys

import anyio
import pytest

import evalkit
from evalkit.drivers.model.provider import Provider
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.money.batch import Batch, BatchRecord
from evalkit.store.spending import payers, spending_folder
from evalkit.store.writer import StudyWriter
from tests.money.runs import run_study, start_study
from tests.support.model_servers import Fail, ModelServer, Say, call, script
from tests.support.model_servers_batches import EXPIRED, BatchServer
from tests.support.model_servers_billing import BillingServer
from tests.support.trials import wait_until

pytestmark = pytest.mark.suite

HOSTED = pytest.mark.parametrize("provider", ["anthropic", "openai"])
PRICES = "model.prices.input=1", "model.prices.output=10"
EACH = 0.00075  # for a stand-in's reply, in a batch
PEEK = script(call("peek"))


@pytest.fixture
def study(write_tasks):
    def settings(server, count=6, description="Shows a ticket.", prices=PRICES):
        tools = [{"name": "peek", "description": description, "inputSchema": {"type": "object"}}]
        check = {"first_call": "peek"}
        tasks = [{"id": f"t{n}", "prompt": f"Look at {n}.", "tools": tools, "check": check} for n in range(count)]
        return "server=none", write_tasks(*tasks), "study=s", *server.settings, *prices, "model.batch=true"

    return settings


def totals():
    (row,) = evalkit.load().rows("""
        SELECT (SELECT count(*) FROM trials WHERE passed), sum(spent_usd), sum(assumed_usd), sum(reserved_usd)
        FROM spending""")
    return tuple(pytest.approx(value) for value in row.values())


def records(project):
    return list(project.glob("results/studies/s/batches/*"))


@HOSTED
def test_a_batch_that_is_listed_late_is_found_and_not_sent_again(study, project, provider):
    with BatchServer(provider, PEEK) as server:
        server.troubled("create", "late")
        run_study(*study(server), "budget_usd=1")
    assert (server.sizes, totals(), records(project)) == ([6], (6, 6 * EACH, 0, 0), [])


def test_a_batch_that_never_arrived_is_sent_again_and_an_earlier_one_is_not_taken_for_it(study, project):
    with BatchServer("anthropic", PEEK, first=[EXPIRED] * 6) as server:
        server.troubled("create", None, 500)
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6, 6], (6, 6 * EACH, 0, 0))
    assert (set(evalkit.load().trials.redraws), records(project)) == ({2}, [])


def test_an_earlier_runs_batch_of_the_same_requests_is_not_taken_for_one_that_is_listed_late(study):
    with BatchServer("anthropic", PEEK, first=[EXPIRED] * 6) as server:
        run_study(*study(server), "model.retries=0")
        server.troubled("create", "late")
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6, 6], (6, 6 * EACH, 0, 0))


def test_a_budget_of_three_times_the_bill_takes_two_batches(study):
    with BatchServer("anthropic", PEEK) as server:
        run_study(*study(server, 100, "Shows. " * 500), "budget_usd=0.25")
    assert (len(server.sizes), totals()) == (2, (100, 100 * EACH, 0, 0))


def test_a_batch_holds_no_more_than_the_budget_covers_at_its_dearest(study):
    def to_the_limit(request):
        return Say(ending="cut_off", tokens=(1000, 0, request.body["max_tokens"]))

    with BatchServer("anthropic", to_the_limit) as server:
        run_study(*study(server), "budget_usd=0.1")
    billed = sum(1000 + 10 * request.body["max_tokens"] for request in server.requests) / 2e6
    assert 0.08 < billed <= 0.1
    assert totals()[1] == billed
    assert set(evalkit.load().trials.failure) == {"out_of_budget"}  # a reply that the budget cut off is not scored


def test_requests_that_are_all_invalid_stop_the_study_after_one_batch_at_no_cost(study, project):
    invalid = script(Fail(400, "temperature: out of range"))
    with BatchServer("anthropic", invalid) as server, pytest.raises(EvalkitError, match="temperature: out of range"):
        run_study(*study(server), "budget_usd=2")
    accounts = [path.name for path in project.glob("results/studies/s/spending/*")]
    assert (server.sizes, all(name.endswith("_spent0_reserved0") for name in accounts)) == ([6], True)


def test_a_batch_that_is_too_large_for_the_account_is_sent_in_parts(study):
    with BatchServer("openai", PEEK) as server:
        server.most_queued = 3
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6, 3, 3], (6, 6 * EACH, 0, 0))


def test_results_that_cannot_be_fetched_are_an_error_and_are_collected_later(study):
    with BatchServer("anthropic", PEEK) as server:
        server.troubled("fetch", *[400] * 3)
        with pytest.raises(EvalkitError, match=r"Cannot collect a batch \(HTTP 400"):
            run_study(*study(server))
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6], (6, 6 * EACH, 0, 0))


def test_the_key_does_not_follow_a_results_url(study):
    with BatchServer("anthropic", PEEK) as server, BatchServer("anthropic", PEEK) as other:
        asked = []
        server.results_host, other.trouble = other.base_url, lambda step: asked.append(step) or 404
        run_study(*study(server))
    assert (asked, totals()[0]) == ([], 6)


def test_results_are_forgotten_only_once_they_are_stored(study, monkeypatch):
    add = StudyWriter.add

    def with_full_disk(writer, table, rows):
        if table == "attempts":
            raise EvalkitError("No space left.")
        return add(writer, table, rows)

    with BatchServer("openai", PEEK, first=[EXPIRED] * 3) as server:
        with monkeypatch.context() as patch, pytest.raises(EvalkitError, match="No space"):
            patch.setattr(StudyWriter, "add", with_full_disk)
            run_study(*study(server))
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6, 3], (6, 6 * EACH, 0, 0))


def test_a_judges_reply_that_is_of_no_use_is_not_replayed_to_the_next_attempt(write_tasks):
    task = {"id": "t", "prompt": "Greet.", "check": {"rubric": "It is polite."}}
    with (
        ModelServer("compatible", script(Say("Hello."))) as model,
        BatchServer("anthropic", script(Say("Hm."))) as judge,
    ):
        judging = [setting.replace("model", "judge", 1) for setting in judge.settings[1:]]
        settings = "server=none", write_tasks(task), "study=s", *model.settings, *judging, "judge.batch=true"
        assert run_study(*settings).unfinished == 1
        judge.policy = script(Say('{"reason": "It is.", "passed": true}'))
        assert (run_study(*settings).unfinished, len(model.requests)) == (0, 1)


@pytest.mark.parametrize(("output_tokens", "is_batched"), [(50, False), (2000, True)])
def test_a_batch_is_used_only_where_it_is_cheaper_even_without_the_cache(study, output_tokens, is_batched):
    prices = *PRICES, "model.prices.cached=0.1", "model.prices.cache_write=1.25"
    with BillingServer("anthropic", PEEK, "m", 1, 10, output_tokens) as server:
        server.batches_read_the_cache = False
        run_study(*study(server, 12, "Shows. " * 3000, prices))
        with_batch, server.billed, server.cache = server.billed, 0, set()
        run_study(*study(server, 12, "Shows. " * 3000, prices)[:-1], "results=direct")
    assert (bool(server.batches), with_batch <= server.billed + 1e-9) == (is_batched, True)


def killed_while_its_batch_waits(server, settings):
    server.finishing.clear()
    process = start_study(*settings)
    polls = []
    server.trouble = polls.append
    wait_until(lambda: "poll" in polls, 120)
    os.kill(process.pid, signal.SIGKILL)
    process.join()


@HOSTED
def test_cancel_cancels_an_open_batch_and_keeps_what_it_finished(study, cli, provider):
    with BatchServer(provider, PEEK) as server:
        killed_while_its_batch_waits(server, study(server))
        assert "6 requests in batches at the provider" in " ".join(cli("status")[1].split())
        status, said = cli("cancel")
        assert (status, "was cancelled, with 3 answered" in said, totals()) == (0, True, (0, 3 * EACH, 0, 0)), said
        assert cli("cancel")[0] == 2
        server.finishing.set()
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6, 3], (6, 6 * EACH, 0, 0))


def test_a_batch_that_nobody_asks_for_is_collected_when_its_money_is_needed(study, write_tasks, project):
    with BatchServer("anthropic", PEEK) as server:
        server.troubled("fetch", *[400] * 3)
        with pytest.raises(EvalkitError):
            run_study(*study(server), "budget_usd=0.2")
        assert totals()[3] == 0.2
        other = write_tasks({"id": "other", "prompt": "Hi.", "check": {"equals": "Hello."}}, name="other.yaml")
        server.policy = script(Say("Hello."))
        run_study("server=none", other, "study=s", *server.settings, *PRICES, "budget_usd=0.2")
    assert totals() == (1, 6 * EACH + 2 * EACH, 0, 0)


def test_a_batch_that_the_last_release_sent_is_collected(study, project):
    with BatchServer("anthropic", PEEK) as server:
        server.troubled("fetch", *[400] * 3)
        with pytest.raises(EvalkitError):
            run_study(*study(server))
        (file,) = records(project)
        record = json.loads(file.read_text())
        file.write_text(json.dumps({key: record[key] for key in ("keys", "size", "at", "id")}))
        for account in project.glob("results/studies/s/spending/*"):
            account.unlink()
        results = server.batches[0]["results"]
        results[:] = [(key.removesuffix(record["suffix"]), *rest) for key, *rest in results]
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6], (6, 6 * EACH, 0, 0))


def test_a_run_that_is_killed_before_its_receipt_comes_leaves_a_record(study):
    with BatchServer("openai", PEEK) as server:
        server.trouble = lambda step: os.kill(process.pid, signal.SIGKILL)  # the server goes on to create the batch
        process = start_study(*study(server))
        process.join()
        assert process.exitcode == -signal.SIGKILL
        wait_until(lambda: server.batches)
        server.trouble = lambda step: None
        run_study(*study(server))
    assert (server.sizes, totals()) == ([6], (6, 6 * EACH, 0, 0))


@pytest.mark.parametrize(
    "step", ["money.batch.Batch.save", "store.spending.BatchAccount.open", "store.spending.Account.settle"]
)
def test_a_run_that_is_killed_before_it_sends_a_batch_uses_none_of_the_budget(study, step):
    dying = f"import os, sys, evalkit.money.batch; evalkit.{step} = lambda *_: os._exit(9); evalkit.run(*sys.argv[1:])"
    with BatchServer("openai", PEEK) as server:
        settings = *study(server), "budget_usd=1"
        assert subprocess.run([sys.executable, "-c", dying, *settings]).returncode == 9
        start_study(*settings).join()
    assert (server.sizes, totals()) == ([6], (6, 6 * EACH, 0, 0))


def test_a_batch_is_collected_though_direct_requests_would_now_be_cheaper(study):
    with BatchServer("anthropic", PEEK) as server:
        server.troubled("fetch", *[400] * 3)
        with pytest.raises(EvalkitError):
            run_study(*study(server, description="Shows. " * 3000))
        run_study(*study(server, description="Shows. " * 3000), "model.prices.cached=0.1")
    assert len(server.requests) == 6


@pytest.fixture
def unreceipted(tmp_path):
    (tmp_path / "studies" / "s").mkdir(parents=True)
    batch = Batch(tmp_path, "s", "name", BatchRecord(["key"], 1, at=0, sender="other", most_usd=1))
    batch.save()
    batch.account.open()
    return batch


def test_a_batch_is_not_given_up_while_it_is_being_sent(unreceipted, tmp_path):
    async def is_given_up():
        provider = Provider(ModelSettings(**server.model), tmp_path)
        await anyio.sleep(0.2)
        await unreceipted.look(provider.batches)
        await provider.aclose()
        return unreceipted.results is not None

    (claims := payers(tmp_path, "s")).take("other")
    with BatchServer("openai", PEEK) as server:
        assert not anyio.run(is_given_up)
        claims.release("other")
        assert anyio.run(is_given_up)


def test_a_batch_is_settled_once(unreceipted, tmp_path):
    unreceipted.account.settle(0.25)
    unreceipted.account.settle(0)  # as when the provider no longer keeps its results
    unreceipted.account.open()
    assert [path.name for path in spending_folder(tmp_path, "s").iterdir()] == [
        "earlier_name_2_spent250000000_reserved0"
    ]
