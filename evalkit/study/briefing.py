"""What the user should know of a run before anything is spent."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from evalkit.drivers.base import Driver
from evalkit.money.estimate import CostEstimate, estimate_cost
from evalkit.study.plan import Plan
from evalkit.study.register import Registration, Sent
from evalkit.support.json_data import Json
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.judge import ModelJudge
from evalkit.variants.cuts import cuts, describe_cuts
from evalkit.variants.lint import lint

ONE_VARIANT = "this run has one variant, so there is nothing to compare. Sweep a setting, such as hide=none,timeout_ms."


@dataclass
class Briefing:
    plan: Plan
    resumes: bool  # the study had runs before
    remaining: int  # trials still to run
    notes: list[str]
    lint: list[str]
    needs_a_model: bool  # some variants differ in wording alone, and no driver reads it
    estimate: CostEstimate | None  # in a dry run with trials to pay for
    taken_over: Json = field(default_factory=dict)  # settings that came from the study's earlier runs


def make_briefing(
    registration: Registration,
    drivers: Mapping[Arm, Driver],
    judge: ModelJudge | None,
    sent: Sent,
    remaining: Sequence[Slot],
    *,
    with_estimate: bool,
) -> Briefing:
    plan = registration.plan
    rewords = any(one.digests.rewords(other.digests) for one, other in combinations(plan.subjects, 2))
    trials = [(slot, drivers[slot.arm]) for slot in remaining] if with_estimate else []
    return Briefing(
        plan=plan,
        resumes=registration.resumes,
        remaining=len(remaining),
        notes=list(dict.fromkeys(_notes(registration, drivers, judge, sent))),
        lint=lint(plan.subjects),
        needs_a_model=rewords and not any(driver.reads_prose for driver in drivers.values()),
        estimate=estimate_cost(plan.history, trials, judge),
    )


def no_output_limit(name: str, group: str) -> str:
    return (
        f"{name} has no limit on output tokens, so the bill can pass the budget by the requests that are "
        f"under way when it runs out. To rule that out, set one in {group}.settings."
    )


def _notes(
    registration: Registration, drivers: Mapping[Arm, Driver], judge: ModelJudge | None, sent: Sent
) -> Iterator[str]:
    plan = registration.plan
    if len(registration.labels) == 1:
        yield ONE_VARIANT
    for arm in registration.unpaired_arms():
        under = f"{arm.model} with client={arm.client}" if arm.client else f"driver={arm.driven_by}"
        yield f"{registration.baseline} has none of these tasks under {under}, so {arm.subject.label} has no pairs."
    for subject in plan.subjects:
        if subject.label in registration.edited:
            yield f"{subject.variant.name} was edited, so it runs as a new variant: {subject.label}."
        yield from subject.server.notes()
    limits = {(arm.model or arm.driver, "model"): each.output_limit for arm, each in drivers.items() if each.spends}
    if judge:
        limits[judge.name, "judge"] = judge.assistant.output_limit
    for (name, group), limit in limits.items():
        if plan.spec.budget_usd and limit is None:
            yield no_output_limit(name, group)
    for arm, text in sent.items():
        if lost := cuts(arm.subject.presentation, shown := json.loads(text)):
            yield f"{arm.subject.label}: {shown['client']} {describe_cuts(lost)}. evalkit preview shows what is lost."
    for (one, text), (other, other_text) in combinations(sent.items(), 2):
        differ = one.subject.presentation != other.subject.presentation
        if differ and text == other_text and one.driven_by == other.driven_by:
            both = f"{one.subject.label} and {other.subject.label}"
            under = f"client {one.client}" if one.client else f"driver {one.driver}"
            yield f"{both} reach {one.model or 'the model'} identical under {under}: any difference is chance."
