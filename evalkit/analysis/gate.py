"""The gates that let `evalkit compare` fail a CI job. Each reads the decision's findings, and adds its threshold."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from evalkit.analysis.data import Group
from evalkit.analysis.decision import Choice
from evalkit.analysis.metrics import Metric
from evalkit.analysis.rules.calls import failing_calls
from evalkit.analysis.rules.cost import UNCOUNTED_SAVINGS
from evalkit.analysis.rules.finding import Case, Finding, Weight, found
from evalkit.analysis.stats.inference import fewest_clusters
from evalkit.analysis.stats.pairing import Pairing, Scope
from evalkit.errors import EvalkitError

_FEWER_PASSES = ("passes_less", "lost_tasks", "broken_scripts", "broken_tasks", "failing_tag", "failing_check")


@dataclass(frozen=True)
class Gate:
    """What the user requires."""

    regression: bool = False
    incomplete: bool = False
    no_worse: bool = False
    savings: Mapping[Metric, float] = field(default_factory=dict)  # the share of each to save
    min_pass_rate: float | None = None
    scope: Scope = "suite"

    @property
    def compares(self) -> bool:
        return self.regression or self.no_worse or bool(self.savings)

    @property
    def needs_every_trial(self) -> bool:
        return self.incomplete or self.no_worse or bool(self.savings) or self.min_pass_rate is not None


@dataclass(frozen=True)
class Requirement:
    """One thing that a gate required of the study or of a variant, and the finding that failed it, if one did."""

    name: str
    failure: Finding | None
    variant: str | None = None
    group: Group | None = None
    case: Case | None = None


def run_gate(choice: Choice, gate: Gate) -> list[Requirement]:
    study = choice.study
    if gate.compares and not any(group.comparisons for group in study.groups) and not study.needless:
        raise EvalkitError(f"Study {study.name} has no two variants to compare, so this gate could never fail.")
    required = []
    if gate.needs_every_trial:
        required.append(Requirement("complete", None if study.complete else _failed("incomplete_study")))
    compared = {(case.group, case.variant): case for case in choice.cases}
    for group in study.groups:
        current = [each.variant for each in group.facts if not each.replaced]
        for variant in current:
            if case := compared.get((group, variant)):
                failures = dict(_on_comparison(case, gate))
            else:
                is_uncompared = gate.compares and variant != study.baseline
                failures = {"compared": _failed("never_compared")} if is_uncompared else {}
            # The baseline is what gets replaced, so it has to reach the rate only where it ran alone.
            if (least := gate.min_pass_rate) is not None and (variant != study.baseline or not current[1:]):
                failures[f"passes at least {100 * least:.4g}%"] = _below(group, variant, least) or _other_harm(case)
            required += [Requirement(name, failure, variant, group, case) for name, failure in failures.items()]
    return required


def _on_comparison(case: Case, gate: Gate) -> Iterator[tuple[str, Finding | None]]:
    if gate.regression:
        yield "no regression", _harm(case) or _regression(case)
    if gate.no_worse:
        yield "no worse", _harm(case) or _not_no_worse(case, gate.scope) or case.lead
    for metric, share in gate.savings.items():
        failure = _harm(case) or _no_saving(case, metric, share, gate.scope) or case.lead
        yield f"saves {100 * share:.4g}% of {metric.label}", failure


def _failed(code: str, **figures: object) -> Finding:
    return found(code, Weight.NO_GAIN, **figures)


def _harm(case: Case) -> Finding | None:
    return case.lead if case.lead and case.lead.fails_every_gate else None


def _other_harm(case: Case | None) -> Finding | None:
    """A harm other than fewer passes. With a minimum pass rate, the user has said how many passes may be lost."""
    harms = (each for each in (case.findings if case else ()) if each.fails_every_gate)
    return next((each for each in harms if each.code not in _FEWER_PASSES), None)


def _regression(case: Case) -> Finding | None:
    """Any loss fails this gate, in either scope or on the scorecard, even if the decision would accept it."""
    if lost := case.cells.names(case.item.pairing.lost & ~case.item.pairing.not_arisen):
        return _failed("not_run", tasks=lost)
    worse = next((each for each in (case.item.on_passes, case.item) if each.worse), None)
    on_scorecard = next((each for each in case.findings if each.code == "worse_rows"), None)
    return _failed("worse", compared=worse) if worse else on_scorecard


def _not_no_worse(case: Case, scope: Scope) -> Finding | None:
    item = case.item
    if item.ruling(scope).verdict in ("better", "no_worse") or not item.measured:
        return None
    return _failed("outside_margin", compared=item, scope=scope)


def _no_saving(case: Case, metric: Metric, share: float, scope: Scope) -> Finding | None:
    item = case.item
    plain, target = (
        Pairing(case.cells, metric, item.contrast.pairs, scripted=item.contrast.scripted, baseline_factor=factor)
        for factor in (1, 1 - share)  # comparing with the reduced baseline allows for the error of both sides
    )
    estimate = plain.estimate()
    if not estimate.tasks or plain.unmeasured.any():
        return _failed("cost_unknown", cost=metric.name)
    has_enough_tasks = scope == "suite" or len(target.sample) >= fewest_clusters(item.level)
    highest = target.sample.mean if estimate.exact and scope == "suite" else target.interval(scope, item.level)[1]
    if not (estimate.baseline_mean > 0 and has_enough_tasks and highest <= 0):
        return _failed("saves_less", share=share, estimate=estimate, scope=scope)
    return next((each for each in case.findings if each.code in UNCOUNTED_SAVINGS), None)


def _below(group: Group, variant: str, least: float) -> Finding | None:
    row = group.variants.index(variant)
    if not round(rate := group.cells.pass_rates_of_all_tasks()[row], 12) >= least:
        return _failed("low_pass_rate", rate=rate, least=least)
    failure = failing_calls(group, [row])
    return failure if failure and failure.blocks else None
