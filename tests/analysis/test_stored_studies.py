import io
import json
from itertools import product
from pathlib import Path

import pandas as pd
import pytest

import evalkit
from evalkit.analysis.sources.store import read_study
from evalkit.report.outline import Outline
from evalkit.variants.presentation import Presentation
from tests.analysis.generated import call, store, with_calls
from tests.support.model_servers import ModelServer
from tests.support.model_servers import call as calling
from tests.support.stores import MODEL, SCRIPT, Study, presentation


def notes(results):
    (own,) = Outline.of(results).notes.values()
    return own


def factorial(study, letters):
    for hide, description in product(["none", "timeout_ms"], ["long", "short"]):
        label = f"{hide} {description}"
        study.variant(label, presentation(description, [hide]), hide=hide, description=description, server="console")
        study.outcomes(label, letters(hide, description))
    (group,) = read_study(study.save()).groups
    return {item.contrast.variant: item for item in group.effects}


def test_each_axis_gets_its_effect(tmp_path):
    effects = factorial(
        Study(tmp_path), lambda hide, description: ("P" if description == "long" else "F") * 20 + "P" * 20
    )
    assert {
        name: (item.estimate.difference, item.general.verdict, item.pairing.trials) for name, item in effects.items()
    } == {
        "hide=timeout_ms": (0, "inconclusive", (80, 80)),
        "description=short": (-0.5, "worse", (80, 80)),
    }


def test_under_a_script_the_axis_of_wording_is_not_measured(tmp_path):
    effects = factorial(Study(tmp_path, scope=SCRIPT), lambda hide, _: "PP" if hide == "none" else "PU")
    assert effects["description=short"].contrast.unreadable
    assert (effects["hide=timeout_ms"].contrast.unreadable, effects["hide=timeout_ms"].pairing.lost.tolist()) == (
        False,
        [False, True],
    )


def test_one_axis_is_no_factorial(tmp_path):
    study = Study(tmp_path).variant("a").variant("b", hide="x").outcomes("a", "P").outcomes("b", "P")
    assert read_study(study.save()).groups[0].effects == []


def test_models_are_compared_apart_and_agree_with_the_dataframe(tmp_path):
    study, odd = Study(tmp_path), "it's \\ odd"
    study.outcomes("baseline", "PPPPPPPPE").outcomes("new", "FFFFFFFLP")
    study.outcomes("baseline", "FFFFFFFFF", model=odd).outcomes("new", "PPPPPPPPP", model=odd)
    results = study.save()
    stored = {group.keys["model"]: group.comparisons[0] for group in read_study(results).groups}
    assert {model: item.general.verdict for model, item in stored.items()} == {MODEL["model"]: "worse", odd: "better"}
    for row in evalkit.compare(results.trials).itertuples():
        assert (row.low, row.p) == (stored[row.model].estimate.low, stored[row.model].general.p)


def test_a_later_variant_is_a_first_look_and_says_when_it_ran(tmp_path):
    study = Study(tmp_path).outcomes("baseline", "PP").outcomes("early", "PP")
    assert notes(study.save()) == []
    (group,) = read_study(results := study.outcomes("late", "PP").save()).groups
    assert [item.looks for item in group.comparisons] == [1, 1]
    assert "early 2026-01-01 00:00; late 2026-01-02 00:00" in notes(results)[0]

    (group,) = read_study(study.outcomes("baseline", "--P").outcomes("late", "--P").save()).groups
    assert [item.looks for item in group.comparisons] == [1, 2]


def test_variants_that_reached_the_model_identical_are_named(tmp_path):
    study = Study(tmp_path)
    for variant, sent in {"a": "same", "b": "same", "c": "other"}.items():
        study.outcomes(variant, "P").writer.add(
            "sent", [{**MODEL, "variant": variant, "sent": f'{{"system": "{sent}"}}'}]
        )
    assert notes(study.save()) == ["a and b reached the model identical: it read the same text."]


def test_another_metric_shows_the_pass_rate_beside_it_and_tokens_before_dollars(tmp_path):
    usage = {"total_tokens": 10, "cost_usd": 0.5}
    results = Study(tmp_path).outcomes("a", "PP", **usage).outcomes("b", "FF", **usage).save()
    (item,) = read_study(results, metric="seconds").groups[0].comparisons
    assert list(item.costs) == ["passed", "total_tokens", "calls", "cost_usd"]


def test_several_studies_are_refused(tmp_path):
    for name in "ab":
        Study(tmp_path, name).outcomes("baseline", "P").save()
    with pytest.raises(evalkit.EvalkitError, match="never pooled"):
        read_study(evalkit.load(tmp_path))


def test_a_dataframe_is_held_to_the_scorecard_as_its_store_is(tmp_path, cli):
    study = Study(tmp_path).variant("baseline").variant("new", presentation("Run."))
    for task, repeat in product(range(20), range(4)):
        for variant, tool, tokens in [("baseline", "peek", 2000), ("new", "purge", 1000)]:
            fields = with_calls(call(tool)) | {"total_tokens": tokens + repeat, "tags": ["read"]}
            study.trial(variant, f"t{task}", "passed", repeat, **fields)
    rows = {"Reading": {"tags": ["read"], "avoid": ["called:purge"]}, "Turns": {"metric": "turns"}}
    study.save(spec=json.dumps({"scorecard": rows}))
    results = evalkit.load(tmp_path)
    saved = pd.read_csv(io.StringIO(results.trials.to_csv(index=False)))
    assert results.decision.headline.endswith("but it is worse on the scorecard.")
    assert evalkit.decide(results.trials).findings == evalkit.decide(saved).findings == results.decision.findings
    assert evalkit.decide(saved.drop(columns="conduct_faults")).action == "ship"
    assert cli("compare", f"--results={tmp_path}", "--fail-on-regression")[0] == 1


@pytest.mark.parametrize(
    ("turns", "first", "why"),
    [(6, 900, "The agent takes 6.0 turns against 2.0, and each turn"), (2, 3000, "Of the 4,000 tokens added")],
)
def test_why_tells_more_turns_from_longer_definitions(tmp_path, turns, first, why):
    def trial(variant, task, repeat):
        count, size = (turns, first) if variant == "new" else (2, 1000)
        tokens = {"input_tokens": count * size + repeat, "output_tokens": 0, "total_tokens": count * size + repeat}
        return with_calls(call()) | tokens | {"turns": count, "first_input_tokens": size}

    assert store(tmp_path, trial, tasks=10).decision.grounds["Why"].startswith(why)


@pytest.mark.parametrize(("letters", "code"), [("LLL", "no_answers"), ("LLF", "never_passed")])
def test_limits_are_named_where_no_trial_gave_an_answer(tmp_path, letters, code):
    Study(tmp_path).outcomes("baseline", "LLL").outcomes("new", letters).save()
    assert [each.code for each in evalkit.load(tmp_path).decision.findings if each.blocks] == [code]


@pytest.mark.parametrize(("failure", "rate"), [("no_situation", 1), ("unsupported", 0.5)])
def test_a_situation_that_does_not_arise_is_not_counted_as_failed(tmp_path, failure, rate):
    Study(tmp_path).trial("baseline", "a").trial("baseline", "b", "unsupported", failure=failure).save()
    results = evalkit.load(tmp_path)
    assert (results.trend()["mean"][0], read_study(results).groups[0].cells.pass_rates_of_all_tasks()[0]) == (
        rate,
        rate,
    )


@pytest.mark.parametrize(("failure", "status"), [("no_situation", 0), ("unsupported", 1)])
def test_a_situation_that_does_not_arise_is_no_regression(tmp_path, cli, failure, status):
    study = Study(tmp_path).trial("baseline", "a").trial("baseline", "b").trial("new", "a")
    study.trial("new", "b", "unsupported", failure=failure).save()
    assert cli("compare", f"--results={tmp_path}", "--fail-on-regression")[0] == status
    assert cli("compare", f"--results={tmp_path}", "--require-no-worse", "--margin=0.9")[0] == 1


@pytest.mark.suite
def test_a_text_that_a_variant_only_repeats_is_no_untested_change(run, write_tasks):
    tasks = write_tasks({"id": "t", "prompt": "Look.", "check": {"first_call": "peek"}})
    with ModelServer("compatible", lambda request: calling("peek", id=1)) as model:
        first = run("server=helpdesk", tasks, *model.settings)
        same = Presentation.from_json(first.rows("FROM variants")[0]["presentation"]).tool("bump")["description"]
        overrides = {"bump": {"description": same}, "close": {"description": "New."}}
        (variants := Path("conf/variant")).mkdir(parents=True)
        (variants / "mine.yaml").write_text(json.dumps({"overrides": overrides}))
        results = run("server=helpdesk", tasks, "variant=baseline,mine", *model.settings)
    assert results.decision.grounds["Caution"].endswith("untested: close.")
