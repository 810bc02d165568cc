"""Single trials through the real clients: what each fault, limit and bad call comes to."""

import json
from contextlib import suppress
from functools import cache
from pathlib import Path

import anyio
import psutil
import pytest

from evalkit.blame import Event, Incident
from evalkit.calls import Outcome
from evalkit.config.sweep import compose
from evalkit.drivers.base import Answer, Clock, Trial
from evalkit.drivers.clients.driver import ClaudeCodeDriver, CodexDriver
from evalkit.drivers.clients.gateway import Gateway
from evalkit.drivers.model.settings import ModelSettings
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.opening import open_session
from evalkit.study.plan import make_subjects
from evalkit.support.paths import SHIPPED
from evalkit.tasks import Task
from tests.drivers.clients.support import (
    CLAUDE_CODE,
    CODE_MODE,
    PRICES,
    REQUEST_USD,
    TOOL_SEARCH,
    Provider,
    last_result,
)
from tests.drivers.model.trials import Meter
from tests.support.model_servers import DROP, KEY_VARIABLE, Fail

pytestmark = pytest.mark.real_clients


@pytest.fixture(params=[TOOL_SEARCH, CLAUDE_CODE], ids=lambda setup: setup.driver)
def setup(request):
    return request.param


@cache
def console():
    return make_subjects(compose(["hide=timeout_ms"], SHIPPED).spec, Privacy.of((), SHIPPED))[0]


def drive(provider, *, turns=10, seconds=120, call_seconds=60, meter=None, **model):
    """The trial's end (an Answer, an Incident, or None at its deadline), and the trial."""
    kind = CodexDriver if provider.setup.driver == "codex" else ClaudeCodeDriver
    settings = ModelSettings(**provider.model, prices=PRICES, **model)
    driver, subject = kind(settings, executable=provider.setup.executable), console()

    async def run(workspace):
        end = None
        async with open_session(
            subject.server, subject.variant, workspace, Limits(call_seconds=call_seconds)
        ) as session:
            trial = Trial(Task(id="task", prompt="Compute."), session, Clock(seconds), turns, meter=meter or Meter())
            trial.workspace, trial.privacy = workspace, Privacy.of((), Path())
            try:
                with trial.clock.deadline:
                    end = await driver.drive(trial)
            except Incident as incident:
                end = incident
            finally:
                await driver.aclose()
        return end, trial

    with new_workspace() as workspace:
        return anyio.run(run, workspace)


def test_passing_faults_are_retried_unseen_by_the_client(setup):
    meter = Meter()
    with Provider(setup, "ANSWER: 1", first=[Fail(429), DROP]) as provider:
        end, trial = drive(provider, meter=meter)
    assert end == Answer("ANSWER: 1")
    assert (trial.usage.turns, meter.bills) == (1, [0.0, None, pytest.approx(REQUEST_USD)])
    assert trial.usage.redraw_causes == ["rate_limit", "provider_error"]
    assert (trial.usage.served_model, bool(trial.usage.replies_digest)) == (provider.model["name"], True)
    request = provider.requests[0].body
    most_output = request.get("max_tokens", 0) * PRICES["output"]
    assert meter.reserved[0] > (len(json.dumps(request)) * 0.9 * PRICES["input"] + most_output) / 1e6


@pytest.mark.parametrize(
    ("fault", "event"),
    [
        (Fail(500), Event.PROVIDER_FAULT),
        (Fail(400, "prompt is too long"), Event.LIMIT),
        (Fail(500, "The model produced invalid content."), Event.UNREADABLE_CALL),
    ],
    ids=["down", "full", "unreadable"],
)
def test_a_lasting_fault_is_blamed_as_for_any_model(setup, fault, event):
    with Provider(setup, fault) as provider:
        end, _ = drive(provider, retries=0)
    assert (end.event, len(provider.requests)) == (event, 1)


def test_a_budget_that_runs_out_ends_the_trial_before_the_next_request(setup):
    class OneRequest(Meter):
        def request(self, most_usd, least_usd=None):
            if self.bills:
                raise Incident(Event.OUT_OF_BUDGET, "spent")
            return super().request(most_usd)

    with Provider(setup, setup.search(), "ANSWER: 1") as provider:
        end, trial = drive(provider, meter=OneRequest())
    assert (end.event, len(provider.requests)) == (Event.OUT_OF_BUDGET, 1)
    assert trial.usage.cost_usd == pytest.approx(REQUEST_USD)


def test_a_refused_key_stops_the_study_at_once(setup, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "a-wrong-dummy-key")
    with Provider(setup, "Hello.") as provider, pytest.raises(EvalkitError, match=f"refused the key in {KEY_VARIABLE}"):
        drive(provider)
    assert len(provider.requests) == 1


def test_a_reply_that_is_cut_off_is_a_limit_and_the_settings_reach_the_provider(setup):
    field = "max_tokens" if setup is CLAUDE_CODE else "max_output_tokens"
    with Provider(setup, lambda request: provider.reply("ANSW", cut_off=True)) as provider:
        end, _ = drive(provider, settings={field: 2000})
    (request,) = provider.requests
    assert (end.event, request.body[field]) == (Event.LIMIT, 2000)
    assert request.body.get("thinking", {}).get("budget_tokens", 0) < 2000


def test_bad_calls_are_the_agents_and_count_towards_its_turns(setup):
    unreadable = setup.call() | setup.function(setup.call()["name"], "{python")
    steps = setup.search(), setup.call("absent"), unreadable, setup.call(python="1", timeout_ms=5)
    with Provider(setup, *steps, lambda request: setup.call(python="1 / 0")) as provider:
        end, trial = drive(provider, turns=5)
    assert (end.event, len(provider.requests)) == (Event.LIMIT, 5)
    outcomes = [Outcome.INVALID, Outcome.INVALID, Outcome.HIDDEN, Outcome.EXCEPTION]
    assert [call.outcome for call in trial.session.calls] == outcomes
    assert [message["step"] for message in trial.transcript if "step" in message] == [1, 2, 3, 4]


def test_a_call_that_outlasts_its_limit(setup):
    with Provider(setup, setup.search(), setup.call(python="import time; time.sleep(600)")) as provider:
        end, _ = drive(provider, call_seconds=1)
    assert end.event is Event.LIMIT and "limits.call_seconds" in str(end)


def test_a_deadline_during_the_providers_silence_is_not_the_agents(setup):
    with Provider(setup, lambda request: provider.reply("Too late.", delay=600)) as provider:
        end, trial = drive(provider, seconds=3)
    assert end is None and "no progress" in trial.stalled()
    assert not clients_of_this_process(setup)


def test_a_client_that_is_killed_is_an_error(setup):
    def kill(request):
        for process in clients_of_this_process(setup):
            process.kill()
        return provider.reply("Too late.", delay=600)

    with Provider(setup, kill) as provider:
        end, _ = drive(provider)
    assert end.event is Event.HOST_FAULT, end


def test_a_missing_handshake_is_an_error_and_costs_nothing(setup, monkeypatch):
    async def fail(*arguments):
        raise RuntimeError("no tools today")

    monkeypatch.setattr(Gateway, "_list_tools", fail)
    with Provider(setup, "ANSWER: 1") as provider:
        end, _ = drive(provider)
    assert end.event in (Event.SERVER_FAULT, Event.UNKNOWN) and not provider.requests


@pytest.mark.parametrize("setup", [CODE_MODE, CLAUDE_CODE], ids=lambda setup: setup.driver)
def test_an_image_reaches_the_model(setup):
    plot = setup.call(python="import matplotlib.pyplot as plt; plt.plot([1, 2]); plt.show()")
    with Provider(setup, setup.search(), plot, "Done.") as provider:
        drive(provider)
    assert "image/png" in last_result(provider.requests[-1])


def clients_of_this_process(setup):
    found = []
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            if child.name().startswith(setup.command) and child.status() != psutil.STATUS_ZOMBIE:
                found.append(child)
    return found
