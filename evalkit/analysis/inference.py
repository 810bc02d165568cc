"""Intervals and p-values for tasks like those of the suite. docs/statistics.md gives the reasons and the simulations.

Distributions come from scipy.special. Importing scipy.stats or statsmodels would take half of the time that
`evalkit compare` has, so the sign-flip test and Holm's method are written out, and tested against theirs.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from evalkit.analysis.cells import Integers, Reals

ALPHA = 0.05
_EXACT_CLUSTERS = 30
_UNSEEN_TAIL = 3  # times the most extreme cluster, on the side to which the differences lean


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
        """With a pseudo-cluster at each of these means, of the average size."""
        size = self.sizes.mean()
        return Sample(np.append(self.sums, np.multiply(means, size)), np.append(self.sizes, [size] * len(means)))


def t_interval(sample: Sample, alpha: float) -> tuple[float, float]:
    from scipy.special import stdtrit

    reach = float(stdtrit(len(sample) - 1, 1 - alpha / 2)) * sample.error
    return sample.mean - reach, sample.mean + reach


def rate_interval(sample: Sample, alpha: float) -> tuple[float, float]:
    """For metrics from 0 to 1. The pseudo-clusters stand for the rare total break or mend that a small suite misses."""
    low, high = t_interval(sample.plus(-1, 1), alpha)
    # Differences that lean one way are skewed that way, and there the opposite pseudo-cluster would flatter them.
    if sample.mean <= 0:
        low = min(low, t_interval(sample.plus(-1), alpha)[0])
    if sample.mean >= 0:
        high = max(high, t_interval(sample.plus(1), alpha)[1])
    return min(low, sample.mean), max(high, sample.mean)


def amount_interval(sample: Sample, level: float, alpha: float) -> tuple[float, float]:
    """For tokens, time and the like, in any unit. Each end allows for a long tail that the suite has not shown."""
    if len(sample) < 2:
        return -math.inf, math.inf
    means = sample.sums / sample.sizes
    below = min(means.min(), 0) * (_UNSEEN_TAIL if sample.mean <= 0 else 1)
    above = max(means.max(), 0) * (_UNSEEN_TAIL if sample.mean >= 0 else 1)
    if not means.any():
        below, above = -level, level
    low, high = t_interval(sample, alpha)
    return min(low, t_interval(sample.plus(below), alpha)[0]), max(high, t_interval(sample.plus(above), alpha)[1])


def tango_interval(gained: int, lost: int, pairs: int, alpha: float) -> tuple[float, float]:
    """Tango's score interval for independent pairs of yes-or-no outcomes."""
    from scipy.special import ndtri

    critical = float(ndtri(1 - alpha / 2))

    def plausible(difference: float) -> bool:
        linear = (2 * pairs - gained + lost) * difference - gained - lost
        root = math.sqrt(max(linear**2 + 8 * pairs * lost * difference * (1 - difference), 0))
        variance = pairs * ((root - linear) / (2 * pairs) + difference * (1 - difference))
        return (gained - lost - pairs * difference) ** 2 <= critical**2 * variance

    def edge(outside: float) -> float:
        inside = (gained - lost) / pairs
        for _ in range(50):  # bisection needs no sign change, which the score lacks when no pair disagrees
            middle = (inside + outside) / 2
            inside, outside = (middle, outside) if plausible(middle) else (inside, middle)
        return inside

    return edge(-1), edge(1)


def yes_no_interval(gained: int, lost: int, pairs: int, alpha: float) -> tuple[float, float]:
    """Tango's. When all changes go one way that is Wilson's, which covers too little; Clopper-Pearson's joins it."""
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
    """With fewer, even a difference in the same direction on every one is not significant."""
    return math.ceil(math.log2(2 / alpha))


def look_penalty(looks: int) -> int:
    """The factor on p at a study's nth look. The first look is not taxed, so later ones must spend very little."""
    return looks**3


def holm(p_values: Sequence[float]) -> list[float]:
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.take(p_values, order) * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]
