"""The statistics that tell which yes-or-no behaviours go with the difference between two variants.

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

_FEWEST = 3  # trials with a behaviour and without it, or tasks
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
    """The trials of a baseline and a variant, on the tasks that both ran. They must be ordered by task."""

    def __init__(self, task: Whole, side: Whole, outcome: Numbers) -> None:
        """`side` is 0 for the baseline, 1 for the variant, and −1 for a trial that takes no part."""
        known = (side >= 0) & ~np.isnan(outcome)
        before, after = (np.bincount(task[known & (side == each)], minlength=task.max() + 1) for each in (0, 1))
        self.is_in = known & (before[task] > 0) & (after[task] > 0)
        self.task, self.side, self.outcome = task, side, np.where(self.is_in, outcome, 0)
        self._size = np.maximum(before + after, 2)  # of each task
        self._share = after / self._size  # of the variant's trials in it
        self._centred_side = np.where(self.is_in, side - self._share[task], 0)
        self._tasks = max(1, int(np.count_nonzero(before * after)))
        # Each task counts alike in a difference.
        self.weights = np.where(side == 1, 1 / np.maximum(after, 1)[task], -1 / np.maximum(before, 1)[task])
        self.weights *= self.is_in / self._tasks
        self.difference = float(self.weights @ self.outcome)

    def residual(self, values: Numbers, others: Sequence[Numbers] = ()) -> Numbers:
        """The part of the values that the task, the variant and the `others` (also residuals) do not explain."""
        values = values * self.is_in
        left: Numbers = (values - (np.bincount(self.task, values) / self._size)[self.task]) * self.is_in
        for other in (self._centred_side, *others):
            left = left - other * (other @ left) / max(other @ other, _NEARLY_ZERO)
        return left

    def shown(self, trials: Whole) -> Numbers:
        """1 for these trials, and 0 for the others."""
        values = np.zeros(len(self.task))
        values[trials] = 1
        return values

    def rough_shift_z(self, trials: Whole) -> float:
        """A quick lower bound on the z of a behaviour's shift."""
        sides = self._centred_side[trials]
        return float(sides.sum() / np.sqrt(sides @ sides + _NEARLY_ZERO))

    def link(self, behaviour: Numbers, others: Sequence[Numbers]) -> tuple[float, float]:
        """A behaviour's effect on the outcome, beyond that of the others, and its z. All are given as residuals."""
        outcome = self.residual(self.outcome, others)
        score, spread = float(behaviour @ outcome), float(behaviour @ behaviour)
        variance = float(np.bincount(self.task, behaviour**2) @ self._variances(outcome))
        return (score / spread, score / variance**0.5) if min(spread, variance) > _NEARLY_ZERO else (0, 0)

    def associations(self, behaviours: Sequence[Whole]) -> Associations:
        """Test each behaviour, which is given as the sorted numbers of the trials that show it."""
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

        # The link has two parts: within a task and variant, and between the variants of a task. The second counts for
        # less where the variants' difference varies by task, since it is then one observation for each task.
        outcome, side_spread = self.residual(self.outcome), np.bincount(self.task, self._centred_side**2)
        between = (
            self._centred_side * _ratio(np.bincount(self.task, outcome * self._centred_side), side_spread)[self.task]
        )
        within_variances = _ratio(np.bincount(self.task, (outcome - between) ** 2), self._size - 2.0)
        between_variance = between @ between / max(1, self._tasks - 1)
        ratio = within_variances.sum() / self._tasks / max(between_variance, _NEARLY_ZERO)
        weight = min(1, ratio) or 1
        between_variances = weight**2 * np.maximum(self._variances(outcome), between_variance)

        slope = total(excess) / max(side_spread.sum(), _NEARLY_ZERO)
        own_between = excess**2 / side_spread[task]
        variance = total((spread - own_between) * within_variances[task])
        variance += total((own_between - 2 * slope[cell_owner] * excess) * between_variances[task])
        variance += slope**2 * (side_spread @ between_variances)
        within_score, between_score = total(by_cell(outcome - between)), total(by_cell(between))
        link_z = _ratio(within_score + weight * between_score, np.sqrt(np.maximum(variance, 0)))
        own_spread = total(spread) - slope * total(excess)
        effect = _ratio(within_score + between_score, own_spread)

        # It must also show within one variant: among the repeats of a task, or else across several tasks.
        means = [self.outcome[self.is_in & (self.side == side)].mean() for side in (0, 1)]
        across = total(by_cell(self.outcome - np.where(self.side == 1, means[1], means[0])))
        splits_variants = np.isclose(np.abs(excess), side_spread[task])  # all trials of one show it, and no others
        across *= np.minimum(total(np.ones(len(task))), self._tasks - total(1.0 * splits_variants)) >= _FEWEST
        is_within = np.maximum(within_score * np.sign(effect), across * np.sign(effect)) > _NEARLY_ZERO

        marks = total(by_cell(np.random.default_rng(0).integers(1 << 30, size=len(self.task)).astype(np.float64)))
        is_first = np.isin(np.arange(len(behaviours)), np.unique(marks, return_index=True)[1])
        varies = (np.minimum(total(count), self.is_in.sum() - total(count)) >= _FEWEST) & (own_spread > 1e-6)
        return Associations(total(by_cell(self.weights)), shift_z, effect, link_z * is_within, is_first & varies)

    def _variances(self, residual: Numbers) -> Numbers:
        return np.asarray(np.bincount(self.task, residual**2) / (self._size - 1), dtype=np.float64)


def pass_both(found: Associations, among: NDArray[np.bool_], level: float) -> NDArray[np.bool_]:
    """The behaviours that shift and are linked, allowing for how many were tried.

    Bonferroni's correction picks those that pass one of the tests. The other test is corrected for their number alone.
    The link's is one-sided, since only a link in the direction of the difference is ever named.
    """
    among = among & found.is_testable
    shift, link = np.abs(found.shift_z), np.abs(found.link_z)
    picked = among & (np.maximum(shift, link) >= critical_z(level / max(1, among.sum())))
    level /= max(1, int(picked.sum()))
    return picked & (shift >= critical_z(level)) & (link >= critical_z(2 * level))


def critical_z(level: float) -> float:
    """The z beyond which a two-sided test at this level is significant."""
    return NormalDist().inv_cdf(1 - level / 2)


def _ratio(above: Numbers | Whole, below: Numbers | Whole) -> Numbers:
    return np.divide(above, below, out=np.zeros(len(above)), where=below > _NEARLY_ZERO)
