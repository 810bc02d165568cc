"""What a dry run says that a plan can show and will cost."""

import re

import pytest

import evalkit
from tests.support.model_servers import Say, call
from tests.support.model_servers_billing import BillingServer
from tests.support.quick import QUICK
from tests.support.stores import Study

OBEDIENT = {"driver": "Obedient", "model": None, "client": None}
SWEEP = "tool_order=advertised,reversed"


def said_of(cli, *settings):
    status, said = cli(*settings, "--dry-run")
    assert status == 0, said
    return " ".join(said.split())


def suite(write_tasks, count, check, name="t{:02}"):
    return write_tasks(*({"id": name.format(n), "prompt": f"Ticket {n}.", "check": check} for n in range(count)))


def test_it_says_what_the_plan_can_show_without_a_pilot(cli, write_tasks):
    settings = suite(write_tasks, 40, {"number": 1}), *QUICK, SWEEP
    said = said_of(cli, *settings, "repeats=3")
    assert "a difference of about 19 points. Detecting 10 points takes about 11 repeats, or 3 repeats if" in said
    assert "at most 5 points. This plan may be too small for that, which takes about 4" in said
    said = said_of(cli, *settings, "repeats=3", "effect=0.2", "margin=0.25", "recheck=false")
    assert ("enough for 20 points" in said, "at most 25 points. This plan can show that" in said) == (True, True)
    assert "recheck" not in said
    assert "too small to detect any difference" in said_of(cli, *settings, "select.ids=t00")


def test_a_pilot_gives_the_noise(cli, project, write_tasks):
    pilot = Study(project / "results", "pilot", OBEDIENT)
    for repeat in range(3):
        pilot.outcomes("baseline", "P" * 40, repeat)
    pilot.save()
    said = said_of(cli, suite(write_tasks, 40, {"number": 1}), *QUICK, SWEEP, "repeats=6")
    assert "given the noise in 120 earlier trials" in said
    assert "passed 100%: there is no room to gain 10 points" in said
    assert "at most 5 points. This plan can show that" in said
    assert "enough for" not in said


def test_a_plan_is_said_to_show_the_margin_where_a_run_like_its_pilot_does(cli, project, write_tasks):
    Study(project / "results", "pilot", OBEDIENT).outcomes("a", "P" * 10).outcomes("a", "P" * 10, 1).outcomes(
        "b", "P" * 10
    ).outcomes("b", "P" * 10, 1).save()
    settings = suite(write_tasks, 10, {"number": 1}), *QUICK, SWEEP
    assert "This plan can show that" in said_of(cli, *settings, "repeats=10")
    assert "or 7 repeats if a task's repeats always agree" in said_of(cli, *settings, "repeats=7")


def estimate(said):
    return [float(end) for end in re.search(r"Estimate for .*? tokens, \$([\d.]+) to \$([\d.]+)\.", said).groups()]


def uneven(request):
    """One to three calls, by task."""
    number = int(re.search(r"\d+", request.prompt)[0])
    return call(request.tools[0]["name"], python=f"{number} * 7") if request.turn <= number % 3 else Say("ANSWER: 1")


@pytest.mark.suite
@pytest.mark.parametrize(
    ("provider", "model", "check", "more"),
    [
        ("anthropic", "claude-fable-5-2", {"number": 1}, []),
        ("openai", "gpt-6.3-astra", {"first_call": "send"}, []),
        ("anthropic", "claude-fable-5-2", {"first_call": "send"}, ["model.batch=true"]),
    ],
)
def test_the_range_holds_the_bill_and_a_pilot_narrows_it(cli, write_tasks, provider, model, check, more):
    prices = [f"model.prices.{each}" for each in ("input=3", "output=15", "cached=0.3", "cache_write=3.75")]
    with BillingServer(provider, uneven, model, 3, 15) as server:
        settings = suite(write_tasks, 9, check), *server.settings, *prices, *more
        plan = *settings, "hide=none,timeout_ms"
        guessed = estimate(said_of(cli, *plan))
        assert cli(*settings, "select.ids=[t00,t01,t02,t03,t04]")[0] == 0
        piloted, server.billed = estimate(said_of(cli, *plan)), 0
        server.cache.clear()
        assert cli(*plan)[0] == 0
    print(provider, check, more, guessed, piloted, server.billed)
    assert guessed[0] <= server.billed <= guessed[1] <= 15 * guessed[0]
    assert piloted[0] <= server.billed <= piloted[1] <= 6 * piloted[0]


@pytest.mark.suite
def test_trials_that_would_be_reused_are_priced_apart(cli, project, write_tasks):
    (project / "all.md").write_text("99")
    settings = suite(write_tasks, 30, {"first_call": "none"}, "{}"), *QUICK, "instructions=all.md", "repeats=3"
    assert "No trial can be reused" in said_of(cli, *settings, "reuse=true")
    assert not (project / "results").exists()
    evalkit.run(*settings)
    said = said_of(cli, *settings, SWEEP, "reuse=true")
    assert ("Estimate for 120 trials" in said, "60 more trials would be reused" in said) == (True, True), said
    assert evalkit.run(*settings, SWEEP, "reuse=true").trials.reused_from.count() == 60


def test_first_calls_say_nothing_of_the_cost_of_whole_tasks(cli, project, write_tasks):
    with BillingServer("openai", lambda request: call("peek", id=1), "gpt-6.3-astra", 5, 25) as server:
        whole = write_tasks({"id": "whole", "prompt": "Look.", "check": {"number": 1}}, name="whole.yaml")
        settings = "server=helpdesk", *server.settings
        before = said_of(cli, whole, *settings)
        first_calls = suite(write_tasks, 6, {"first_call": "peek"})
        assert cli(first_calls, *settings)[0] == 0
        assert "6 earlier trials" in said_of(cli, first_calls, *settings)
        assert said_of(cli, whole, *settings).partition("trial")[2] == before.partition("trial")[2]
