"""What keeps a gain from being shipped."""

import json
from datetime import datetime
from itertools import product

import pytest

import evalkit
from tests.analysis.frames import frame
from tests.report import studies
from tests.support.stores import Study, presentation

REGRESSION = "compare", "--fail-on-regression"


@pytest.fixture
def study(project):
    return new_study(project)


def new_study(project, name="study"):
    return Study(project / "results", name).variant("baseline").variant("new", presentation("Run."))


def fill(study, passes, tasks=18, repeats=3, fields=lambda *_: {}):
    """`passes` and `fields` are functions of the variant, the task's number and the repeat."""
    for at in product(["baseline", "new"], range(tasks), range(repeats)):
        study.trial(at[0], f"t{at[1]:02}", "passed" if passes(*at) else "failed", at[2], **fields(*at))
    study.save()
    return evalkit.load(study.root, study.name)


def gains(variant, task, repeat):
    return variant == "new" or (task + repeat) % 3 == 0


def both(results, **criteria):
    """The decision, which must be the same from the store and from its DataFrame."""
    decision = evalkit.decide(results, **criteria)
    assert evalkit.decide(results.trials, **criteria).headline == decision.headline
    return decision


def test_a_broad_gain_is_shipped_with_its_export_command(study):
    decision = both(fill(study, gains))
    assert (decision.action, decision.next_step.command) == ("ship", "evalkit export --study=study --variant=new")
    assert repr(decision) == "<Decision: Ship new: it passes more often than baseline.>"


@pytest.mark.parametrize(
    ("critical", "action", "words"), [(False, "open", "forbidden calls"), (True, "keep", "critical")]
)
def test_forbidden_calls(study, cli, critical, action, words):
    def forbids(variant, task, repeat):
        return variant == "new" and task < 8 and repeat == 0

    def fields(*at):
        grade = {"check": "not_called", "passed": not forbids(*at), "critical": critical}
        return {"grades": [grade], "failure": "forbidden_call" if forbids(*at) else None}

    decision = both(fill(study, lambda *at: gains(*at) and not forbids(*at), fields=fields))
    assert (decision.action, words in decision.headline, cli(*REGRESSION)[0]) == (action, True, 1)
    assert "in 8 trials of 54, against 0 of 54" in decision.grounds["Against"]


def test_a_tag_that_collapses(study, cli):
    def passes(variant, task, repeat):
        return 4 * task + repeat < (9 if variant == "new" else 22) if task < 6 else gains(variant, task, repeat)

    decision = both(fill(study, passes, 24, 4, lambda _, task, __: {"tags": ["poll" if task < 6 else "data"]}))
    assert decision.headline == "Your call: new passes more often, but it is worse on the tasks tagged poll."
    assert ("from 22/24 to 9/24" in decision.grounds["Against"], cli(*REGRESSION)[0]) == (True, 1)
    assert "worse" in next(line for line in cli("compare", "--by=tag")[1].splitlines() if " poll  " in line)


def test_a_kind_of_check_that_fails_more(study):
    def failed(variant, task, repeat):
        return (
            "max_calls"
            if variant == "new" and task < 5 and repeat
            else None
            if gains(variant, task, repeat)
            else "number"
        )

    def fields(*at):
        return {"grades": [{"check": kind, "passed": kind != failed(*at)} for kind in ("number", "max_calls")]}

    assert (
        "it fails the check max_calls more often"
        in both(fill(study, lambda *at: not failed(*at), fields=fields)).headline
    )


def test_a_gain_on_one_task_is_a_fact_and_no_ship(study, cli):
    decision = both(fill(study, lambda variant, task, _: task < 2 or (task, variant) == (2, "new"), 5, 10))
    assert (decision.action, "rests on 1 task (t02)" in decision.headline, decision.next_step) == ("open", True, None)
    said = cli("compare", "--details")[1]
    assert ("It fixed 1 task (t02)." in said, "p=" in said or "p<" in said, "repeats or" in said) == (
        True,
        False,
        False,
    )


def test_a_loss_that_repeats_every_time_fails_the_gate(study, cli):
    results = fill(study, lambda variant, task, _: (task, variant) != (2, "new"))
    assert (both(results).headline, cli(*REGRESSION)[0]) == ("Keep baseline: new breaks 1 task (t02).", 1)


def test_replies_from_a_cache_count_once(study, cli):
    def passes(variant, task, _):
        return task % 2 or (variant == "new" and task < 8)

    results = fill(study, passes, 30, 4, lambda *_: {"replies_digest": "same"})
    (row,) = evalkit.compare(results).itertuples()
    assert (row.trials, row.cached, row.suite_verdict, both(results).next_step) == (30, 90, "inconclusive", None)
    assert "probably from a cache" in cli("compare")[1]


def test_another_served_model(study, cli):
    results = fill(study, gains, fields=lambda variant, *_: {"served_model": f"model-for-{variant}"})
    assert (both(results).headline, cli(*REGRESSION)[0]) == ("No decision: the model changed between the variants.", 1)


def test_a_variant_that_never_ran_beside_the_baseline(study):
    study.outcomes("baseline", "F" * 20).save()
    assert "it never ran beside baseline" in both(study.outcomes("new", "P" * 20).save()).headline


def test_an_earlier_study_that_disagrees(project):
    fill(new_study(project, "earlier"), lambda variant, *_: variant == "baseline")
    decision = fill(new_study(project), gains).decision
    assert decision.headline == "No decision: new passes more often, but study earlier disagrees."


@pytest.mark.parametrize(("tuned", "action"), [(18, "open"), (3, "ship")])
def test_tasks_on_which_the_wording_was_tuned_are_no_evidence(project, tuned, action):
    tuning, study = new_study(project, "s-tuning"), new_study(project)
    tuning.writer.add(
        "searches", [{"command": "optimize", "tuning_study": "s-tuning", "started_at": datetime(2026, 1, 1)}]
    )
    for each, tasks in ((tuning, tuned), (study, 18)):
        rows = [{"kind": "task", "name": f"t{n:02}", "parts": json.dumps({"prompt": str(n)})} for n in range(tasks)]
        each.writer.add("definitions", rows)
        results = fill(each, gains, tasks)
    assert (results.decision.action, "tuned" in results.decision.headline) == (action, action == "open")


def test_a_gain_under_one_model_leads_and_every_model_is_shown(study):
    for repeat in range(3):
        study.outcomes("baseline", "PFF" * 6, repeat, model="a", total_tokens=1000).outcomes(
            "new", "P" * 18, repeat, model="a", total_tokens=830
        )
        study.outcomes("baseline", "P" * 18, repeat, model="b", total_tokens=1000).outcomes(
            "new", "P" * 18, repeat, model="b", total_tokens=830
        )
    decision = both(study.save())
    assert decision.headline == "Ship new: it passes more often than baseline under model=a."
    assert list(decision.grounds)[:2] == ["model=a", "model=b"]


def test_a_factorial_names_its_interactions_and_its_best_cell(tmp_path):
    studies.two_models_factorial(tmp_path)
    results = evalkit.load(tmp_path)
    assert "languages=python+sql hide=timeout_ms" in results.decision.variant
    assert all(part in results.decision.grounds["Depends"] for part in ("with languages=python+sql", "tagged poll"))
    found = results.effects.query("suite_verdict == 'differs' and model == 'all'")
    assert ["hide=timeout_ms", "languages=python+sql"] in found[["effect", "interaction"]].values.tolist()
    by_tag = results.effects_by("tag").query("effect == 'description=short' and suite_verdict == 'better'")
    assert by_tag[["model", "tag"]].values.tolist() == [["large", "poll"]]


@pytest.mark.parametrize(
    ("passes", "used", "advice"),
    [(1, 2, "called in only 4 of 26"), (1, 13, "too hard"), (26, 13, "too easy")],
)
def test_a_suite_that_can_show_nothing_gets_no_more_trials(study, passes, used, advice):
    def passed(variant, task, _):
        return 2 * task + (variant == "new") < passes

    decision = fill(study, passed, 13, 1, lambda _, task, __: {"used_tool": task < used}).decision
    assert advice in decision.grounds["Advice"]
    assert "more trials" not in str(decision)


@pytest.mark.parametrize(
    ("cause", "sides", "action"),
    [("provider_error", ["new"], "open"), ("rate_limit", ["new"], "ship"), ("interrupted", ["new"], "ship")],
)
def test_earlier_attempts_count_as_redraws(study, cause, sides, action):
    for variant, task in product(["baseline", "new"], range(20)):
        study.trial(variant, f"t{task}", "passed" if variant == "new" or task < 8 else "failed", attempt=2)
        if variant in sides and task >= 8:
            study.trial(variant, f"t{task}", "error", failure=cause, trial_id=study.pending[-1]["trial_id"])
    study.save()
    results = evalkit.load(study.root)
    assert (both(results).action, results.trials.redraws.sum()) == (action, 12)


def test_any_dataframe():
    trials = frame(baseline=[[0, 1, 0]] * 20, new=[[1, 1, 1]] * 20)
    assert evalkit.decide(trials).action == "ship"
    with pytest.raises(evalkit.EvalkitError, match="several studies"):
        evalkit.decide(trials.assign(study=trials.task < "t10"))


def test_a_gate_does_not_pass_after_a_run_that_was_refused(study, cli):
    fill(study, gains)
    assert [cli(*each)[0] for each in (REGRESSION, ["hyde=none"], REGRESSION, [*REGRESSION, "--study=study"])] == [
        0,
        2,
        2,
        0,
    ]
