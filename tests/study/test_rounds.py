import json
import re

import pytest

import evalkit
from tests.support.model_servers import ModelServer, Say, script
from tests.support.quick import QUICK
from tests.support.trials import column, task


def repeats(results):
    rows = results.rows("SELECT variant, max(repeat) + 1 AS repeats FROM trials GROUP BY ALL")
    return {row["variant"].removeprefix("instructions="): row["repeats"] for row in rows}


@pytest.fixture
def settings(project, write_tasks):
    for passes in (0, 1, 10):
        (project / f"{passes}.md").write_text(str(passes))
    return write_tasks(*(task(str(number)) for number in range(10))), *QUICK, "study=s", "stop=decided"


@pytest.mark.suite
def test_each_variant_stops_once_it_is_decided_also_across_a_resume(cli, settings):
    status, printed = cli(*settings, "instructions=1.md,10.md,0.md", "repeats=8", "budget_usd=0.45")
    assert (status, "240 trials at most" in printed) == (1, True), printed

    status, printed = cli("study=s", "budget_usd=5")
    results = evalkit.load()
    ran = repeats(results)
    assert status == 0, printed
    assert ran["10.md"] == 1 < ran["0.md"] == ran["1.md"] < 8
    saved = 240 - 10 * sum(ran.values())
    assert f"which saved {saved} and about ${saved / 100:g}" in printed
    assert results.rows("SELECT DISTINCT look, max_repeats FROM trials") == [{"look": 1, "max_repeats": 8}]
    compared = evalkit.compare(results.trials, baseline="instructions=1.md")
    assert sorted(compared.suite_verdict) == ["better", "inconclusive"]  # one task always breaks, so repeats stop
    assert cli("compare", "--fail-on-regression")[0] == 1
    assert cli("compare", "--fail-on-incomplete")[0] == 0
    assert (cli("study=s")[0], repeats(evalkit.load())) == (0, ran)


@pytest.mark.suite
def test_a_margin_stops_an_equal_variant_and_stays_the_studys(run, cli, settings):
    results = run(*settings, "instructions=10.md", "label=old,new", "repeats=10", "margin=0.2")
    assert repeats(results)["new"] < 10
    assert re.search(r"new +no worse", cli("compare")[1])
    assert cli("compare", "--require-no-worse", "--margin", "0.2")[0] == 0


@pytest.mark.parametrize(
    ("more", "message"), [("label=a,b", "needs repeats=N"), ("repeats=3", "needs two variants"), ("margin=5", "margin")]
)
def test_stopping_that_could_not_work_is_refused(cli, settings, more, message):
    status, printed = cli(*settings, "instructions=1.md", more)
    assert (status, message in printed) == (2, True), printed


def test_the_budget_that_is_named_covers_the_later_rounds_too(cli, settings, write_tasks):
    write_tasks(task("0"))
    printed = cli(*settings, "instructions=1.md", "label=old,new", "repeats=50", "budget_usd=0.015")[1]
    needed = re.search(r"may not cover them; ([\d.]+) should", printed)[1]
    assert float(needed) >= 100 * 0.01


def test_a_judges_fault_is_graded_again_in_the_next_round(cli, settings, write_tasks):
    write_tasks(task("0", check={"rubric": "It names a number."}))
    verdict = Say(json.dumps({"reason": "It does.", "passed": True}))
    with ModelServer("compatible", script(verdict), first=[Say("No verdict.")]) as server:
        judge = [each.replace("model", "judge", 1) for each in server.settings if each != "driver=model"]
        status, printed = cli(*settings, "instructions=1.md", "label=old,new", "repeats=2", *judge)
    assert status == 0, printed
    assert (column(evalkit.load(), "status"), len(evalkit.load().attempts)) == (["passed"] * 4, 4)
