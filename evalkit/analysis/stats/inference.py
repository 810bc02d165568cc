"""The statistical methods: intervals, tests and their levels. docs/method.md gives the reasons and the simulations.

Distributions come from scipy.special. Importing scipy.stats or scipy.optimize would add up to half a second to every
comparison, so the few methods that only they offer are written out here, and the tests check them against SciPy.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property, lru_cache
from statistics import NormalDist
from typing import Any, Self

import numpy as np

from evalkit.analysis.metrics import Metric
from evalkit.analysis.stats.cells import Flags, Integers, Measure, Reals, ratio

ALPHA = 0.05
_EXACT_CLUSTERS = 30
_UNSEEN_CLUSTER = 3  # times the most extreme cluster, on the side to which the differences lean


# On tasks like those of the suite


@dataclass(frozen=True)
class Sample:
    """Differences by task, summed in their clusters, which are the independent units."""

    sums: Reals
    sizes: Reals

    @classmethod
    def of(cls, differences: Reals, clusters: Integers) -> Self:
        sizes = np.bincount(clusters)
        return cls(np.bincount(clusters, differences)[sizes > 0].astype(float), sizes[sizes > 0].astype(float))

    def __len__(self) -> int:
        return len(self.sums)

    @cached_property
    def mean(self) -> float:
        total = self.sums.sum()
        return 0.0 if abs(total) <= 1e-12 * np.abs(self.sums).sum() else float(total / self.sizes.sum())

    @cached_property
    def error(self) -> float:
        """The jackknife's standard error: the usual one for equal clusters, and safer for unequal ones."""
        shifts = (self.sums - self.mean * self.sizes) / (self.sizes.sum() - self.sizes)
        return math.sqrt((len(self) - 1) / len(self) * np.square(shifts).sum())

    def plus(self, *means: float) -> "Sample":
        """This sample, with a made-up cluster of the average size at each of these means."""
        size = self.sizes.mean()
        return Sample(np.append(self.sums, np.multiply(means, size)), np.append(self.sizes, [size] * len(means)))


def t_interval(sample: Sample, alpha: float) -> tuple[float, float]:
    from scipy.special import stdtrit

    reach = float(stdtrit(len(sample) - 1, 1 - alpha / 2)) * sample.error
    return sample.mean - reach, sample.mean + reach


def rate_interval(sample: Sample, alpha: float) -> tuple[float, float]:
    """The interval for a metric from 0 to 1.

    A small suite can miss the rare task that breaks or is fixed completely. Two made-up clusters stand for those.
    """
    low, high = t_interval(sample.plus(-1, 1), alpha)
    # Differences that lean one way are skewed that way, and there the opposite made-up cluster would flatter them.
    if sample.mean <= 0:
        low = min(low, t_interval(sample.plus(-1), alpha)[0])
    if sample.mean >= 0:
        high = max(high, t_interval(sample.plus(1), alpha)[1])
    return min(low, sample.mean), max(high, sample.mean)


def amount_interval(sample: Sample, level: float, alpha: float) -> tuple[float, float]:
    """The interval for an amount, such as tokens. Each end allows for a long tail that the suite has not shown."""
    if len(sample) < 2:
        return -math.inf, math.inf
    means = sample.sums / sample.sizes
    below = min(means.min(), 0) * (_UNSEEN_CLUSTER if sample.mean <= 0 else 1)
    above = max(means.max(), 0) * (_UNSEEN_CLUSTER if sample.mean >= 0 else 1)
    if not means.any():
        below, above = -level, level
    low, high = t_interval(sample, alpha)
    return min(low, t_interval(sample.plus(below), alpha)[0]), max(high, t_interval(sample.plus(above), alpha)[1])


def tango_interval(gained: int, lost: int, pairs: int, alpha: float) -> tuple[float, float]:
    """Tango's score interval for independent pairs of yes-or-no outcomes."""
    critical = NormalDist().inv_cdf(1 - alpha / 2)

    def is_outside(difference: float) -> bool:
        linear = (2 * pairs - gained + lost) * difference - gained - lost
        root = math.sqrt(max(linear**2 + 8 * pairs * lost * difference * (1 - difference), 0))
        variance = pairs * ((root - linear) / (2 * pairs) + difference * (1 - difference))
        return (gained - lost - pairs * difference) ** 2 > critical**2 * variance

    estimate = (gained - lost) / pairs
    return first_where(is_outside, estimate, -1), first_where(is_outside, estimate, 1)


def first_where(is_true: Callable[[float], bool], start: float, end: float, steps: int = 10**12) -> float:
    """The first point from `start` at which the condition holds, by bisection. It is `end` if there is none."""

    def point(step: int) -> float:
        return start + (end - start) * step / steps

    return point(bisect_left(range(steps), True, 1, key=lambda step: is_true(point(step))))


def yes_no_interval(gained: int, lost: int, pairs: int, alpha: float) -> tuple[float, float]:
    """Tango's interval. It is too narrow when all changes go one way, and is then widened to Clopper and Pearson's."""
    from scipy.special import betaincinv

    low, high = tango_interval(gained, lost, pairs, alpha)
    changed = gained + lost
    if not changed or (gained and lost):
        return low, high
    fewest = float(betaincinv(changed, pairs - changed + 1, alpha / 2))
    most = float(betaincinv(changed + 1, pairs - changed, 1 - alpha / 2)) if changed < pairs else 1.0
    return (min(low, fewest), max(high, most)) if gained else (min(low, -most), max(high, -fewest))


def paired_p(sample: Sample) -> float:
    """Two-sided: how often swapping the variants within clusters gives a difference as large."""
    from scipy.special import bdtr, stdtr

    magnitudes = np.abs(sample.sums)
    rounding = 1e-9 * magnitudes.max(initial=0)
    magnitudes, observed = magnitudes[magnitudes > rounding], abs(sample.sums.sum()) - rounding
    if observed <= 0:
        return 1.0
    if np.ptp(magnitudes) <= rounding:  # McNemar's exact test, at any size
        fewer = min((sample.sums > rounding).sum(), (sample.sums < -rounding).sum())
        return min(1.0, 2 * float(bdtr(fewer, len(magnitudes), 0.5)))
    if len(magnitudes) <= _EXACT_CLUSTERS:
        left, right = _signed_sums(magnitudes[::2]), _signed_sums(magnitudes[1::2])
        as_large = (len(right) - np.searchsorted(right, observed - left)).sum()
        return min(1.0, 2 * float(as_large) / (len(left) * len(right)))
    error = sample.error
    return 2 * float(stdtr(len(sample) - 1, -abs(sample.mean) / error)) if error else 2 * 0.5 ** len(magnitudes)


def _signed_sums(magnitudes: Reals) -> Reals:
    sums = np.zeros(1)
    for magnitude in magnitudes:
        sums = np.concatenate([sums - magnitude, sums + magnitude])
    return np.sort(sums)


def fewest_clusters(alpha: float) -> int:
    """The fewest clusters that can give a verdict. With fewer, even a gain on every one could be chance."""
    return math.ceil(math.log2(2 / alpha))


def look_penalty(looks: int) -> int:
    """The factor on p at a study's nth look. The first look is not taxed, so later ones must spend very little."""
    return looks**3


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(np.array(p_values, dtype=float))
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.array(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


# On these very tasks

FEW_TASKS = 2  # an effect that rests on no more is not broad
UNSEEN_TRIALS = 2  # the variance allows for this many changed outcomes besides those that were seen
CONTINUITY = 0.5  # of a trial, since a rate moves in steps
_UNSEEN_TAIL = 1.5  # times the standard error of the task that varies most
_UNSEEN_TAIL_WITHOUT_REPEATS = 3.0


@dataclass(frozen=True)
class SuiteDifference:
    """A mean difference, with what is known of its error. The level is the caller's to choose.

    The tasks are fixed, so only the draws within each of them are random. Arrays have an entry for each task along
    their last axis. Any axes before it are studies, which simulations use to work on thousands at once.
    """

    mean: Reals
    variance: Reals  # of the mean, as the trials show it
    allowance: Reals  # added to the variance, for what so few trials may not have shown
    freedom: Reals  # the degrees of freedom of the variance
    below: Reals  # how much further each end of the interval reaches
    above: Reals

    @classmethod
    def of(cls, old: Measure, new: Measure, weights: Reals, *, rate: bool) -> Self:
        """The weighted mean of new minus old. Both sides need a trial of every task, and the weights add up to 1."""
        differences = subtract(new.mean, old.mean)
        repeated = (old.count > 1) & (new.count > 1)
        # The variance of the mean is a sum of parts: two for a task with repeats, and one for a task without.
        parts = [np.where(repeated, side.variance / side.count, 0) * weights**2 for side in (old, new)]
        parts.append(_variance_without_repeats(differences, ~repeated) * weights**2)
        variance = sum(part.sum(axis=-1) for part in parts)
        freedom = np.where(repeated, old.count + new.count - 2, 0).sum(axis=-1)
        freedom = freedom + np.maximum((~repeated).sum(axis=-1) - 1, 0)
        pairs = 1 / np.sum(weights**2 * (1 / old.count + 1 / new.count) / 2, axis=-1)
        allowance = UNSEEN_TRIALS / pairs**2

        mean = (weights * differences).sum(axis=-1)
        if rate:
            return cls(mean, np.asarray(variance), allowance, freedom, CONTINUITY / pairs, CONTINUITY / pairs)

        # An amount has no natural step, so the usual difference stands in for one.
        step = np.abs(differences).mean(axis=-1)
        step = np.where(step > 0, step, np.abs(old.mean).mean(axis=-1))
        # A few expensive tasks make most of its variance, and their rare high values are often missed. Those of the
        # baseline would lower the difference, and those of the variant would raise it.
        freedom = np.fmin(freedom, _satterthwaite(parts, [old.count, new.count, np.full(old.count.shape, 3)]))
        below, above = (_UNSEEN_TAIL * np.sqrt(part.max(axis=-1)) for part in parts[:2])
        # Without repeats the side is not known, so the tail is taken to be on the side to which the differences lean.
        tail = _UNSEEN_TAIL_WITHOUT_REPEATS * np.sqrt(parts[2].max(axis=-1))
        below, above = below + np.where(mean <= 0, tail, 0), above + np.where(mean >= 0, tail, 0)
        return cls(mean, np.asarray(variance), allowance * step**2, freedom, below, above)

    @property
    def error(self) -> Reals:
        return np.sqrt(self.variance + self.allowance)

    def interval(self, level: float) -> tuple[Reals, Reals]:
        """An interval that misses the truth with chance `level`. It excludes 0 exactly when p is below `level`."""
        from scipy.special import stdtrit

        reach = np.where(self.freedom > 0, stdtrit(self.freedom, 1 - level / 2) * self.error, np.inf)
        return self.mean - reach - self.below, self.mean + reach + self.above

    def minus(self, other: Self) -> Self:
        """This difference minus another, which must come from other trials."""
        shares = self.error**2, other.error**2
        with np.errstate(divide="ignore", invalid="ignore"):  # Welch's degrees of freedom; none if either has none
            freedom = sum(shares) ** 2 / (shares[0] ** 2 / self.freedom + shares[1] ** 2 / other.freedom)
        return type(self)(
            self.mean - other.mean,
            self.variance + other.variance,
            self.allowance + other.allowance,
            np.nan_to_num(freedom),
            self.below + other.above,
            self.above + other.below,
        )

    def p(self) -> Reals:
        from scipy.special import stdtr

        distance = np.maximum(np.maximum(self.mean - self.below, -self.mean - self.above), 0)
        p = 2 * stdtr(self.freedom, -ratio(distance, self.error))
        return np.asarray(np.nan_to_num(p, nan=1.0))


def level_of(measure: Measure, metric: Metric, *, scripted: bool) -> tuple[float, float, float]:
    """One variant's own mean over tasks, and its 95% interval. What a script does each time has no interval: NaN."""
    mean, tasks = float(measure.mean.mean()), len(measure.count)
    if measure.is_exact(metric, scripted=scripted):
        return mean, math.nan, math.nan
    # The interval is that of the difference from a side that is always 0, which adds no degrees of freedom.
    nothing, rate = Measure(measure.count, np.zeros(tasks), np.zeros(tasks)), measure.is_rate(metric)
    level = SuiteDifference.of(nothing, measure, np.full(tasks, 1 / tasks), rate=rate)
    freedom = np.maximum(level.freedom - (measure.count - 1).sum(), 1) if rate else level.freedom
    low, high = map(float, replace(level, freedom=freedom).interval(ALPHA))
    return (mean, max(low, 0), min(high, 1)) if metric.proportion else (mean, low, high)


def subtract(new: Reals, old: Reals) -> Reals:
    """New minus old. A difference in the last bits, which comes from rounding, counts as 0."""
    return np.where(np.abs(new - old) <= 1e-12 * np.abs(old), 0, new - old)


def _variance_without_repeats(differences: Reals, single: Flags) -> Reals:
    """For tasks that ran once, chance cannot be told from real differences. So their whole spread counts as chance."""
    count = single.sum(axis=-1, keepdims=True)
    mean = np.where(single, differences, 0).sum(axis=-1, keepdims=True) / np.maximum(count, 1)
    spread = np.where(count > 1, (differences - mean) ** 2 * count / np.maximum(count - 1, 1), differences**2)
    return np.where(single, spread, 0)


def _satterthwaite(parts: list[Reals], divisors: list[Integers]) -> Reals:
    """The degrees of freedom of a sum of variances; NaN when they are all 0.

    A part's divisor is a little more than its own degrees of freedom, since the square of a variance from so few
    trials is too large on average.
    """
    return ratio(np.sum(parts, axis=(0, -1)) ** 2, np.sum(np.square(parts) / np.array(divisors), axis=(0, -1)))


def excess(old_trials: Any, old_events: Any, new_trials: Any, new_events: Any) -> tuple[Reals, Reals]:
    """By task: how many more events the new side has than its share, and the variance of that if the sides are alike.

    Summed over tasks, they make Mantel and Haenszel's test.
    """
    trials, events = old_trials + new_trials, old_events + new_events
    share = new_trials / np.maximum(trials, 1)
    return new_events - events * share, share * (1 - share) * events * (trials - events) / np.maximum(trials - 1, 1)


def excess_p(more: Reals, variance: Reals) -> float:
    """One-sided: the chance of so large an excess over these tasks."""
    spread = math.sqrt(variance.sum())
    return math.erfc((more.sum() - CONTINUITY) / spread / math.sqrt(2)) / 2 if spread else 1.0


def disagreement_p(old_trials: Any, old_passes: Any, new_trials: Any, new_passes: Any) -> float:
    """Two-sided: the chance that two sets of trials of one variant differ so much."""
    more, variance = excess(old_trials, old_passes, new_trials, new_passes)
    return min(1, 2 * min(excess_p(more, variance), excess_p(-more, variance)))


# Task by task


def changed_tasks(old: Measure, new: Measure, level: float) -> Flags:
    """Fisher's exact test for each task, with Benjamini and Hochberg's bound on the share that is named wrongly.

    A task whose trials nearly all agree could not be significant however they were split between the variants.
    It is no test, so it does not raise the bar for the others.
    """
    tables = np.column_stack([old.count, old.total, new.count, new.total]).astype(int)
    # One number for each table, since finding the distinct ones among numbers is far quicker than among rows.
    keys = np.ravel_multi_index(tuple(tables.T), tuple(tables.max(axis=0, initial=0) + 1))
    _, first, places = np.unique(keys, return_index=True, return_inverse=True)
    p, least = np.array([fisher_p(*table) for table in tables[first].tolist()]).reshape(-1, 2)[places].T
    ordered = np.sort(p[least <= level])
    significant = ordered[ordered <= level * np.arange(1, len(ordered) + 1) / max(len(ordered), 1)]
    return np.asarray(p <= significant.max(initial=-1))


@lru_cache(maxsize=4096)
def fisher_p(old_trials: int, old_passes: int, new_trials: int, new_passes: int) -> tuple[float, float]:
    """The two-sided p-value, and the least that any split of these passes would have."""
    passes = old_passes + new_passes
    splits = range(max(0, passes - new_trials), min(old_trials, passes) + 1)
    ways = {split: math.comb(old_trials, split) * math.comb(new_trials, passes - split) for split in splits}

    def share_as_rare_as(limit: int) -> float:
        return sum(count for count in ways.values() if count <= limit) / sum(ways.values())

    return share_as_rare_as(ways[old_passes]), share_as_rare_as(min(ways.values()))


# Stopping early, by Wang and Tsiatis's boundary. An interval at a round's level covers the truth in all rounds at
# once, so it is valid whenever the study stops.

# Between O'Brien and Fleming's 0, which hardly ever stops early, and Pocock's 0.5, which costs much power at the end.
SHAPE = 0.35
_STEP = 0.05  # of the grid, in standard deviations of one round


def round_level(level: float, done: int, most: int, shape: float = SHAPE) -> float:
    """The level after `done` of at most `most` rounds, such that all rounds together have `level`."""
    if most <= 1:
        return level
    share = min(max(done, 1), most) / most
    return math.erfc(last_critical_value(level, most, shape) * share ** (shape - 0.5) / math.sqrt(2))


@cache
def last_critical_value(level: float, rounds: int, shape: float) -> float:
    return first_where(lambda critical: _chance_of_crossing(critical, rounds, shape) <= level, 0, 10, steps=10**6)


def _chance_of_crossing(critical: float, rounds: int, shape: float) -> float:
    """The chance that a sum of standard normal steps, one a round, ever crosses the boundary."""
    bounds = critical * rounds ** (0.5 - shape) * np.arange(1, rounds + 1) ** shape
    step = np.exp(-((_STEP * np.arange(-160, 161)) ** 2) / 2)
    reach = int(bounds[-1] / _STEP) + 161
    distance = _STEP * np.abs(np.arange(-reach, reach + 1))
    mass = (distance == 0).astype(float)
    for bound in bounds:
        inside = np.clip((bound - distance) / _STEP + 0.5, 0, 1)  # the share of each cell
        mass = np.convolve(mass, step / step.sum(), "same") * inside
    return float(1 - mass.sum())
