"""The difference on these very tasks. The tasks are fixed, so only the draws within each of them are random.

Arrays have an entry for each task along their last axis. Any axes before it are studies, which simulations use to
work on thousands at once. docs/statistics.md gives the reasons for the method.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from evalkit.analysis.cells import Flags, Integers, Measure, Reals, ratio

_UNSEEN_TRIALS = 2  # the variance allows for this many changed outcomes besides those that were seen
_CONTINUITY = 0.5  # of a trial, since a rate moves in steps
_UNSEEN_TAIL = 1.5  # times the standard error of the task that varies most
_UNSEEN_TAIL_WITHOUT_REPEATS = 3.0


@dataclass(frozen=True)
class SuiteDifference:
    """A mean difference, with what is known of its error. The level is the caller's to choose."""

    mean: Reals
    variance: Reals  # of the mean, as the trials show it
    allowance: Reals  # added to the variance, for what so few trials may not have shown
    freedom: Reals  # the degrees of freedom of the variance
    below: Reals  # how much further each end of the interval reaches
    above: Reals

    @classmethod
    def of(cls, old: Measure, new: Measure, weights: Reals, *, rate: bool) -> Self:
        """Both sides have a trial of every task, and the weights add up to 1."""
        differences = subtract(new.mean, old.mean)
        repeated = (old.count > 1) & (new.count > 1)
        # The variance of the mean is a sum of parts: two for a task with repeats, and one for a task without.
        parts = [np.where(repeated, side.variance / side.count, 0) * weights**2 for side in (old, new)]
        parts.append(_variance_without_repeats(differences, ~repeated) * weights**2)
        variance = sum(part.sum(axis=-1) for part in parts)
        freedom = np.where(repeated, old.count + new.count - 2, 0).sum(axis=-1)
        freedom = freedom + np.maximum((~repeated).sum(axis=-1) - 1, 0)
        pairs = 1 / np.sum(weights**2 * (1 / old.count + 1 / new.count) / 2, axis=-1)
        allowance = _UNSEEN_TRIALS / pairs**2

        mean = (weights * differences).sum(axis=-1)
        if rate:
            return cls(mean, np.asarray(variance), allowance, freedom, _CONTINUITY / pairs, _CONTINUITY / pairs)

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
        """It misses the truth with chance `level`, and excludes 0 exactly when p is below that."""
        from scipy.special import stdtrit

        reach = np.where(self.freedom > 0, stdtrit(self.freedom, 1 - level / 2) * self.error, np.inf)
        return self.mean - reach - self.below, self.mean + reach + self.above

    def p(self) -> Reals:
        from scipy.special import stdtr

        distance = np.maximum(np.maximum(self.mean - self.below, -self.mean - self.above), 0)
        p = 2 * stdtr(self.freedom, -ratio(distance, self.error))
        return np.asarray(np.nan_to_num(p, nan=1.0))


def subtract(new: Reals, old: Reals) -> Reals:
    """Sums taken in another order differ in their last bits, which must not count as a difference."""
    return np.where(np.abs(new - old) <= 1e-12 * np.abs(old), 0, new - old)


def _variance_without_repeats(differences: Reals, single: Flags) -> Reals:
    """Chance cannot be told from real differences between these tasks, so their whole spread counts as chance."""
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
