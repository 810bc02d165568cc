"""An explanation in the decision, the command, the DataFrames and the page."""

import json
import re
import shlex
import zlib

import pytest

import evalkit
from evalkit.analysis import data
from evalkit.report.formats.page import write_report
from tests.explain.test_causes import WORLDS, calling, error, study_of
from tests.support.model_servers import ModelServer, Say
from tests.support.stores import Study

MARKUP = "<b>No</b> [red]"


@pytest.fixture
def results(project):
    def trial(variant, errs, random):
        tokens = {"turns": 2, "first_input_tokens": 900, "input_tokens": 2000, "output_tokens": 50}
        return calling("list", error(MARKUP) if errs else "find") | tokens

    study_of(project / "results", trial)
    return evalkit.load()


def test_the_decision_says_why_and_the_command_shows_two_trials(results, cli):
    (cause,) = results.causes.itertuples()
    assert (cause.variant, cause.behaviour) == ("new", f"error:find:{MARKUP}")
    assert results.decision.grounds["Why"] == cause.text
    assert re.match(r"Under new the agent gets .* in \d+ of 90 trials, against \d+ of 90 .* goes with", cause.text)
    said = cli("explain", "--json", "why.json")[1]
    assert all(text in said for text in (cause.text, "part ways at call 2", *(each[:8] for each in cause.trials)))
    assert f"--behaviour=error:find:{MARKUP}" in shlex.split(said.partition("first cause:")[2].splitlines()[0])
    assert cause.text in cli("compare", "--details")[1].partition("does differently")[2].partition("Why it failed")[0]
    listed = cli("show", "--list", "--variant=new", f"--behaviour={cause.behaviour}")[1].splitlines()
    assert (
        len(listed)
        == cause.shown
        == results.behaviours.set_index(["variant", "behaviour"]).shown["new", cause.behaviour]
    )
    assert (
        json.loads((results.root.parent / "why.json").read_text())["token_sources"][0]["tokens"]
        == results.token_sources.tokens[0]
        == 1800
    )


def test_the_page_and_the_notebook_keep_an_errors_text_as_text(results):
    for html in (write_report(results).read_text(), results._repr_html_()):
        assert ("&lt;b&gt;No" in html, "<b>No" in html, 'class="sources"' in html) == (True, False, True)


def test_a_large_study_is_explained_only_on_request(results, cli, monkeypatch):
    monkeypatch.setattr(data, "_MOST_EXPLAINED", 100)
    assert results.decision.grounds["Why"].endswith("run evalkit explain --study=study")
    assert "That goes with" in cli("explain")[1]


def test_equal_variants_have_no_why(project):
    study_of(project / "results", WORLDS["called:purge"], rates=(0.3, 0.3))
    results = evalkit.load()
    assert ("Why" in results.decision.grounds, len(results.causes), "text" in results.causes) == (False, 0, True)


def test_one_variant_shows_its_failures_first(project, cli):
    Study(project / "results").outcomes("v", "FFP", **calling("list", error("No such queue"))).save()
    said = cli("compare")[1]
    assert re.search(r"first wrong step\n  find: No such queue +2\n", said)
    assert re.search(r"by tool\n  find +3/3 \(100%\)\n  list +0/3 \(0%\)", said)
    assert "No variant 'w'" in cli("explain", "--variant=w")[1]


def test_tokens_that_move_to_subagents_are_no_saving(project, cli):
    rows = [
        f"{variant},t{task},1,{tokens + task + repeat},{delegated}\n"
        for variant, tokens, delegated in (("old", 9000, 0), ("new", 3000, 8000))
        for task in range(30)
        for repeat in range(3)
    ]
    (project / "runs.csv").write_text("".join(["variant,task,passed,total_tokens,subagent_tokens\n", *rows]))
    cli("import", "--runs", "runs.csv")
    results = evalkit.load()
    for decision in (results.decision, evalkit.decide(results.trials)):
        assert decision.action != "ship"
        assert [each.text for each in decision.findings if "subagents use 8,000 more" in each.text]


def test_a_run_stores_where_its_tokens_went_and_what_its_server_declares(run, write_tasks, project):
    (project / "desk.py").write_text("""
from evalkit.servers.base import ServerBehaviour
from evalkit.servers.stdio import StdioServer
class Desk(StdioServer):
    behaviours = [ServerBehaviour("peeks", "peeks", lambda calls: sum(c.server_tool == "peek" for c in calls))]
""")
    replies = [Say(calls=[("look", {"id": 1})], tokens=(1000, 0, 20)), Say("ANSWER: 1", tokens=(1320, 0, 5))]
    tasks = write_tasks({"id": "t", "prompt": "Go.", "check": {"number": 1}})
    with ModelServer("compatible", lambda request: replies[request.turn]) as model:
        results = run(
            "server=helpdesk", "server._target_=desk.Desk", "overrides.peek.name=look", tasks, *model.settings
        )
    assert dict(zip(results.token_sources.source, results.token_sources.tokens, strict=True)) == pytest.approx(
        {"definitions and prompt": 2000, "results of peek": 300, "the model's output": 45}
    )
    assert results.behaviours.query("kind == 'declared'").text.tolist() == ["peeks"]


@pytest.mark.suite
def test_on_console_a_restart_in_place_of_a_poll_is_named(run, write_tasks):
    def policy(request):
        is_terse = len(request.tools[0].get("description") or "") < 100
        if not request.turn:
            return Say(calls=[("send", {"python": "import time; time.sleep(1); 42", "timeout_ms": 1})])
        restarts = zlib.crc32(request.prompt.encode()) % 10 < (7 if is_terse else 1)
        if request.results[-1].endswith(("send]", "starting]")):
            return Say(calls=[("send", {"control": "restart"} if restarts else {})])
        return Say("ANSWER: 0" if restarts else "ANSWER: 42")

    tasks = write_tasks(*({"id": f"t{n}", "prompt": f"Wait, {n}.", "check": {"number": 42}} for n in range(16)))
    with ModelServer("compatible", policy) as model:
        results = run("description=generated,empty", tasks, "recheck=false", *model.settings)
    assert re.search("restarts the session in .*, and less often polls a running cell", results.decision.grounds["Why"])
