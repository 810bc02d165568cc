"""What goes with a difference."""

import json

import numpy as np
import pytest

from benchmarks.simulate_causes import PLANTED, false_causes, found_first
from evalkit.analysis.sources.store import read_study
from tests.support.stores import Study, step


def explain(results):
    return list(read_study(results).explanations.values())


def calling(*calls):
    """The fields of a trial with these calls: a tool's name, or a step's fields."""
    fields = [{"tool": each} if isinstance(each, str) else each for each in calls]
    return {"steps": [step(number, **each) for number, each in enumerate(fields, 1)], "calls": len(calls)}


def study_of(root, calls_of, *, rates=(0.1, 0.5), repeats=3):
    """`calls_of(variant, errs, random)` gives a trial's fields. A trial that errs mostly fails."""
    study, random = Study(root), np.random.default_rng(1)
    for variant, rate in zip(("baseline", "new"), rates, strict=True):
        for task in range(30):
            for repeat in range(repeats):
                errs = random.random() < rate
                status = "passed" if random.random() < (0.15 if errs else 0.95) else "failed"
                study.trial(variant, f"t{task}", status, repeat, **calls_of(variant, errs, random))
    return study.save()


def causes(results):
    (explanation,) = explain(results)
    return [cause for cause in explanation.causes if not cause.is_lead]


def error(text):
    return {"tool": "find", "outcome": "exception", "output": text}


WORLDS = {
    "called:purge": lambda _, errs, random: calling("find", *["purge"] * errs),
    "value:send:control=restart": lambda _, errs, random: calling(
        {"arguments": '{"control": "interrupt"}'}, *[{"arguments": '{"control": "restart"}'}] * errs
    ),
    "parameter:find:limit": lambda _, errs, random: calling(
        {"tool": "find", "arguments": json.dumps({"limit": int(random.integers(99)) if errs else None})}
    ),
    "error:find:No ticket … in …": lambda _, errs, random: calling(
        error(f"No ticket {random.integers(999)} in /queues/{'ab'[random.integers(2)]}" if errs else "Busy"), "close"
    ),
    "rejected:find": lambda _, errs, random: calling(
        {"tool": "find", "outcome": "rejected_invalid" if errs else "ok"}, "close"
    ),
    "repeated:find": lambda _, errs, random: calling("find", {"tool": "find", **({} if errs else {"arguments": "{}"})}),
    "oversized:find": lambda _, errs, random: calling({"tool": "find", "output": "x" * (50_000 if errs else 5)}),
    "before:close:find": lambda _, errs, random: calling(
        "list", *["close", "list", "find"][:: 1 if errs else -1], "list"
    ),
    "declared:restarts": lambda _, errs, random: calling("send") | {"restarts": int(errs), "polls": int(not errs)},
    "no_call": lambda _, errs, random: calling(*[] if errs else ["find"]),
}


@pytest.mark.parametrize("name", WORLDS)
def test_each_kind_of_behaviour_is_found_and_told_once(tmp_path, name):
    (cause,) = causes(study_of(tmp_path, WORLDS[name]))
    assert (cause.behaviour.name, cause.sizes, cause.example.outcomes) == (name, (90, 90), (1, 0))
    assert cause.counts[0] < 20 < 35 < cause.counts[1]
    assert cause.share > 0.8


def test_what_all_trials_of_a_variant_share_is_not_blamed(tmp_path):
    assert causes(study_of(tmp_path, lambda variant, *_: calling(*["search"] * (variant == "new"), "find"))) == []


def test_what_one_broken_task_calls_is_not_blamed(tmp_path):
    study = Study(tmp_path)
    for repeat in range(10):
        study.outcomes("baseline", "P" * 20, repeat, **calling("find"))
        study.outcomes("new", "-" + "P" * 19, repeat, **calling("find"))
        study.outcomes("new", "F", repeat, **calling("find", "labels"))
    assert explain(study.save())[0].causes == []


def test_a_model_that_always_errs_on_the_same_tasks_is_explained(tmp_path):
    study = Study(tmp_path)
    for repeat in range(3):
        study.outcomes("baseline", "P" * 30, repeat, **calling("find"))
        study.outcomes("new", "-" * 5 + "P" * 25, repeat, **calling("find"))
        study.outcomes("new", "F" * 5, repeat, **calling("purge"))
    (cause,) = causes(study.save())
    assert (cause.behaviour.name, cause.instead[0].name, cause.part) == (
        "called:purge",
        "called:find",
        pytest.approx(-1 / 6),
    )
    assert (cause.example.step, [call.split()[0] for call in cause.example.calls]) == (1, ["find", "purge"])


def test_a_difference_in_tokens_has_its_causes(tmp_path):
    def trial(variant, errs, random):
        dumps = random.random() < (0.6 if variant == "new" else 0.1)
        return calling("find", *["dump"] * dumps) | {"total_tokens": int(random.normal(5000 + 4000 * dumps, 300))}

    (cause,) = causes(study_of(tmp_path, trial, rates=(0, 0)))
    assert (cause.metric, cause.behaviour.name, cause.effect) == (
        "total_tokens",
        "called:dump",
        pytest.approx(4000, 0.05),
    )


def test_rechecks_are_left_out(tmp_path):
    assert (
        causes(study_of(tmp_path, lambda _, errs, random: calling("find", *["purge"] * errs) | {"recheck": errs})) == []
    )


@pytest.mark.suite
@pytest.mark.parametrize("world", PLANTED)
def test_a_planted_cause_comes_first_nine_times_in_ten(world):
    assert found_first(300, PLANTED[world]) >= 0.9


@pytest.mark.suite
@pytest.mark.parametrize("harm", [0, 0.7, 1])
def test_equal_variants_seldom_get_a_cause(harm):
    assert false_causes(600, 0.25, harm) <= 0.05


def test_copies_from_a_cache_are_no_further_evidence(tmp_path):
    def causes_of(name, digest):
        study = Study(tmp_path / name)
        for variant, erring in (("baseline", ()), ("new", (0, 1, 2))):
            for task in range(6):
                errs = task in erring
                for repeat in range(10):
                    fields = calling("find", *["purge"] * errs) | {"replies_digest": digest(repeat)}
                    study.trial(variant, f"t{task}", "failed" if errs else "passed", repeat, **fields)
        (explanation,) = explain(study.save())
        return explanation.activity.sizes, [cause.counts for cause in explanation.causes if not cause.is_lead]

    assert causes_of("fresh", str)[0] == [60, 60]
    assert causes_of("cached", lambda repeat: "same") == ([6, 6], [])
