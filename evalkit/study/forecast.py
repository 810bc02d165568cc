"""How large a difference a plan can detect with 80% power, and how many repeats a given difference needs."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from statistics import fmean

from evalkit.analysis.stats.comparison import USUAL_MARGIN
from evalkit.analysis.stats.inference import ALPHA, look_penalty, round_level
from evalkit.analysis.stats.power import planned_detectable
from evalkit.money.shapes import ENOUGH_TRIALS, earlier_trials
from evalkit.study.plan import Plan
from evalkit.support.json_data import Json
from evalkit.trial.arm import Arm

USUAL_EFFECT = 0.1
_COIN = 0.25  # the variance of one trial's outcome, at its largest
_MOST_REPEATS = 100


@dataclass(frozen=True)
class Goal:
    size: float  # a difference in pass rate
    repeats: int | None  # the fewest that show it; None if that takes more tasks
    repeats_if_steady: int | None  # the same, if each task's repeats always agree


@dataclass(frozen=True)
class Forecast:
    detectable: float  # the smallest gain that the plan can show; infinite if there is none
    effect: Goal
    margin: Goal
    pilot_trials: int  # stored trials on which the noise was measured; with none, outcomes count as coin tosses
    pilot_pass_rate: float | None  # of the variant that passed least


def forecast(plan: Plan, arms: Sequence[Arm], variants: int, looks: int) -> Forecast:
    """Forecast the plan's power for `arms`, whose drivers read prose. With several models, the noisiest counts."""
    stored, names = earlier_trials(plan.root), {task.id for task in plan.tasks}
    pilots = [
        [row for row in stored if (row["driver"], row["model"]) == agent and row["task"] in names]
        for agent in dict.fromkeys((arm.driver, arm.model) for arm in arms)
    ]
    pilot = max((each if len(each) >= ENOUGH_TRIALS else [] for each in pilots), key=_variance)
    variance = _variance(pilot)
    level = round_level(ALPHA / look_penalty(looks), plan.repeats, plan.max_repeats or 0) / (variants - 1)

    def detectable(repeats: int, variance: float, *, is_gain: bool = True) -> float:
        return planned_detectable(len(plan.tasks), repeats, level, variance, is_gain=is_gain)

    def goal(size: float, *, is_gain: bool) -> Goal:
        def fewest(variance: float) -> int | None:
            shows = partial(detectable, variance=variance, is_gain=is_gain)
            repeats = bisect_left(range(_MOST_REPEATS + 1), True, 1, key=lambda repeats: shows(repeats) <= size)
            return repeats if repeats <= _MOST_REPEATS else None

        return Goal(size, fewest(variance), fewest(0))

    by_variant = defaultdict(list)
    for row in pilot:
        by_variant[row["study"], row["variant"]].append(row["passed"])
    return Forecast(
        detectable(plan.repeats, variance),
        goal(plan.spec.effect or USUAL_EFFECT, is_gain=True),
        goal(plan.spec.margin or USUAL_MARGIN, is_gain=False),
        len(pilot),
        min(map(fmean, by_variant.values()), default=None),
    )


def _variance(pilot: Sequence[Json]) -> float:
    """The variance of a trial's outcome within a task. Without repeats, an upper bound from coarser groups."""
    for keys in (("study", "variant", "task"), ("task",), ()):
        groups = defaultdict(list)
        for row in pilot:
            groups[tuple(row[key] for key in keys)].append(row["passed"])
        freedom = len(pilot) - len(groups)
        if freedom >= len(pilot) / 3 and freedom:
            squares = sum(sum(each) * (1 - fmean(each)) for each in groups.values())
            return min((squares + _COIN / 2) / (freedom + 0.5), _COIN)  # so that a small pilot leaves some doubt
    return _COIN
