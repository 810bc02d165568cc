"""The verdict on the suite's own tasks."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from benchmarks import simulate_suite
from evalkit import compare
from evalkit.analysis.stats.inference import fisher_p
from tests.analysis.frames import frame, only


def broken(repeats, **others):
    """Three of twelve tasks fail in every repeat."""
    passes, fails = [True] * repeats, [False] * repeats
    return frame(baseline=[passes] * 12, new=[fails] * 3 + [passes] * 9, **others)


def test_19_of_20_against_8_is_better_even_in_five_clusters():
    trials = frame(baseline=[True] * 8 + [False] * 12, new=[True] * 19 + [False])
    row = only(trials.assign(cluster=trials.task.str[1:].astype(int) % 5))
    assert (row.suite_verdict, row.verdict, row.suite_low > 0.2) == ("better", "inconclusive", True)
    assert row.explanation.startswith("On these 20 tasks it is higher in pass rate")
    assert "Beyond these tasks: inconclusive" in row.explanation


def test_repeats_buy_power_and_name_the_tasks():
    rows = [only(broken(repeats)) for repeats in (1, 2, 4)]
    assert [row.suite_verdict for row in rows] == ["inconclusive", "worse", "worse"]
    assert [row.verdict for row in rows] == ["inconclusive"] * 3
    assert [row.suite_broke for row in rows] == [[], [], ["t00", "t01", "t02"]]
    assert "It broke 3 tasks (t00, t01, t02)." in rows[2].explanation


def test_changes_that_cancel_are_no_difference_but_are_named():
    row = only(frame(baseline=[[True] * 6, [False] * 6] * 2, new=[[False] * 6, [True] * 6] * 2))
    assert (row.suite_verdict, row.suite_broke, row.suite_fixed) == ("inconclusive", ["t00", "t02"], ["t01", "t03"])


@pytest.mark.parametrize("table", [(4, 4, 4, 0), (10, 7, 6, 1), (5, 5, 5, 5), (30, 12, 25, 19)])
def test_a_tasks_p_is_fishers(table):
    old, old_passes, new, new_passes = table
    oracle = stats.fisher_exact([[old_passes, old - old_passes], [new_passes, new - new_passes]])
    assert fisher_p(*table)[0] == pytest.approx(oracle.pvalue)


def test_the_variance_of_one_task_is_welchs():
    old, new = np.random.default_rng(0).normal(size=(2, 1, 8))
    difference = simulate_suite.difference(old, new, rate=False)
    assert difference.mean / np.sqrt(difference.variance) == pytest.approx(
        stats.ttest_ind(new[0], old[0], equal_var=False).statistic
    )


def test_holm_and_looks_apply_and_no_p_contradicts_the_verdict():
    trials = frame(baseline=[False] * 30, new=[True] * 7 + [False] * 23)
    alone = only(trials)
    assert (alone.suite_verdict, f"p={alone.suite_p:.2g}." in alone.explanation) == ("better", True)
    among = compare(pd.concat([trials, frame(b=[False] * 30, c=[False] * 30)])).iloc[0]
    later = only(trials.assign(look=1 + (trials.task > "t20")))
    for row, factor in [(among, 3), (later, 8)]:
        assert (row.suite_p_adjusted, row.suite_verdict) == (pytest.approx(factor * alone.suite_p), "inconclusive")
        assert ("p=" in row.explanation, "does not allow for several" in row.explanation) == (False, True)


def test_the_advised_repeats_find_the_effect_at_the_next_look():
    (old, new), _ = simulate_suite.NULLS["identical"].draw(30, 2, 1)
    row = only(frame(baseline=old[0].tolist(), new=new[0].tolist()), effect=0.2)
    (old, new), _ = simulate_suite.LIFT.draw(30, int(row.suite_repeats_needed), 500)
    assert 0.7 < np.mean(simulate_suite.difference(old, new, rate=True).p() <= 0.05 / 8) < 0.95
    assert row.suite_tasks_needed == pytest.approx(15 * row.suite_repeats_needed, abs=15)


def test_no_pass_on_either_side_is_never_no_worse():
    for driver in ("model", "scripted"):
        row = only(frame(baseline=[False] * 100, new=[False] * 100).assign(driver=driver), margin=0.1)
        assert (row.suite_verdict, row.verdict) == ("inconclusive", "inconclusive")


def test_a_scripts_passes_are_facts_and_its_times_are_not():
    trials = frame(baseline=[True] * 12, new=[False] + [True] * 11).assign(driver="scripted", seconds=range(24))
    row = only(trials)
    assert (row.suite_verdict, row.suite_broke) == ("worse", ["t00"])
    assert np.isnan([row.suite_low, row.suite_high, row.suite_p]).all()
    assert np.isfinite(only(trials, metric="seconds").suite_low)
    assert only(trials.assign(driver="codex")).suite_verdict == "inconclusive"


def test_unread_answers_are_mentioned_only_where_they_would_change_a_verdict():
    trials = broken(4)
    assert (
        "would be inconclusive"
        in only(trials.assign(failure=np.where(trials.passed, None, "unread_answer"))).explanation
    )
    one = (trials.task == "t00") & (trials.repeat == 0) & ~trials.passed
    row = only(trials.assign(failure=np.where(one, "unread_answer", None), judge="big-model"))
    assert (row.unread, "unread" in row.explanation, "model-judged, by big-model" in row.explanation) == (
        1,
        False,
        True,
    )


def test_graders_may_differ_between_tasks_but_not_within_one():
    trials = broken(4)
    trials["grader"] = trials.task
    assert only(trials).suite_verdict == "worse"
    trials.loc[trials.index[-1], "grader"] = "another"
    row = only(trials)
    assert (row.suite_verdict, row.mixed_graders, row.suite_broke) == ("inconclusive", ["t11"], [])
    refused = trials.assign(grader=trials.grader.replace("another", None))  # it ended before grading
    assert only(refused).suite_verdict == "worse"
