"""What holds of every study, on seeded ones. `make test-suite` draws many more."""

import io
import json

import pandas as pd
import pytest

import evalkit
from evalkit.analysis.gate import Gate, run_gate
from evalkit.analysis.metrics import METRICS
from evalkit.report.formats.exports import as_json
from evalkit.report.outline import Outline
from tests.analysis import generated
from tests.support.stores import presentation

SEEDS = [*range(5), *(pytest.param(seed, marks=pytest.mark.suite) for seed in range(5, 50))]
GOOD = {"better", "no_worse"}


@pytest.fixture(scope="module", params=SEEDS)
def study(request, tmp_path_factory):
    return generated.drawn(tmp_path_factory.mktemp("drawn"), request.param)


@pytest.fixture(scope="module")
def outline(study):
    return Outline.of(evalkit.load(study.root), detailed=False, savings=["total_tokens"])


def test_no_require_gate_passes_a_variant_with_a_blocking_finding(outline):
    blocked = {each.variant for each in outline.decision.findings if each.blocks}
    for gate in (Gate(no_worse=True), Gate(savings={METRICS["total_tokens"]: 0.05})):
        failed = {each.variant for each in run_gate(outline.choice, gate) if each.failure}
        assert blocked <= failed
    assert outline.choice.ruled_out <= {
        each.variant for each in run_gate(outline.choice, Gate(regression=True)) if each.failure
    }


def test_a_store_and_its_dataframe_decide_alike(outline):
    def said(decision):
        return decision.action, decision.variant, decision.headline, decision.findings

    trials = outline.study.store.trials
    assert said(evalkit.decide(trials)) == said(outline.decision)
    assert said(evalkit.decide(pd.read_csv(io.StringIO(trials.to_csv(index=False))))) == said(outline.decision)


def test_no_headline_contradicts_its_table(outline):
    decision, lines = outline.decision, outline.overview[0].lines
    shades = {line.name: {each.shade for each in lines if each.name == line.name} for line in lines}
    assert all(shades[variant] == {"worse"} for variant in outline.choice.ruled_out)
    if decision.action == "ship":
        assert shades[decision.variant] & GOOD
        assert "worse" not in shades[decision.variant]
        assert not any(each.blocks for each in decision.findings if each.variant == decision.variant)
    elif not outline.choice.is_held_up and not outline.study.groups[0].scripted:
        assert not any(own <= GOOD for own in shades.values())
    assert json.loads(as_json(outline, []))["recommendation"]["headline"] == decision.headline


def test_a_margin_never_takes_a_ship_away(outline):
    study = outline.study
    if study.criteria.margin is None and outline.decision.action == "ship" and not study.groups[1:]:
        assert evalkit.decide(study.store, margin=0.05).action == "ship"


def test_adding_a_variant_is_no_further_look_at_the_others(study, outline):
    def looks(results):
        table = evalkit.compare(results)
        return table[table.variant.str.startswith("v")].set_index(["variant", "model"]).looks.to_dict()

    results = outline.study.store
    before, first = looks(results), results.trials.query("variant == 'baseline' and repeat == 0")
    for number, label in enumerate(["same 1", "same 2"]):
        study.variant(label, presentation("baseline"))
        for trial in first.itertuples():  # the baseline runs a fresh round beside each
            for variant, repeat in {"baseline": 4 + number, label: 0}.items():
                study.trial(
                    variant, trial.task, trial.status, repeat, model=trial.model if study.scope["model"] else None
                )
        study.save(repeats=1)
    assert looks(evalkit.load(study.root)) == before
