"""What the user should know of a run before anything is spent."""

import json
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import combinations

from evalkit.analysis.rules.tasks import MOST_RECHECKED, RECHECK_TRIALS
from evalkit.drivers.base import Driver
from evalkit.money.estimate import CostEstimate, estimate_trials
from evalkit.store.progress import stored_rows
from evalkit.study.forecast import Forecast, forecast
from evalkit.study.plan import Plan
from evalkit.study.register import Registration, Sent
from evalkit.study.turns import backend_notes
from evalkit.support.json_data import Json
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.judge import ModelJudge
from evalkit.variants.cuts import cuts, describe_cuts
from evalkit.variants.lint import lint

ONE_VARIANT = "this run has one variant, so there is nothing to compare. Give a setting several values, as in KEY=A,B."


@dataclass(frozen=True)
class Extra:
    """Trials that may be needed besides the planned ones."""

    trials: int = 0
    estimate: CostEstimate = field(default_factory=CostEstimate)  # in a dry run


@dataclass
class Briefing:
    plan: Plan
    resumes: bool  # the study had runs before
    remaining: int  # trials still to run; in a dry run, without those that would be reused
    notes: list[str]
    lint: list[str]
    needs_a_model: bool  # some variants differ in wording alone, and no driver reads it
    spent_usd: float  # by the study so far
    recheck: Extra  # the most that a recheck of one variant adds
    taken_over: Json = field(default_factory=dict)  # settings that came from the study's earlier runs
    # These three are filled in by a dry run.
    estimate: CostEstimate = field(default_factory=CostEstimate)  # of the remaining trials
    reusable: Extra = field(default_factory=Extra)  # stored trials, which run after all if fresh ones disagree
    forecast: Forecast | None = None

    @property
    def detectable(self) -> float | None:
        """In a dry run, the difference in pass rate that the plan would show."""
        return self.forecast.detectable if self.forecast else None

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
    readers = [arm for arm in plan.arms if drivers[arm].reads_prose]
    compares = bool(readers and plan.tasks and len(registration.labels) > 1)
    rechecked = _largest_recheck(plan, readers) if compares and plan.spec.recheck else []
    briefing = Briefing(
        plan=plan,
        resumes=registration.resumes,
        remaining=len(remaining),
        notes=list(dict.fromkeys([*_notes(registration, sent), *_driver_notes(plan, drivers)])),
        lint=lint(plan.subjects, for_clients=False),
        needs_a_model=rewords and not readers,
        spent_usd=spent_usd,
        recheck=Extra(len(rechecked)),
    )
    if not with_estimate:
        return briefing

    def estimate(slots: Sequence[Slot]) -> CostEstimate:
        return estimate_trials(plan.history, [(slot, drivers[slot.arm]) for slot in slots], judge)

    reusable = _reusable(registration, judge, sent, briefing.notes) if plan.spec.reuse else set()
    reused = [slot for slot in remaining if slot.trial_id in reusable]
    fresh = [slot for slot in remaining if slot.trial_id not in reusable]
    briefing.remaining, briefing.estimate = len(fresh), estimate(fresh)
    briefing.reusable = Extra(len(reused), estimate(reused))
    briefing.recheck = Extra(len(rechecked), estimate(rechecked))
    if compares:
        briefing.forecast = forecast(plan, readers, len(registration.labels), _looks(plan))
    return briefing


def _looks(plan: Plan) -> int:
    """The number of looks at the plan's newest variant, this run included."""
    runs = stored_rows(plan.root, plan.study, "runs")
    return min(len({run["look"] for run in runs if arm.key in run["arms"]} | {plan.look}) for arm in plan.arms)


def _largest_recheck(plan: Plan, arms: Sequence[Arm]) -> list[Slot]:
    """Stand-ins for the trials of the largest possible recheck of one variant, to count and to price."""
    agents = {arm.driven_by: arm for arm in arms}.values()
    tasks = random.Random(0).sample(plan.tasks, min(2 * MOST_RECHECKED, len(plan.tasks)))
    return [plan.slot(arm, task, -1) for arm in agents for task in tasks] * (2 * RECHECK_TRIALS)


def _reusable(registration: Registration, judge: ModelJudge | None, sent: Sent, notes: list[str]) -> set[str]:
    """The ids of the planned trials that stored ones could replace. If there are none, `notes` gets the reason."""
    from evalkit.study.reuse import reusable_trials  # it imports DuckDB

    found = reusable_trials(registration, judge, sent)
    notes += [f"No trial can be reused under {each.arm.driven_by}: {each.obstacle}." for each in found if each.obstacle]
    return {slot.trial_id for each in found if not each.obstacle for slot in each.expected()}


def _driver_notes(plan: Plan, drivers: Mapping[Arm, Driver]) -> Iterator[str]:
    replayed = [arm.subject for arm in plan.arms if arm.driver == "replay"]
    if any(not each.advertised.tool(tool["name"]) for each in replayed for tool in each.presentation.tools):
        yield (
            "a replay keeps the names that its calls were written with, so it counts a tool that is renamed, merged, "
            "split or behind a search as lost. driver=scripted follows such tools."
        )
    if any(task.opening[1:] for task in plan.tasks):
        for arm in (arm for arm in plan.arms if not drivers[arm].takes_history):
            yield f"driver={arm.driver} cannot be given a task's history, so the prompt describes it instead."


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
