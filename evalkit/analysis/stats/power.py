"""What a study could have seen, and what it would take to see a given effect, at 80% power."""

import math
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass
from statistics import NormalDist
from typing import Self

import numpy as np

from evalkit.analysis.stats.inference import ALPHA, CONTINUITY, UNSEEN_TRIALS, fewest_clusters, first_where
from evalkit.analysis.stats.pairing import Pairing

POWER = 0.8
_MOST_REPEATS = 100
_z = NormalDist().inv_cdf


def units_needed(variance: float, effect: float, alpha: float = ALPHA) -> int:
    """Miller's formula (arXiv 2411.00640), given the variance of one unit's paired difference."""
    return math.ceil((_z(1 - alpha / 2) + _z(POWER)) ** 2 * variance / effect**2)


@dataclass(frozen=True)
class Advice:
    detectable: float  # infinite when no effect, however large, could have been shown
    effect: float  # to detect this difference, the study needs either `tasks` or `repeats`
    tasks: int
    repeats: int | None


@dataclass(frozen=True)
class SuiteNoise:
    """The error of one comparison on its own tasks. More repeats and more tasks shrink it alike."""

    tasks: int
    repeats: float
    pairs: float  # of trials
    variance: float
    allowance: float
    slack: float  # how much further than its error the interval reaches
    freedom: float
    rate: bool

    @classmethod
    def of(cls, pairing: Pairing) -> Self:
        suite = pairing.suite
        errors = map(float, (suite.variance, suite.allowance, (suite.below + suite.above) / 2, suite.freedom))
        variance, allowance, slack, freedom = errors
        pairs = sum(pairing.trials) / 2
        return cls(pairing.tasks, pairing.repeats, pairs, variance, allowance, slack, freedom, pairing.rate)

    def detectable(self, level: float) -> float:
        ceiling = 1.0 if self.rate else 100 * math.sqrt(self.variance + self.allowance)
        return _smallest(ceiling, lambda size: self._shows(size, 1, level))

    def advice(self, effect: float, level: float, next_level: float) -> Advice:
        """`level` is that of this look, and `next_level` that of the look which more trials would be."""
        detectable = self.detectable(level)
        growths = range(100, 10**14)  # in hundredths
        growth = growths[bisect_left(growths[:-1], True, key=lambda g: self._shows(effect, g / 100, next_level))] / 100
        repeats = math.ceil(growth * self.repeats)
        return Advice(detectable, effect, math.ceil(growth * self.tasks), repeats if repeats <= _MOST_REPEATS else None)

    def _shows(self, effect: float, growth: float, level: float) -> bool:
        from scipy.special import stdtrit

        variance = self.variance
        if self.rate:  # outcomes that change at all must vary, even if none has so far
            variance = max(variance, effect * (1 - effect) / self.pairs)
        error = math.sqrt(variance / growth + self.allowance / growth**2)
        reach = float(stdtrit(self.freedom * growth, 1 - level / 2)) * error + self.slack / growth
        return effect >= reach + _z(POWER) * math.sqrt(variance / growth)


def planned_detectable(tasks: int, repeats: int, level: float, variance: float, *, is_gain: bool = True) -> float:
    """The difference in pass rate that a plan would show on its own tasks, given the variance of one outcome.

    Without `is_gain`, it is the margin that equal variants would be shown to be within. Their outcomes need not vary.
    """
    trials = tasks * repeats
    freedom = tasks * 2 * (repeats - 1) or max(trials - 1, 1)
    allowance, slack = UNSEEN_TRIALS / trials**2, CONTINUITY / trials
    noise = SuiteNoise(tasks, repeats, trials, 2 * variance / trials, allowance, slack, freedom, rate=is_gain)
    return noise.detectable(level)


@dataclass(frozen=True)
class Noise:
    """The spread of one comparison between clusters, for the general scope."""

    tasks: int
    clusters: int
    repeats: float
    variance: float  # of a cluster's mean difference
    within: float  # the part of `variance` that more repeats would shrink; 0 when that is unknown
    padding: float  # the squared deviations that the interval's made-up clusters add
    rate: bool
    alpha: float

    @classmethod
    def of(cls, pairing: Pairing, alpha: float) -> Self:
        """The pairing must have at least two clusters."""
        sample, clusters = pairing.sample, len(pairing.sample)
        variance = clusters * sample.error**2
        deviation = np.abs(sample.sums / sample.sizes - sample.mean).max()
        padding = 2 if pairing.rate else float((2 * deviation) ** 2 or np.abs(pairing.old_means).mean() ** 2)
        within = min(clusters * pairing.within, variance)
        return cls(pairing.tasks, clusters, pairing.repeats, variance, within, padding, pairing.rate, alpha)

    def advice(self, effect: float) -> Advice:
        ceiling = 1.0 if self.rate else 100 * math.sqrt(self.variance + self.padding)
        detectable = _smallest(ceiling, lambda size: self._shows(size, self.clusters, self.repeats))
        return Advice(detectable, effect, self.tasks_needed(effect), self.repeats_needed(effect))

    def tasks_needed(self, effect: float) -> int:
        """How many tasks would show the effect, if their clusters were as large as now."""
        clusters = bisect_left(range(10**12), True, 2, key=lambda count: self._shows(effect, count, self.repeats))
        return math.ceil(clusters * self.tasks / self.clusters)

    def repeats_needed(self, effect: float) -> int | None:
        """How many repeats would show the effect. None if no number would, or the study has too few to tell."""
        more = range(math.floor(self.repeats) + 1, _MOST_REPEATS + 1) if self.within else ()
        return next((repeats for repeats in more if self._shows(effect, self.clusters, repeats)), None)

    def _shows(self, effect: float, clusters: int, repeats: float) -> bool:
        variance = self.variance - self.within + self.within * self.repeats / repeats
        if self.rate:  # outcomes that change at all must vary, even if none has so far
            variance = max(variance, effect * (1 - effect) / (repeats * self.tasks / self.clusters))
        needed = units_needed(variance + self.padding / clusters, effect, self.alpha)
        return clusters >= max(needed + 2, fewest_clusters(self.alpha))  # 2 more, as the variance is estimated


def _smallest(ceiling: float, shows: Callable[[float], bool]) -> float:
    """The smallest effect up to the ceiling that would show; infinite if none would."""
    return first_where(shows, 0, ceiling, steps=100_000) if ceiling and shows(ceiling) else math.inf
