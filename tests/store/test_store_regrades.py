from datetime import datetime

import pytest

import evalkit
from evalkit.store.progress import StoredProgress
from evalkit.store.spending import Account, Spending, Unbilled, current_balances
from tests.support.stores import Study


def regrade(attempt, day, status, **rest):
    row = {"attempt_id": attempt, "trial_id": attempt[0], "run_id": "again", "graded_at": datetime(2026, 2, day)}
    passed = None if status == "error" else status == "passed"
    return row | {"status": status, "passed": passed, "grader": f"day {day}", **rest}


def shown(study, query):
    return [tuple(row.values()) for row in evalkit.load(study.root).rows(query)]


@pytest.fixture
def study(tmp_path):
    """Trial a failed. Trial b was answered, but its judge failed; a later try at it met a fault."""
    wrong = {"number": 1, "check": "first_call", "passed": False, "expected_tool": "get", "called_tool": None}
    grades = [wrong, {"number": 2, "check": "equals", "passed": True}]
    study = Study(tmp_path)
    study.trial("v", "a", "failed", trial_id="a", attempt_id="a1", grader="first", failure="no_call", grades=grades)
    study.trial("v", "b", "error", trial_id="b", attempt_id="b1", grader="first", reply="Hi", judge_cost_usd=0.5)
    study.trial("v", "b", "error", trial_id="b", attempt_id="b2", attempt=2, cost_usd=1.0)
    study.save()
    return study


def test_views_give_each_check_the_tool_choices_and_the_evidence(study):
    assert shown(study, "SELECT task, number, passed FROM grades ORDER BY ALL") == [("a", 1, False), ("a", 2, True)]
    assert shown(study, "SELECT expected_tool, called_tool, wrong_arguments FROM tool_choices") == [("get", None, None)]
    assert shown(study, "SELECT attempt_id, reply FROM evidence ORDER BY ALL") == [("a1", None), ("b1", "Hi")]


def test_the_latest_regrade_counts_and_earlier_gradings_stay(study):
    progress = StoredProgress(study.root, study.name)
    assert (progress.finished, progress.ungraded) == ({"a"}, {"b"})
    assert shown(study, "SELECT task FROM unfinished") == [("b",)]

    right = [{"number": 1, "check": "called", "passed": True, "expected_tool": "put", "called_tool": "put"}]
    study.writer.add("regrades", [regrade("a1", 2, "passed", grades=right), regrade("b1", 2, "failed")])
    study.writer.add("regrades", [regrade("a1", 1, "error")])
    progress.refresh()
    assert (progress.finished, progress.ungraded) == ({"a", "b"}, set())
    assert shown(study, "SELECT passed, failure FROM trials ORDER BY task") == [(True, None), (False, None)]
    assert shown(study, "SELECT called_tool FROM tool_choices") == [("put",)]
    assert shown(study, "FROM unfinished") == []
    history = shown(study, "SELECT grading, grader FROM gradings WHERE trial_id = 'a' ORDER BY ALL")
    assert history == [(1, "first"), (2, "day 1"), (3, "day 2")]

    study.writer.add("regrades", [regrade("a1", 3, "error")])
    progress.refresh()
    assert (progress.finished, progress.ungraded) == ({"b"}, {"a"})
    assert shown(study, "SELECT task FROM unfinished") == [("a",)]


def test_spending_counts_judges_and_killed_runs_as_the_budget_does(study, cli):
    study.writer.add("regrades", [regrade("b1", 1, "passed", judge_cost_usd=0.25)])
    Account(study.root, study.name, "run-1", "one").settle(spent_usd=1.5)
    Account(study.root, study.name, "killed", "two").reserve(Unbilled(2, 1))
    rows = shown(study, "SELECT run_id, spent_usd, assumed_usd, stored_usd FROM spending ORDER BY ALL")
    assert rows == [("again", 0.25, 0, 0.25), ("killed", 0, 2, 0), ("run-1", 1.5, 0, 1.5)]
    stored = StoredProgress(study.root, study.name).cost_by_run
    assert Spending.of(current_balances(study.root, study.name), stored) == Spending(1.75, 0, 2, 1)
    assert "$1.7500" in cli("studies", "--results", str(study.root))[1]
