"""The behaviours that go with a variant's difference in passes or in cost, ranked by how much of it goes with each."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from evalkit.analysis.explain.activity import AgentActivity
from evalkit.analysis.explain.association import Associations, Numbers, Pair, critical_z, pass_both
from evalkit.analysis.explain.behaviours import ORDERS, Behaviour, Kind
from evalkit.calls import UNKNOWN_TOOL

# The chance that equal variants get a cause is shared among the variants, and then as follows. It adds up to 4.5%.
LEVELS = {"passed": 0.035, "cost": 0.01}
_SHARE_OF_ORDERS = 0.2  # there are many orders of calls, which must not drown the plainer behaviours
_SYMPTOMS = (Kind.GAVE_UP, Kind.ENDING)  # nearly the failure itself, so they are ranked last
_TROUBLE = (Kind.OVERSIZED, Kind.REJECTED, Kind.ERROR)
_LEAD_LEVEL = 0.1  # of each test, without correction
_LEAST_SHARE = 0.1  # of the difference
_LEAST_CHANGE_IN_COST = 0.03
_MANY_SIGHTINGS = 1_000_000  # in so large a study, only behaviours that plainly shift are worth the full tests
_MOST_CAUSES, _MOST_LEADS, _MOST_TRIED = 5, 3, 40


@dataclass(frozen=True)
class Example:
    """Two trials of one task, of which one shows the behaviour. Each pair has the baseline's first."""

    task: str
    trials: tuple[int, int]
    repeats: tuple[int, int]
    outcomes: tuple[float, float]
    step: int | None  # where they part ways
    calls: tuple[str | None, str | None]  # at that step; None where a trial had made its last


@dataclass(frozen=True)
class Cause:
    """A behaviour that goes with a difference. Only an experiment can show that it causes the difference."""

    variant: str
    baseline: str
    metric: str  # `passed`, `total_tokens` or `cost_usd`
    behaviour: Behaviour
    is_lead: bool  # it may well be chance
    counts: tuple[int, int]  # the trials that show it, under the baseline and under the variant
    sizes: tuple[int, int]
    effect: float  # on the metric, within a task and a variant
    part: float  # of the difference: the change in its frequency times its effect
    difference: float
    example: Example | None
    instead: list[Behaviour] = field(default_factory=list)  # what the trials without it do

    @property
    def share(self) -> float:
        return self.part / self.difference


def find_causes(activity: AgentActivity, behaviours: Sequence[Behaviour], arm: int, *, variants: int) -> list[Cause]:
    """The causes and leads of one variant's difference. `variants` is how many are compared with the baseline."""
    side = np.select([~activity.has_calls, activity.arm == 0, activity.arm == arm], [-1, 0, 1], -1)
    behaviours = [each for each in behaviours if each.tool != UNKNOWN_TOOL]
    if not behaviours or not side.size:
        return []
    costs = (name for name in ("total_tokens", "cost_usd") if np.isfinite(activity.column(name)).any())
    causes: list[Cause] = []
    for metric in filter(None, ["passed", next(costs, None)]):
        pair = Pair(activity.task, side, activity.column(metric))
        least = 0 if metric == "passed" else _LEAST_CHANGE_IN_COST * pair.outcome.sum() / max(1, pair.is_in.sum())
        if abs(pair.difference) > least + 1e-12:
            level = LEVELS.get(metric, LEVELS["cost"]) / variants
            causes += _describe(activity, pair, arm, metric, rank(pair, behaviours, level))
    return causes


@dataclass(frozen=True)
class Ranked:
    behaviour: Behaviour
    is_lead: bool
    effect: float
    part: float
    instead: list[Behaviour]


def rank(pair: Pair, behaviours: Sequence[Behaviour], level: float) -> list[Ranked]:
    """Rank the causes, and then the leads. Each must explain something that those before it do not."""
    if sum(len(each.trials) for each in behaviours) > _MANY_SIGHTINGS:
        least = critical_z(level / len(behaviours))
        behaviours = [each for each in behaviours if abs(pair.rough_shift_z(each.trials)) >= least]
    found = pair.associations([each.trials for each in behaviours])
    is_order = np.array([each.kind in ORDERS for each in behaviours], dtype=bool)
    is_firm = pass_both(found, ~is_order, level * (1 - _SHARE_OF_ORDERS))
    is_firm |= pass_both(found, is_order, level * _SHARE_OF_ORDERS)
    is_lead = found.is_testable & ~is_order & (found.link_z != 0) & (abs(found.shift_z) >= critical_z(_LEAD_LEVEL))
    shares = found.shift * found.effect / pair.difference

    def order(at: int) -> tuple[int, float, bool]:
        return _tier(behaviours[at], is_lead=not is_firm[at]), -round(shares[at], 6), found.shift[at] < 0

    candidates = sorted(np.flatnonzero((is_firm | is_lead) & (shares >= _LEAST_SHARE)).tolist(), key=order)
    ranked: list[Ranked] = []
    named: list[Numbers] = []
    shifts: list[float] = []
    for at in candidates[:_MOST_TRIED]:
        is_only_lead = not is_firm[at]
        if sum(each.is_lead == is_only_lead for each in ranked) == (_MOST_LEADS if is_only_lead else _MOST_CAUSES):
            continue
        shown = pair.shown(behaviours[at].trials)
        residual = pair.residual(shown, named)
        effect, z = pair.link(residual, named)
        # Its shift, less what comes with the shifts of those before it.
        shift = found.shift[at] - sum(
            shown @ each / (each @ each) * own for each, own in zip(named, shifts, strict=True)
        )
        part = effect * float(shift)
        if (
            part / pair.difference >= _LEAST_SHARE
            and effect * found.effect[at] > 0
            and abs(z) >= critical_z(_LEAD_LEVEL if is_only_lead else 0.05)
        ):
            instead = list(_opposites(pair, behaviours, found, at))[:1]
            ranked.append(Ranked(behaviours[at], is_only_lead, effect, part, instead))
            named.append(residual)
            shifts.append(shift)
    return sorted(ranked, key=lambda each: (_tier(each.behaviour, is_lead=each.is_lead), -abs(each.part)))


def _tier(behaviour: Behaviour, *, is_lead: bool) -> int:
    """A sort key: causes come before leads, and symptoms last. Of the leads, errors are the likeliest to be real."""
    if behaviour.kind in _SYMPTOMS:
        return 4 if is_lead else 1
    return 0 if not is_lead else 2 if behaviour.kind in _TROUBLE else 3


def _opposites(pair: Pair, behaviours: Sequence[Behaviour], found: Associations, at: int) -> Iterator[Behaviour]:
    """Behaviours that give way to this one, as polling may to restarting."""
    own = pair.residual(pair.shown(behaviours[at].trials))
    moves_back = found.is_testable & (found.shift * np.sign(found.shift[at]) < -0.7 * abs(found.shift[at]))
    for other in np.flatnonzero(moves_back)[:_MOST_TRIED]:
        theirs = pair.residual(pair.shown(behaviours[other].trials))
        if behaviours[other].kind not in ORDERS and own @ theirs < -0.7 * np.sqrt((own @ own) * (theirs @ theirs)):
            yield behaviours[other]


def _describe(activity: AgentActivity, pair: Pair, arm: int, metric: str, ranked: Sequence[Ranked]) -> Iterator[Cause]:
    for each in ranked:
        shown = pair.shown(each.behaviour.trials) == 1
        before, after = (pair.side == side for side in (0, 1))
        yield Cause(
            variant=activity.variants[arm],
            baseline=activity.variants[0],
            metric=metric,
            behaviour=each.behaviour,
            is_lead=each.is_lead,
            counts=(int((shown & before).sum()), int((shown & after).sum())),
            sizes=(int(before.sum()), int(after.sum())),
            effect=each.effect,
            part=each.part,
            difference=pair.difference,
            example=_example(activity, pair, each),
            instead=each.instead,
        )


def _example(activity: AgentActivity, pair: Pair, ranked: Ranked) -> Example | None:
    """Pick two trials of the task where the behaviour matters most: one of each variant, with it and without it."""
    behaviour, shown = ranked.behaviour, pair.shown(ranked.behaviour.trials) == 1
    its_side, signed = int(ranked.part * ranked.effect > 0), pair.outcome * np.sign(ranked.effect)
    with_it = pair.is_in & shown & (pair.side == its_side)
    without = pair.is_in & ~shown & (pair.side == 1 - its_side)
    tasks = pair.task.max() + 1
    counts = [np.bincount(pair.task[each], minlength=tasks) for each in (with_it, without)]
    means = [
        np.bincount(pair.task[each], signed[each], tasks) / np.maximum(n, 1)
        for each, n in zip((with_it, without), counts, strict=True)
    ]
    scores = (means[0] - means[1]) * np.minimum(*counts)
    if scores.max() <= 0:
        return None
    on_task = pair.task == scores.argmax()
    one = int(max(np.flatnonzero(with_it & on_task), key=lambda trial: signed[trial]))
    other = int(min(np.flatnonzero(without & on_task), key=lambda trial: signed[trial]))
    trials = (other, one) if its_side else (one, other)

    query = "SELECT shown_tool || ' ' || arguments AS call, [tool, outcome, [p.name FOR p IN parameters]::TEXT] AS form"
    calls = [activity.rows(f"{query} FROM calls WHERE trial = {trial} ORDER BY step") for trial in trials]
    forms = [[call["form"] for call in own] + [None] for own in calls]
    step = next((step for step, (a, b) in enumerate(zip(*forms, strict=False), 1) if a != b), None)
    if behaviour.steps is not None:
        step = int(behaviour.steps[np.searchsorted(behaviour.trials, one)])
    first, second = (own[step - 1]["call"] if step and own[step - 1 :] else None for own in calls)
    old, new = (activity.rows(f"SELECT task, repeat FROM trials WHERE trial = {trial}")[0] for trial in trials)
    outcomes = float(pair.outcome[trials[0]]), float(pair.outcome[trials[1]])
    return Example(old["task"], trials, (old["repeat"], new["repeat"]), outcomes, step, (first, second))
