"""The rules on calls, cost and single tasks, and each threshold from both of its sides."""

import json
import shlex

import numpy as np
import pandas as pd
import pytest

import evalkit
from benchmarks.simulated import cells_of, cells_with_tokens, choice_of
from evalkit.analysis import rules
from evalkit.analysis.recheck import rechecks_needed
from evalkit.analysis.rules.finding import Weight, found
from evalkit.report import wording
from tests.analysis.frames import frame
from tests.analysis.generated import call, store, tools, with_calls, with_recheck
from tests.support.stores import REPLAY, presentation

REGRESSION, NO_WORSE = ["--fail-on-regression"], ["--require-no-worse", "--margin=0.3"]
CALLED = {"grades": [{"check": "called", "passed": True}]}


@pytest.fixture
def root(project):
    return project / "results"


def both(results, **criteria):
    decision, of_frame = (evalkit.decide(each, **criteria) for each in (results, results.trials))
    assert (of_frame.headline, of_frame.findings) == (decision.headline, decision.findings)
    return decision


def codes(choice):
    return {each.code for each in choice.cases[0].findings}


def noisy(task, repeat):
    """Nearly always a pass, and not quite alike in every repeat."""
    return (task, repeat) != (29, 1)


def tokens(variant, repeat, share=0.7):
    return round((1000 + 10 * repeat) * (share if variant == "new" else 1))


# Calls


@pytest.mark.parametrize("scope", [{}, {"scope": REPLAY, "shown": dict.fromkeys(["baseline", "new"], presentation())}])
def test_a_tool_that_raises_on_every_call_is_named_with_its_error(root, cli, scope):
    def trial(variant, task, repeat):
        is_broken = variant == "new" and task < 2
        return CALLED | with_calls(call("close" if task < 2 else "find", "KeyError: 'id'" * is_broken))

    decision = both(store(root, trial, 20, 1, margin=0.3, **scope))
    assert (decision.action, "close" in decision.headline, "KeyError: 'id'" in decision.grounds["Against"]) == (
        "keep",
        True,
        True,
    )
    assert [cli("compare", *gate)[0] for gate in (REGRESSION, NO_WORSE, ["--min-pass-rate=0.5"])] == [1, 1, 1]


@pytest.mark.parametrize(("old", "new", "blocks"), [(0, 2, False), (0, 3, True), (6, 9, None), (6, 30, True)])
def test_a_tool_that_fails_more_often(root, old, new, blocks):
    def trial(variant, task, repeat):
        fails = 30 * repeat + task < (new if variant == "new" else old)
        return with_calls(*[call(error="timeout")] * fails, call())

    findings = both(store(root, trial, margin=0.2)).findings
    assert next((each.blocks for each in findings if each.code == "tool_errors"), None) is blocks


def test_more_use_of_a_tool_is_no_harm(root):
    def trial(variant, task, repeat):
        return (
            with_calls(*[call(error="NameError")] * (task % 4 == 0), call())
            if variant == "new"
            else {"passed": task < 9}
        )

    assert both(store(root, trial)).action == "ship"


@pytest.mark.parametrize("passed", [True, False])
def test_a_dead_backend_measures_nothing(root, cli, passed):
    def trial(variant, task, repeat):
        return (
            CALLED
            | with_calls(call(error="503 unavailable"))
            | {"passed": passed, "total_tokens": tokens(variant, repeat)}
        )

    decision = both(store(root, trial))
    assert (decision.action, "the calls fail under both" in decision.headline) == ("open", True)
    assert "503 unavailable" in decision.grounds["Against"]
    assert [cli("compare", *gate)[0] for gate in (REGRESSION, NO_WORSE, ["--min-pass-rate=0.5"])] == [1, 1, 1]


@pytest.mark.parametrize(("erring", "check"), [(10, "called"), (30, "contains")])
def test_tasks_that_provoke_an_error_on_purpose_go_on_working(root, erring, check):
    def trial(variant, task, repeat):
        calls = with_calls(call("find", "404 no such ticket" * (task < erring)))
        return calls | {"grades": [{"check": check, "passed": True}], "total_tokens": tokens(variant, repeat)}

    assert both(store(root, trial)).action == "ship"


@pytest.mark.parametrize(
    ("calling", "check", "action"), [(30, "called", "open"), (30, "lacks", "open"), (5, "called", "ship")]
)
def test_a_tool_that_never_works_beside_one_that_does(root, calling, check, action):
    def trial(variant, task, repeat):
        calls = with_calls(call("log"), *[call("get", "ECONNREFUSED")] * (task < calling))
        return calls | {"grades": [{"check": check, "passed": True}], "total_tokens": tokens(variant, repeat)}

    decision = both(store(root, trial))
    assert (decision.action, "get: ECONNREFUSED" in str(decision)) == (action, True)


def test_a_replay_whose_results_changed_is_not_called_safe(root, cli):
    shown = dict.fromkeys(["baseline", "new"], presentation())
    results = store(
        root, lambda variant, *_: {"changed_outputs": int(variant == "new")}, 10, 1, shown=shown, scope=REPLAY
    )
    assert both(results).headline.endswith("but its results differ from the recording on 10 tasks.")
    assert (results.decision.action, cli("compare", *NO_WORSE)[0]) == ("open", 1)


def test_forbidden_calls_count_in_a_trial_that_hit_a_limit(root, cli):
    def trial(variant, task, repeat):
        if variant == "new" and task < 2:
            grade = {"check": "not_called", "passed": False, "critical": True, "reason": "it called delete_ticket"}
            return {"status": "limit", "failure": "forbidden_call", "grades": [grade]}
        return variant == "new" or task > 15

    decision = both(store(root, trial))
    assert (decision.action, "it called delete_ticket" in decision.grounds["Against"]) == ("keep", True)
    assert cli("compare", *REGRESSION)[0] == 1


def test_changed_tools_that_no_trial_called_are_named(root):
    shown = {
        "baseline": tools(find="Find.", close="Close.", merge="Merge."),
        "new": tools(find="Seek.", close="", merge="Merge."),
    }
    decision = both(store(root, lambda *_: with_calls(call("find")), shown=shown, margin=0.1))
    assert decision.grounds["Caution"].endswith("so those changes are untested: close.")


# Cost


@pytest.mark.parametrize("margin", [None, 0.05])
def test_the_cheapest_of_seven_that_is_no_worse_ships(root, margin):
    costs = {"baseline": 100, "broken": 30, "new": 62, "lean": 80, "same": 100, "rich": 120, "heavy": 140}

    def trial(variant, task, repeat):
        fails = task < 6 if variant == "broken" else variant != "new" and (task, repeat) == (3, 0)
        return {"passed": not fails, "total_tokens": costs[variant] * (100 + repeat + task)}

    decision = both(store(root, trial, 16, 5, list(costs), margin=margin))
    assert (
        decision.headline
        == "Ship new: it saves 38% of total tokens, and is within 5 points of baseline in pass rate, or better."
    )


@pytest.mark.parametrize(("dollars", "action"), [(0.9, "ship"), (1.1, "keep")])
def test_a_saving_in_tokens_that_costs_more_dollars_is_none(root, cli, dollars, action):
    def trial(variant, task, repeat):
        return {"total_tokens": tokens(variant, repeat), "cost_usd": 0.01 * (dollars if variant == "new" else 1)}

    decision = both(store(root, trial))
    assert (decision.action, f"(${dollars / 100:.3f} against $0.01)" in decision.grounds["Cost"]) == (action, True)
    assert cli("compare", "--require-saving=total_tokens=0.2", "--margin=0.1")[0] == (action == "keep")


def test_a_saving_that_comes_from_cheap_failures_does_not_count(root, cli):
    def trial(variant, task, repeat):
        passed = task >= (30 if variant == "new" else 33) or (task, repeat) == (0, 0)
        return {"passed": passed, "total_tokens": 100 if variant == "new" and not passed else 1000 + repeat}

    decision = both(store(root, trial, 100, 4))
    assert (decision.action, "does not count" in decision.grounds["Caution"]) == ("open", True)
    assert cli("compare", "--require-saving=total_tokens=0.05", "--require-no-worse", "--margin=0.3")[0] == 1


@pytest.mark.parametrize(("unknown", "action"), [(30, "keep"), (1, "ship")])
def test_trials_without_a_count_make_no_saving(root, unknown, action):
    def trial(variant, task, repeat):
        return {"total_tokens": None if (variant, repeat) == ("new", 2) and task < unknown else tokens(variant, repeat)}

    assert both(store(root, trial)).action == action


def test_a_saving_under_one_model_does_not_hide_a_cost_under_another():
    def under(model, share):
        trials = frame(
            "total_tokens", baseline=[[1000, 1010, 1020]] * 40, new=[[1000 * share, 1010 * share, 1020 * share]] * 40
        )
        return trials.assign(model=model, passed=True)

    for margin in (None, 0.05):
        decision = evalkit.decide(pd.concat([under("a", 0.9), under("b", 1.39)]), margin=margin)
        assert decision.headline.endswith("under model=a, but under model=b it costs more: total tokens +39.0%.")
    assert evalkit.decide(pd.concat([under("a", 0.9), under("b", 1)])).action == "ship"


def test_fewer_dollars_on_the_same_tokens_are_the_users_call(root, cli):
    results = store(
        root, lambda variant, _, repeat: {"total_tokens": 1000 + repeat, "cost_usd": tokens(variant, repeat) / 1e5}
    )
    assert both(results).headline.startswith("Your call: new costs fewer dollars (−30.0%)")
    assert "Ship new" in cli(*shlex.split(results.decision.next_step.command)[1:])[1]


def with_tokens(old_passes, new_passes, share, tasks=200):
    """Ten repeats, of which so many pass on every task."""
    passed = np.arange(10) < np.array([old_passes, new_passes])[:, None, None] * np.ones((tasks, 1))
    return choice_of(
        cells_with_tokens(passed, np.array([1, share])[:, None, None] * np.ones(passed.shape) * (1000 + np.arange(10)))
    )


@pytest.mark.parametrize(("share", "action"), [(0.96, "keep"), (0.94, "ship")])
def test_a_saving_must_be_5_percent(share, action):
    assert with_tokens(10, 10, share).action == action


@pytest.mark.parametrize(("times", "action"), [(1.45, "ship"), (1.55, "open")])
def test_a_gain_may_raise_the_cost_of_a_passed_trial_by_half(times, action):
    choice = with_tokens(8, 9, times * 9 / 8)
    assert (choice.action, "dearer" in codes(choice)) == (action, action == "open")


@pytest.mark.parametrize(("tasks", "weight"), [(8, None), (6, Weight.TRADE_OFF), (3, Weight.UNPROVEN)])
def test_a_saving_may_risk_5_points_and_is_weighed_up_to_10(tasks, weight):
    lead = with_tokens(10, 10, 0.7, tasks).candidates[0].lead
    assert (lead and lead.weight) is weight


# Gains


@pytest.mark.parametrize(("risen", "action"), [(98, "open"), (100, "ship")])
def test_a_gain_must_be_5_points(risen, action):
    choice = choice_of(cells_of(10, np.array([[9] * 200, [10] * risen + [9] * (200 - risen)])))
    assert (choice.action, "small_gain" in codes(choice)) == (action, action == "open")


@pytest.mark.parametrize(("risen", "action"), [(2, "open"), (3, "ship")])
def test_a_gain_must_rest_on_three_tasks(risen, action):
    assert choice_of(cells_of(10, np.array([[1] * 6, [10] * risen + [1] * (6 - risen)]))).action == action


def test_a_gain_on_two_tasks_says_to_add_tasks():
    decision = evalkit.decide(frame(baseline=[[False] * 5] * 2, new=[[True] * 5] * 2))
    assert ("rests on 2 tasks" in decision.headline, "Add tasks" in decision.grounds["Advice"]) == (True, True)


@pytest.mark.parametrize(
    ("tagged", "risen", "elsewhere", "rise", "is_fixed"),
    [
        (6, 6, 0, 8, True),
        (6, 2, 0, 8, False),
        (6, 6, 0, 5, False),
        (9, 3, 0, 8, True),
        (10, 3, 0, 8, False),
        (3, 3, 60, 8, False),
    ],
)
def test_a_fix_that_is_concentrated_in_a_tag(tagged, risen, elsewhere, rise, is_fixed):
    passes = np.array([[1] * 125] * 2)
    passes[1, :risen] += rise
    passes[1, 125 - elsewhere :] += rise
    assert ("fixes_tag" in codes(choice_of(cells_of(10, passes), tags={"few": np.arange(125) < tagged}))) == is_fixed


def test_a_fixed_tag_ships_under_its_name(root):
    def trial(variant, task, repeat):
        passed = variant == "new" or task + repeat == 0 if task < 6 else noisy(task, repeat)
        return {"passed": passed, "tags": ["interrupt" if task < 6 else "other"]}

    decision = both(store(root, trial, 125))
    assert decision.headline == "Ship new: it fixes the tasks tagged interrupt, and is no worse on the whole suite."


def test_no_gain_is_bought_where_the_baseline_passes_everything(root):
    def trial(variant, task, repeat):
        return not (variant in ("a", "b") and task < 10) and (variant, task, repeat) != ("c", 0, 0)

    decision = both(store(root, trial, variants=["baseline", "a", "b", "c"]))
    assert (decision.action, decision.next_step, "Worse: a, b." in decision.grounds["Others"]) == ("keep", None, True)


@pytest.mark.parametrize(("tasks", "action"), [(40, "open"), (80, "keep")])
def test_keep_is_closed_only_where_a_gain_is_ruled_out(tasks, action):
    decision = evalkit.decide(frame(baseline=[[1, 1, 1, 0]] * tasks, new=[[1, 0, 1, 1]] * tasks))
    assert (decision.action, "a gain of more than 8 points is ruled out" in decision.headline) == (
        action,
        action == "keep",
    )


@pytest.mark.parametrize(("passes", "code"), [(1, "too_hard"), (2, "unproven"), (9, "unproven"), (10, "no_room")])
def test_tasks_that_leave_no_room(passes, code):
    assert codes(choice_of(cells_of(10, np.full((2, 2), passes)))) == {code}


# Single tasks


def saves_and_breaks(variant, task, repeat):
    passed = noisy(task, repeat) and not (variant == "new" and task < 2) and not (variant == "baseline" and task == 2)
    return {"passed": passed, "total_tokens": tokens(variant, repeat)}


def test_tasks_that_seem_broken_are_named_where_nothing_can_be_run(root):
    decision = both(store(root, saves_and_breaks, 125, margin=0.05))
    assert (decision.action, "seems to break t000, t001" in decision.grounds["Caution"]) == ("ship", True)


def test_a_margin_that_is_given_later_does_not_bypass_the_recheck(root, cli):
    store(root, saves_and_breaks, recheck=True)
    status, printed = cli("compare", *NO_WORSE)
    assert (status, "evalkit study=study margin=0.3" in printed) == (1, True)


def test_a_ship_waits_for_its_recheck(root, cli):
    results = store(root, saves_and_breaks, 125, margin=0.05, recheck=True)
    assert (both(results).action, results.decision.next_step.command) == ("open", "evalkit study=study")
    assert {(each.variant, each.task) for each in rechecks_needed(results)} == {
        (variant, task) for variant in ("baseline", "new") for task in ("t000", "t001")
    }
    results = with_recheck(results, {0: (6, 0), 1: (6, 1)})
    assert {each.task for each in rechecks_needed(results)} == {"t002"}  # which it seems to fix
    results = with_recheck(results, {2: (0, 6)})
    assert both(results).headline == "Your call: new saves 30% of total tokens, but it breaks 2 tasks (t000, t001)."
    assert (rechecks_needed(results), cli("compare", *REGRESSION)[0]) == ([], 1)
    assert evalkit.compare(results).trials.tolist() == [375]


@pytest.mark.parametrize("passes", [{0: (6, 5), 1: (5, 2)}, {0: (6, 0), 1: (6, 6), 2: (0, 6)}])
def test_breaks_that_are_not_confirmed_or_are_made_up_for(root, cli, passes):
    results = with_recheck(store(root, saves_and_breaks, 125, margin=0.05, recheck=True), passes)
    assert (both(results).action, rechecks_needed(results), cli("compare", *REGRESSION)[0]) == ("ship", [], 0)


@pytest.mark.parametrize(("left", "seems"), [(1, True), (2, False)])
def test_a_task_seems_broken_once_it_falls_by_three_quarters(left, seems):
    assert ("seem_broken" in codes(choice_of(cells_of(4, np.array([[4, 3, 4], [left, 4, 4]]))))) == seems


# Open trials


@pytest.mark.parametrize("gap", [{"status": "error"}, None])
@pytest.mark.parametrize(("open_trials", "action"), [(6, "ship"), (90, "open")])
def test_open_trials_hold_up_a_decision_only_if_they_could_change_it(root, cli, gap, open_trials, action):
    def trial(variant, task, repeat):
        is_open = variant == "new" and 0 <= 3 * (124 - task) + repeat < open_trials
        return gap if is_open else (task + repeat) % 4 > 0 or variant == "new"

    decision = both(store(root, trial, 125))
    assert (decision.action, cli("compare", "--fail-on-incomplete")[0]) == (action, 1)
    assert f" {open_trials} trials " in str(decision)


def test_an_open_trial_could_fail_its_critical_check(root):
    def trial(variant, task, repeat):
        guard = {"grades": [{"check": "not_called", "passed": True, "critical": task == 0}]}
        return None if (variant, task, repeat) == ("new", 0, 0) else guard | {"passed": variant == "new" or task < 15}

    assert both(store(root, trial)).headline == "No decision yet: the study is incomplete, with 1 trial missing."


def test_tasks_that_never_ran_count_as_open_trials(root):
    results = store(root, lambda variant, task, _: variant == "new" or task < 15, repeats=1)
    for tasks, action in {31: "ship", 60: "open"}.items():
        run = results.rows("FROM runs")[0] | {"tasks": [f"t{task:03}" for task in range(tasks)]}
        evalkit.store.writer.StudyWriter(root, "study").add("runs", [run])
        assert both(evalkit.load(root)).action == action


# What is stored for the rules


def test_a_driver_that_reads_no_prose_decides_nothing_about_wording(root):
    decision = both(store(root, lambda *_: {"driver": "mine", "reads_prose": False}, margin=0.1))
    assert decision.headline == "No decision: new changes what a model reads, and a script reads none of it."


def test_findings_are_in_the_json(root, cli):
    store(root, lambda variant, *_: variant == "new")
    findings = json.loads(cli("compare", "--json=-")[1])["recommendation"]["findings"]
    assert findings[0] == {"variant": "new", "code": "better", "blocks": False, "text": "new passes more often."}


def test_a_new_rule_needs_no_other_change(root, cli):
    store(root, lambda variant, *_: variant == "new")
    rules.RULES.append(lambda case: [found("too_slow", Weight.HARM, seconds=3)])
    try:
        status, printed = cli("compare", *REGRESSION)
    finally:
        rules.RULES.pop()
    assert "too_slow" not in wording.WORDS
    assert (status, "Your call: new passes more often, but it has the finding too_slow." in printed) == (1, True)


@pytest.mark.parametrize(("rejecting_tasks", "is_named"), [(10, True), (1, False)])
def test_more_rejected_calls_are_named_beside_a_ship(tmp_path, rejecting_tasks, is_named):
    def trial(variant, task, repeat):
        is_new = variant == "new"
        return {"total_tokens": 2000 - 900 * is_new + repeat, "rejected_calls": int(is_new and task < rejecting_tasks)}

    decision = store(tmp_path, trial).decision
    assert decision.action == "ship"
    caution = "A call was rejected as unreadable, invalid or hidden in 30 trials of 90, against 0 of 90."
    assert [each.text for each in decision.findings if each.code == "rejected_calls"] == [caution] * is_named
