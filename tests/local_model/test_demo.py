"""`make demo`, on some of its tasks. The model samples, so only what holds by a wide margin is asserted."""

import pytest

import evalkit
from demo import COMPARISON, MODEL, console
from demo.__main__ import main

pytestmark = pytest.mark.local_model


def test_a_real_model_chooses_tools_better_with_clear_descriptions(project):
    assert main([*COMPARISON, "select.limit=30"]) == 0
    trials = evalkit.load("results").trials
    assert set(trials.status) <= {"passed", "failed", "limit"}
    assert trials.groupby("variant").task.nunique().to_dict() == {"clear": 30, "vague": 30}
    # One tool for every request would pass at most 8 tasks.
    assert trials[(trials.variant == "clear") & (trials.status == "passed")].task.nunique() > 8
    (comparison,) = evalkit.compare(trials, baseline="vague").itertuples()
    assert comparison.suite_verdict == "better"


def test_the_console_demo_chooses_and_confirms(project):
    """A smoke test, on the smaller model and one task of each half."""
    assert console.main(["select.limit=1", "model.settings.max_tokens=40", "limits.turns=2"], MODEL) == 0
    trials = evalkit.load().trials
    assert sorted(trials.groupby("study").variant.nunique()) == [2, 3]
    assert trials.groupby("task").study.nunique().tolist() == [1, 1]
