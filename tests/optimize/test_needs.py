"""A search changes only what its tasks test, and keeps only the edits that help."""

import json
import re

import pytest
import yaml

import evalkit
from evalkit.analysis.searches import optimizer_path, winning_path
from evalkit.optimize.evolution import Evolution
from evalkit.optimize.needs import needed_tools
from evalkit.optimize.settings import OptimizeSettings
from evalkit.optimize.trials import TuningTrial
from tests.optimize.worlds import PLANTED, SimulatedSearch, SimulatedWriter, desk, request_of
from tests.support.model_servers import Say, call

NOTE = "The texts of cancel are left alone, since no tuning task needs it."


def test_a_tool_is_needed_if_half_of_a_tasks_passing_trials_call_it():
    calls = [("a", True, ["find", "stray"]), ("a", True, ["find"]), ("a", True, ["find"]), ("a", False, ["wrong"])]
    calls += [("b", True, ["list"]), ("b", True, ["search"]), ("c", True, None)]
    trials = [TuningTrial("v", task, 0, passed, tools=tools) for task, passed, tools in calls]
    assert needed_tools(trials) == {"find", "list", "search"}


def test_edits_that_the_winner_does_not_need_are_taken_back(tmp_path):
    search = SimulatedSearch(
        0, settings := OptimizeSettings(), "Handles it.", lambda text, _: PLANTED in text, tmp_path
    )
    steps = []
    assert list(Evolution(search, settings, SimulatedWriter(0, 1), steps.append).finalist()) == ["refund.description"]
    assert [[change["name"] for change in step.changes] for step in steps[-2:]] == [
        ["instructions", "refund.description"],
        ["instructions"],
    ]


def with_answers(project, agent, passes):
    """Tasks that name no tool, so that only their trials show which one they need."""
    tasks = [{"id": f"order-{n}", "prompt": request_of(n), "check": {"equals": "done"}} for n in range(16)]
    (project / "tasks.yaml").write_text(json.dumps(tasks))

    def act(request):
        said = next(tool.get("description") or "" for tool in request.tools if tool["name"] == "refund")
        reply = Say("ANSWER: done") if request.results else call("refund") if passes(said) else Say("ANSWER: no")
        reply.tokens = 100 + len(str(request.tools)) // 4, 0, 10
        return reply

    agent.policy = act


def shipped(project):
    return yaml.safe_load(next((project / "conf" / "variant").iterdir()).read_text())


@pytest.mark.suite
@pytest.mark.parametrize("checks", ["first calls", "answers"])
def test_optimize_leaves_an_unneeded_tool_alone(project, cli, checks):
    def write(request):
        return Say(f"A {PLANTED}." if "description of the tool refund" in request.prompt else "Never use this.")

    with desk(project, lambda said, _: PLANTED in said, write) as (settings, agent, _):
        if checks == "answers":
            with_answers(project, agent, lambda said: PLANTED in said)
        status, said = cli("optimize", *settings, "optimize.trials=64", "repeats=2", "study=s")
    assert (status, said.count(NOTE)) == (0, 1), said
    assert shipped(project) == {"overrides": {"refund": {"description": f"A {PLANTED}."}}}
    results = evalkit.load(study="s")
    assert winning_path(results, steps := optimizer_path(results))[-1] == steps[-1].step


@pytest.mark.suite
@pytest.mark.parametrize("checks", ["first calls", "answers"])
def test_ablate_leaves_an_unneeded_tool_alone(project, cli, checks):
    text = (
        f"A {PLANTED}. Never use cancel for this. "
        + "It has a great deal more to say about this, and goes on at some length. " * 2
    )
    with desk(project, lambda said, _: PLANTED in said, None, text, "Ends an order. For good.") as (settings, agent, _):
        if checks == "answers":
            with_answers(project, agent, lambda said: PLANTED in said)
        status, said = cli("ablate", *settings, "ablate.trials=64", "repeats=6")
    assert not re.search(r"no effect seen.*For good", said)
    assert bool(re.search(r"untested +\d+ tokens  For good", said)) == (checks == "answers")
    assert (status, said.count(NOTE)) == (0, 1), said
    assert shipped(project) == {"overrides": {"refund": {"description": f"A {PLANTED}. Never use cancel for this."}}}


def test_a_search_of_unneeded_texts_alone_is_refused(project, cli):
    with desk(project, lambda *_: True) as (settings, _, _):
        status, said = cli("ablate", *settings, "ablate.texts=cancel.*")
    assert (status, "No tuning task needs cancel" in said) == (2, True), said
