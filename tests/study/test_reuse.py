"""Paying for the baseline once, and adding to a study later."""

import shutil

import pytest

from tests.support.attempts import ODD
from tests.support.model_servers import Fail, ModelServer, Say, call

pytestmark = pytest.mark.suite
TASKS = 30


class World(ModelServer):
    """The baseline passes the first `easy` tasks, and a variant with a description of its own passes all."""

    def __init__(self):
        super().__init__("compatible", self.answer)
        self.easy, self.version, reply = 15, "v1", self.api.reply
        self.api.reply = lambda say, asked: reply(say, asked) | {"model": self.version}

    def answer(self, request):
        is_reworded = request.tools[-1]["description"] != "Peek at a ticket."
        return call("peek" if is_reworded or int(request.prompt) < self.easy else "bump", id=1)


@pytest.fixture
def world(write_tasks):
    tasks = write_tasks(*({"id": str(n), "prompt": str(n), "check": {"first_call": "peek"}} for n in range(TASKS)))
    with World() as server:
        prices = "model.prices.input=1", "model.prices.output=10"
        server.common = "server=helpdesk", tasks, "repeats=3", *server.settings, *prices
        yield server


def sweep(text="Look."):
    return f"overrides.peek.description=null,{text}"


def test_the_baseline_is_taken_over_after_one_fresh_round(run, cli, world):
    run(*world.common, "study=first")
    world.requests.clear()
    status, said = cli(*world.common, sweep(), "reuse=true", "study=second")
    assert (status, len(world.requests)) == (0, 4 * TASKS), said
    assert "are reused from first, after fresh ones agreed with them. That saved $0.09." in " ".join(said.split())
    results = run("study=second")
    assert (len(world.requests), len(results.trials), results.decision.action) == (4 * TASKS, 6 * TASKS, "ship")
    assert results.sql("FROM spending").spent_usd.sum() == pytest.approx(4 * TASKS * 0.0015)


@pytest.mark.parametrize(
    ("change", "settings", "why"),
    [
        ({"version": "v2"}, [], "the provider now serves v2"),
        ({"easy": 22}, [], "the fresh trials disagree"),
        ({}, ["reuse_days=0.0000001"], "days old"),
        ({}, ["model.settings.temperature=0.5"], "no earlier study has this baseline"),
    ],
)
def test_stored_trials_are_dropped(run, cli, world, change, settings, why):
    run(*world.common, "study=first")
    vars(world).update(change, requests=[])
    said = cli(*world.common, *settings, "reuse=true")[1]
    assert (why in said, len(world.requests)) == (True, 3 * TASKS), said


def test_trials_that_chose_a_winner_are_not_reused(run, cli, world):
    run(*world.common, sweep())
    assert (
        "no earlier study has this baseline" in cli(*world.common, "overrides.peek.description=Look.", "reuse=true")[1]
    )


def test_an_unchanged_presentation_needs_no_first_call(cli, world):
    status, said = cli(*world.common, "label=base,pull-request", "reuse=true", "stop=decided", "margin=0.1")
    assert (status, "Nothing to decide" in said, world.requests) == (0, True, []), said
    assert cli("compare", "--fail-on-regression", "--require-no-worse", "--margin=0.1", "--markdown=-")[0] == 0


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, "Ship"),
        ({"easy": 30}, "the pass rate of baseline has changed over time"),
        ({"version": "v2"}, "the model changed"),
    ],
)
def test_a_later_variant_runs_beside_a_fresh_round_of_the_baseline(run, world, change, words):
    run(*world.common, "study=s")
    vars(world).update(change, requests=[])
    results = run(*world.common, "overrides.peek.description=Look.", "study=s")
    assert (words in results.decision.headline, len(world.requests)) == (True, 4 * TASKS), results.decision
    assert (len(run("study=s").trials), len(world.requests)) == (7 * TASKS, 4 * TASKS)


def test_a_later_model_gets_every_variant(run, write_tasks):
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"contains": "open"}, "scripts": [[{"peek": {"id": 1}}]]})
    run("server=helpdesk", tasks, sweep(), "study=s")
    with ModelServer("compatible", lambda request: Say("open")) as server:
        trials = run("study=s", *server.settings).trials
    assert trials.groupby("driver").variant.nunique().to_dict() == {"model": 2, "scripted": 2}


def test_the_baseline_keeps_up_with_a_later_variant_until_it_is_decided(run, world):
    settings = *world.common[:2], *world.common[3:], "select.ids=[0,1,2,3,4,5]", "stop=decided", "margin=0.2", "study=s"
    run(*settings, "repeats=8", "tool_order=advertised,reversed")
    trials = run(*settings[:-2], "repeats=8", "margin=0.1", "study=s", "tool_order=sorted").trials
    repeats = trials.groupby("variant").repeat.max()
    assert repeats["baseline"] >= repeats["tool_order=sorted"] > repeats["tool_order=reversed"]


def test_failures_that_are_drawn_again_in_unknown_words_lead_to_no_ship(run, cli, world):
    seen, answer = set(), world.answer

    def policy(request):
        if request.tools[-1]["description"] == "Look." and int(request.prompt) >= 12 and request.prompt not in seen:
            seen.add(request.prompt)
            return Fail(500, "flux capacitor", headers={"retry-after": "0"})
        return answer(request)

    world.policy = policy
    results = run(*world.common[:2], *world.common[3:], sweep(), "concurrency=32")
    assert sorted(results.trials.groupby("variant").redraws.sum()) == [0, 18]
    assert results.decision.headline == "No decision: the verdict depends on trials that were drawn again."
    assert cli("compare", "--fail-on-regression")[0] == 1


def test_a_task_whose_check_was_mended_gives_none_of_its_trials(run, world, write_tasks):
    answer, seen = world.answer, set()

    def policy(request):
        is_first = request.prompt not in seen
        seen.add(request.prompt)
        return Say("And so on", ending="cut_off") if int(request.prompt) < 3 and is_first else answer(request)

    world.policy = policy
    assert (run(*world.common, "study=first").trials.status == "limit").sum() == 3
    checks = [{"any_of": ["peek", "none"]} if n < 3 else "peek" for n in range(TASKS)]
    write_tasks(*({"id": str(n), "prompt": str(n), "check": {"first_call": each}} for n, each in enumerate(checks)))
    reused = run(*world.common, "reuse=true").trials.dropna(subset="reused_from")
    assert set(reused.task) == {str(n) for n in range(3, TASKS)}


@pytest.mark.parametrize("change", [None, "variable", "data"])
def test_a_server_whose_variable_or_data_changed_runs_afresh(cli, project, write_tasks, monkeypatch, tmp_path, change):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.setenv("ODD_TOKEN_2", "4711")
    shutil.copy(ODD, project / "odd.py")
    (project / "data.json").write_text("[]")
    script = [[{"get": {}}]]
    tasks = write_tasks(*({"id": name, "prompt": "Go.", "check": {"number": 42}, "scripts": script} for name in "ab"))
    settings = tasks, "server=stdio", "server.command=[python,-S,odd.py]", "server.env=ODD_TOKEN_2", "repeats=2"
    assert cli(*settings)[0] == 0
    if change == "variable":
        monkeypatch.setenv("ODD_TOKEN_2", "4712")
    elif change:
        (project / "data.json").write_text("[1]")
    said = cli(*settings[:-1], "repeats=30", "reuse=true", "--dry-run")[1]
    assert ("no earlier study has this baseline" in said, "4 more trials would be reused" in said) == (
        bool(change),
        not change,
    ), said
