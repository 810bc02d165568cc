"""What the user should know of a run before anything is spent."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from evalkit.analysis.stats.inference import ALPHA, round_level
from evalkit.analysis.stats.power import planned_detectable
from evalkit.drivers.base import Driver
from evalkit.money.estimate import CostEstimate, estimate_trials
from evalkit.study.plan import Plan
from evalkit.study.register import Registration, Sent
from evalkit.study.turns import backend_notes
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
    estimate: CostEstimate  # of the remaining trials, in a dry run
    spent_usd: float  # by the study so far
    taken_over: Json = field(default_factory=dict)  # settings that came from the study's earlier runs
    detectable: float | None = None  # in a dry run, the difference in pass rate that the plan would show

    def __repr__(self) -> str:
        return f"<Briefing of {self.plan.study}: {self.remaining:,} trials to run, {len(self.notes + self.lint)} notes>"


def make_briefing(
    registration: Registration,
    drivers: Mapping[Arm, Driver],
    judge: ModelJudge | None,
    sent: Sent,
    remaining: Sequence[Slot],
    *,
    spent_usd: float,
    with_estimate: bool,
) -> Briefing:
    plan = registration.plan
    rewords = any(one.digests.rewords(other.digests) for one, other in combinations(plan.subjects, 2))
    trials = [(slot, drivers[slot.arm]) for slot in remaining] if with_estimate else []
    return Briefing(
        plan=plan,
        resumes=registration.resumes,
        remaining=len(remaining),
        notes=list(dict.fromkeys(_notes(registration, sent))),
        lint=lint(plan.subjects, for_clients=False),
        needs_a_model=rewords and not any(driver.reads_prose for driver in drivers.values()),
        estimate=estimate_trials(plan.history, trials, judge),
        spent_usd=spent_usd,
        detectable=_detectable(plan, drivers) if with_estimate else None,
    )


def _detectable(plan: Plan, drivers: Mapping[Arm, Driver]) -> float | None:
    if not plan.subjects[1:] or not plan.tasks or not any(driver.reads_prose for driver in drivers.values()):
        return None
    level = round_level(ALPHA, plan.repeats, plan.max_repeats or 0) / (len(plan.subjects) - 1)
    return planned_detectable(len(plan.tasks), plan.repeats, level)


def _notes(registration: Registration, sent: Sent) -> Iterator[str]:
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
    yield from backend_notes(plan.subjects, plan.tasks)
    for arm, text in sent.items():
        if lost := cuts(arm.subject.presentation, shown := json.loads(text)):
            yield f"{arm.subject.label}: {shown['client']} {describe_cuts(lost)}. evalkit preview shows what is lost."
    for (one, text), (other, other_text) in combinations(sent.items(), 2):
        differ = one.subject.presentation != other.subject.presentation
        if differ and text == other_text and one.driven_by == other.driven_by:
            both = f"{one.subject.label} and {other.subject.label}"
            under = f"client {one.client}" if one.client else f"driver {one.driver}"
            yield f"{both} reach {one.model or 'the model'} identical under {under}: any difference is chance."
