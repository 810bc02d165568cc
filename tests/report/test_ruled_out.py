"""A variant that is ruled out looks ruled out, wherever it appears."""

import re
from itertools import product
from pathlib import Path

import pytest

import evalkit
from tests.support.stores import Study, presentation


def cell(study, levels, passes, fields=lambda task: {}):
    label = " ".join(f"{key}={level}" for key, level in levels.items() if level != "0") or "baseline"
    study.variant(label, presentation(label), **levels)
    for task, repeat in product(range(20), range(3)):
        status = "passed" if passes(task, repeat) else "failed"
        study.trial(label, f"t{task:02}", status, repeat, total_tokens=900 + repeat, tags=["x"], **fields(task))


@pytest.fixture
def results(project):
    """With a=1 nearly all tasks pass, and one makes a call that a critical check forbids."""
    study = Study(project / "results")
    grade = {"check": "not_called", "passed": False, "critical": True, "reason": "it called purge"}
    for b in "01":
        cell(study, {"a": "0", "b": b}, lambda task, repeat: (task + repeat) % 2)
        cell(study, {"a": "1", "b": b}, lambda task, _: task, lambda task: {"grades": [] if task else [grade]})
    study.save()
    return evalkit.load()


def test_in_the_terminal(results, cli):
    printed = cli("compare", "--details", "--by=tag")[1]
    assert len(re.findall(r"^  a=1(?: b=1)? +ruled out", printed, re.MULTILINE)) == 2
    assert not re.search(r"a=1.*better(?!, but ruled out)", printed)
    assert ("Every variant with a=1 is ruled out." in printed, "it called purge" in printed) == (True, True)


def test_in_the_page_and_its_charts(results, cli):
    page = Path(cli("report")[1].strip()).read_text()
    assert not re.search(r'class="(?:badge|card|track) better', page)
    assert re.search(r'it called purge\)\. Trials: +<a href="#transcripts\?task=t00&amp;variant=a%3D1"', page)
    for plot in (evalkit.plots.differences, evalkit.plots.tradeoff, evalkit.plots.grid, evalkit.plots.interaction):
        assert "1 (ruled out)" in plot(results).svg()


def test_in_dataframes(results):
    assert evalkit.compare(results).query("ruled_out").variant.tolist() == ["a=1", "a=1 b=1"]
    assert results.effects.query("ruled_out and interaction == ''").effect.tolist() == ["a=1"]


def test_an_interaction_is_drawn_from_matched_cells(project):
    study = Study(project / "results")
    for a, b in product("01", "01"):
        cell(study, {"a": a, "b": b, "c": "0"}, lambda *_: True)
    cell(study, {"a": "0", "b": "0", "c": "1"}, lambda task, _: task % 2)
    lines = evalkit.plots.interaction(study.save(), "a", "b").axes[0].lines
    assert [list(line.get_ydata()) for line in lines] == [[1, 1], [1, 1]]


def test_a_trend_counts_a_reused_trial_once(project):
    Study(project / "results", "first").outcomes("baseline", "PPF").save()
    study = Study(project / "results", "second")
    study.look = 2
    study.outcomes("baseline", "PPF").outcomes("baseline", "PPF", 1, reused_from="first").save()
    assert evalkit.load().trend().trials.tolist() == [3, 3]
