"""One metric's differences, task by task, between variants and their counterparts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from evalkit.analysis.metrics import Metric
from evalkit.analysis.stats.cells import Cells, Flags, Integers, Reals
from evalkit.analysis.stats.inference import (
    ALPHA,
    Sample,
    SuiteDifference,
    amount_interval,
    rate_interval,
    subtract,
    yes_no_interval,
)

Pairs = Sequence[tuple[int, int]]  # rows of Cells: (baseline, variant). An axis of a factorial has several.
Scope = Literal["suite", "general"]  # on these very tasks, or on tasks like them
SCOPES: tuple[Scope, ...] = ("suite", "general")


@dataclass(frozen=True)
class Estimate:
    metric: Metric
    tasks: int
    exact: bool  # a script's fact, which has no interval in the suite scope
    baseline_mean: float = math.nan
    variant_mean: float = math.nan
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan
    suite_low: float = math.nan
    suite_high: float = math.nan

    def interval(self, scope: Scope) -> tuple[float, float]:
        return (self.suite_low, self.suite_high) if scope == "suite" else (self.low, self.high)


class Pairing:
    """The differences between the two sides of some pairs of variants, on all tasks or only on those in `among`."""

    def __init__(
        self,
        cells: Cells,
        metric: Metric,
        pairs: Pairs,
        *,
        scripted: bool = False,
        baseline_factor: float = 1,
        among: Flags | bool = True,
    ) -> None:
        self.cells, self.metric, self.measure = cells, metric, cells.measures[metric.name]
        self.before, self.after = (list(rows) for rows in zip(*pairs, strict=True))
        count = self.measure.count
        self._both: Flags = (count[self.before] > 0) & (count[self.after] > 0) & among
        self._pairs: Integers = self._both.sum(axis=0)
        self.paired: Flags = self._pairs > 0
        self.tasks = int(self.paired.sum())
        self.rate = self.measure.is_rate(metric)
        self._yes_or_no = self.measure.unit_counts and baseline_factor == 1

        # These have an entry for each pair of variants and each task that both of them have a value for.
        pair, self._task = np.nonzero(self._both)
        self.old = self.measure[np.take(self.before, pair), self._task].times(baseline_factor)
        self.new = self.measure[np.take(self.after, pair), self._task]
        self.exact = all(side.is_exact(metric, scripted=scripted) for side in (self.old, self.new))

        self.old_means, self.new_means = self._by_task(self.old.mean), self._by_task(self.new.mean)
        self.differences = subtract(self.new_means, self.old_means)
        self.sample = Sample.of(self.differences, cells.clusters[self.paired])

    @cached_property
    def suite(self) -> SuiteDifference:
        return SuiteDifference.of(self.old, self.new, 1 / (self.tasks * self._pairs[self._task]), rate=self.rate)

    def estimate(self, level: float = ALPHA, scopes: Sequence[Scope] = SCOPES) -> Estimate:
        if not self.tasks:
            return Estimate(self.metric, 0, self.exact)
        means = float(self.old_means.mean()), float(self.new_means.mean())
        none = math.nan, math.nan
        general = self.interval("general", level) if "general" in scopes else none
        suite = self.interval("suite", level) if "suite" in scopes and not self.exact else none
        return Estimate(self.metric, self.tasks, self.exact, *means, self.sample.mean, *general, *suite)

    def interval(self, scope: Scope, level: float) -> tuple[float, float]:
        low, high = map(float, self.suite.interval(level)) if scope == "suite" else self._general_interval(level)
        return (max(low, -1), min(high, 1)) if self.metric.proportion else (low, high)

    def _general_interval(self, level: float) -> tuple[float, float]:
        if not self.rate:
            return amount_interval(self.sample, float(np.abs(self.old_means).mean()), level)
        if self._yes_or_no and self.trials == (len(self.sample), len(self.sample)):
            gained, lost = int((self.differences > 0).sum()), int((self.differences < 0).sum())
            return yes_no_interval(gained, lost, self.tasks, level)
        return rate_interval(self.sample, level)

    @property
    def both_zero(self) -> bool:
        """Whether a rate of success is 0 on both sides, and so has no room to fall."""
        return self.metric.proportion and self.metric.sign > 0 and not (self.old.total.any() or self.new.total.any())

    @cached_property
    def rounds(self) -> tuple[int, int]:
        """Under stop=decided, the repeats that the variant has had, and the most that it could have."""
        most = self.cells.max_repeats
        if not most[self.after].any():
            return 0, 0
        return int(self.cells.trials[self.after].max(axis=1).min()), int(most[self.after].max())

    @property
    def repeats(self) -> float:
        """The mean number of trials of one variant on one task."""
        return sum(self.trials) / (2 * len(self._task))

    @property
    def trials(self) -> tuple[int, int]:
        """How many trials of the baseline, and of the variant, went into the differences."""
        return int(self.old.count.sum()), int(self.new.count.sum())

    @cached_property
    def lost(self) -> Flags:
        """Tasks that the baseline ran and that the variant was given but could not run."""
        ran = self.cells.ran
        return np.asarray((ran[self.before] & ~ran[self.after] & (self.cells.trials[self.after] > 0)).any(axis=0))

    @cached_property
    def dropped(self) -> Flags:
        """The lost tasks that the variant does not support. The others had errors, or no situation."""
        return self._run_only_by(self.before, self.after)

    @cached_property
    def not_arisen(self) -> Flags:
        """The lost tasks whose situation does not arise under the variant. They show neither a loss nor a gain."""
        return np.asarray(self.lost & ~self.dropped & self.cells.no_situation[self.after].any(axis=0))

    @cached_property
    def gained(self) -> Flags:
        """Tasks that the variant passed and the baseline does not support."""
        passed = self.cells.measures.get("passed", self.measure).total[self.after].any(axis=0)
        return np.asarray(self._run_only_by(self.after, self.before) & passed)

    @cached_property
    def mixed_graders(self) -> Flags:
        """Tasks whose compared trials were not all graded by the same grader."""
        lowest, highest = self.cells.graders
        low, high = np.fmin(lowest[self.before], lowest[self.after]), np.fmax(highest[self.before], highest[self.after])
        return np.asarray(((low < high) & self._both).any(axis=0))

    @cached_property
    def absent(self) -> Flags:
        """Tasks that the baseline ran and of which the variant has no trial. Its failures may have been dropped."""
        return np.asarray((self.cells.ran[self.before] & (self.cells.trials[self.after] == 0)).any(axis=0))

    @cached_property
    def unmeasured(self) -> Flags:
        """Tasks that both ran, but only one with a value. A trial without a cost may have been the most expensive."""
        ran, known = self.cells.ran, self.measure.count > 0
        uneven = ran[self.before] & ran[self.after] & (known[self.before] != known[self.after])
        return np.asarray(uneven.any(axis=0) & (not self.metric.occasional))

    @property
    def looks(self) -> int:
        """How many looks added to the paired tasks, from the first at which both sides had any.

        The baseline runs again beside each variant that joins. That is no further look at the other variants.
        """
        added = self.cells.looks
        old, new = (
            {look for look in added if (added[look][rows] & self._both).any()} for rows in (self.before, self.after)
        )
        if not new:
            return 0
        seen, joinings = np.zeros(len(self.cells.variants), dtype=bool), set()
        for look in sorted(added):
            if (added[look].any(axis=1) & ~seen).any():
                joinings.add(look)
            seen |= added[look].any(axis=1)
        return len({max(look, min(old), min(new)) for look in (old - joinings) | new})

    @property
    def within(self) -> float:
        """The variance of the mean difference that comes from repeats that disagree."""
        of_means = self.old.variance / self.old.count + self.new.variance / self.new.count
        return float((of_means / (self.tasks * self._pairs[self._task]) ** 2).sum())

    def _run_only_by(self, rows: list[int], others: list[int]) -> Flags:
        ran, is_lacking = self.cells.ran, self.cells.unsupported > self.cells.no_situation
        return np.asarray((ran[rows] & ~ran[others] & is_lacking[others]).any(axis=0))

    def _by_task(self, values: Reals) -> Reals:
        return np.asarray(np.bincount(self._task, values, len(self.paired))[self.paired] / self._pairs[self.paired])
