"""Which yes-or-no behaviours go with the difference between two variants. Arrays in, figures out.

A behaviour must pass two tests, both within tasks. It *shifts*: it is more frequent under one variant. And it is
*linked*: trials that show it end differently from trials of the same variant that do not. The second test keeps a
behaviour that all of one variant's trials share, such as a call to its search tool, from being blamed for its losses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

Numbers = NDArray[np.float64]
Whole = NDArray[np.int64]

_FEWEST_TRIALS = 3  # with a behaviour, and without it
_NEARLY_ZERO = 1e-9


@dataclass(frozen=True)
class Associations:
    """An entry for each behaviour."""

    shift: Numbers  # its frequency under the variant, less that under the baseline
    shift_z: Numbers
    effect: Numbers  # the outcome of trials that show it, less that of trials that do not
    link_z: Numbers
    is_testable: NDArray[np.bool_]  # it varies enough, and no earlier behaviour has the same trials


class Pair:
    """The trials of a baseline and a variant, on the tasks that both ran. Trials must be in the order of their tasks."""

    def __init__(self, task: Whole, side: Whole, outcome: Numbers) -> None:
        """`side` is 0 for the baseline, 1 for the variant, and −1 for a trial that takes no part."""
        known = (side >= 0) & ~np.isnan(outcome)
        before, after = (np.bincount(task[known & (side == each)], minlength=task.max() + 1) for each in (0, 1))
        self.is_in = known & (before[task] > 0) & (after[task] > 0)
        self.task, self.side, self.outcome = task, side, np.where(self.is_in, outcome, 0)
        self._size = np.maximum(before + after, 2)  # of each task
        self._share = after / self._size  # of the variant's trials in it
        self._centred_side = np.where(self.is_in, side - self._share[task], 0)
        tasks = max(1, np.count_nonzero(before * after))
        # Each task counts alike in a difference.
        self._weight = np.where(side == 1, 1 / np.maximum(after, 1)[task], -1 / np.maximum(before, 1)[task])
        self._weight *= self.is_in / tasks
        self.difference = float(self._weight @ self.outcome)

    def residual(self, values: Numbers, others: Sequence[Numbers] = ()) -> Numbers:
        """What the task, the variant and the `others`, which are residuals themselves, leave unexplained."""
        values = values * self.is_in
        left = (values - (np.bincount(self.task, values) / self._size)[self.task]) * self.is_in
        for other in (self._centred_side, *others):
            left = left - other * (other @ left) / max(other @ other, _NEARLY_ZERO)
        return left

    def shown(self, trials: Whole) -> Numbers:
        """1 for these trials, and 0 for the others."""
        values = np.zeros(len(self.task))
        values[trials] = 1
        return values

    def link(self, behaviour: Numbers, others: Sequence[Numbers]) -> tuple[float, float]:
        """The effect and its z of one behaviour's residual, beside those of others."""
        outcome = self.residual(self.outcome, others)
        score, spread = float(behaviour @ outcome), float(behaviour @ behaviour)
        variance = float(np.bincount(self.task, behaviour**2) @ self._variances(outcome))
        return (score / spread, score / variance**0.5) if min(spread, variance) > _NEARLY_ZERO else (0, 0)

    def associations(self, behaviours: Sequence[Whole]) -> Associations:
        """As `link` for all at once, and with their shifts. Each behaviour is the ordered places of its trials."""
        trial = np.concatenate([*behaviours, np.zeros(0, dtype=np.int64)])
        owner = np.repeat(np.arange(len(behaviours)), [len(each) for each in behaviours])
        trial, owner = trial[is_in := self.is_in[trial]], owner[is_in]
        # A cell holds one behaviour's trials of one task.
        starts = np.flatnonzero(np.diff(owner * len(self._size) + self.task[trial], prepend=-1))
        task, cell_owner = self.task[trial[starts]], owner[starts]

        def by_cell(of_trials: Numbers) -> Numbers:
            return np.add.reduceat(of_trials[trial], starts) if starts.size else np.zeros(0)

        def total(of_cells: Numbers) -> Numbers:
            return np.bincount(cell_owner, of_cells, len(behaviours)).astype(np.float64)

        count, size, share = np.diff(starts, append=len(trial)).astype(np.float64), self._size[task], self._share[task]
        spread, excess = count * (1 - count / size), by_cell(self._centred_side)

        # The shift: Cochran, Mantel and Haenszel's test, widened where it goes different ways on different tasks.
        chance = spread * share * (1 - share) * size / (size - 1)
        scatter = total(_ratio(excess**2, chance)) - _ratio(total(excess) ** 2, total(chance))
        dispersion = np.maximum(1, _ratio(scatter, total(1.0 * (chance > 0)) - 1))
        shift_z = _ratio(total(excess), np.sqrt(total(chance) * dispersion))

        # The link: a regression on task, variant and behaviour, with each task's own variance.
        outcome = self.residual(self.outcome)
        variances, side_spread = self._variances(outcome), np.bincount(self.task, self._centred_side**2)
        slope = total(excess) / max(side_spread.sum(), _NEARLY_ZERO)
        own_spread, score = total(spread) - slope * total(excess), total(by_cell(outcome))
        variance = total((spread - 2 * slope[cell_owner] * excess) * variances[task]) + slope**2 * (side_spread @ variances)

        marks = total(by_cell(np.random.default_rng(0).integers(1 << 30, size=len(self.task)).astype(np.float64)))
        is_first = np.isin(np.arange(len(behaviours)), np.unique(marks, return_index=True)[1])
        varies = (np.minimum(total(count), self.is_in.sum() - total(count)) >= _FEWEST_TRIALS) & (own_spread > 1e-6)
        link_z = _ratio(score, np.sqrt(np.maximum(variance, 0)))
        return Associations(total(by_cell(self._weight)), shift_z, _ratio(score, own_spread), link_z, is_first & varies)

    def _variances(self, residual: Numbers) -> Numbers:
        return np.asarray(np.bincount(self.task, residual**2) / (self._size - 1), dtype=np.float64)


def pass_both(found: Associations, among: NDArray[np.bool_], level: float) -> NDArray[np.bool_]:
    """Those that shift and are linked, allowing for how many were tried.

    Bonferroni's correction picks those that pass one of the tests. The other test is corrected for their number alone.
    """
    among = among & found.is_testable
    shift, link = np.abs(found.shift_z), np.abs(found.link_z)
    picked = among & (np.maximum(shift, link) >= critical_z(level / max(1, among.sum())))
    return picked & (np.minimum(shift, link) >= critical_z(level / max(1, picked.sum())))


def critical_z(level: float) -> float:
    """Two-sided."""
    return NormalDist().inv_cdf(1 - level / 2)


def _ratio(above: Numbers, below: Numbers) -> Numbers:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > _NEARLY_ZERO)
