"""One metric's differences, task by task, between variants and their counterparts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.cells import Cells, Flags, Integers, Reals, ratio
from evalkit.analysis.inference import ALPHA, Sample, amount_interval, rate_interval, yes_no_interval
from evalkit.analysis.metrics import OCCASIONAL, Metric
from evalkit.analysis.power import Noise

Pairs = Sequence[tuple[int, int]]  # rows of Cells: (baseline, variant). An axis of a factorial has several.


@dataclass(frozen=True)
class Estimate:
    metric: Metric
    tasks: int
    baseline_mean: float = math.nan
    variant_mean: float = math.nan
    difference: float = math.nan
    low: float = math.nan
    high: float = math.nan


class Pairing:
    def __init__(self, cells: Cells, metric: Metric, pairs: Pairs) -> None:
        self.cells, self.metric, self.measure = cells, metric, cells.measures[metric.name]
        self.before, self.after = (list(rows) for rows in zip(*pairs, strict=True))
        count = self.measure.count
        self._both: Flags = (count[self.before] > 0) & (count[self.after] > 0)
        self._pairs: Integers = self._both.sum(axis=0)
        self.paired: Flags = self._pairs > 0
        self.tasks = int(self.paired.sum())
        self.rate = metric.proportion or (self.measure.unit_counts and not metric.continuous)

        self._old, self._new = (
            self._by_task(self.measure.mean[self.before]),
            self._by_task(self.measure.mean[self.after]),
        )
        self.differences = self._new - self._old
        # Sums taken in another order differ in their last bits, and a sign test would count that.
        self.differences[np.abs(self.differences) <= 1e-12 * np.abs(self._old)] = 0
        self.sample = Sample.of(self.differences, cells.clusters[self.paired])

    def estimate(self) -> Estimate:
        if not self.tasks:
            return Estimate(self.metric, 0)
        means = float(self._old.mean()), float(self._new.mean())
        return Estimate(self.metric, self.tasks, *means, self.sample.mean, *self.interval(ALPHA))

    def interval(self, alpha: float) -> tuple[float, float]:
        if not self.rate:
            return amount_interval(self.sample, float(np.abs(self._old).mean()), alpha)
        if self.measure.unit_counts and self.trials == (len(self.sample), len(self.sample)):
            gained, lost = int((self.differences > 0).sum()), int((self.differences < 0).sum())
            return yes_no_interval(gained, lost, self.tasks, alpha)
        low, high = rate_interval(self.sample, alpha)
        return (max(low, -1), min(high, 1)) if self.metric.proportion else (low, high)

    @property
    def trials(self) -> tuple[int, int]:
        """Those of the baseline and of the variant that went into the differences."""
        count = self.measure.count
        return int((count[self.before] * self._both).sum()), int((count[self.after] * self._both).sum())

    @property
    def lost(self) -> Flags:
        """Tasks that the baseline ran and that the variant was given but could not run."""
        ran = self.cells.ran
        return np.asarray((ran[self.before] & ~ran[self.after] & (self.cells.trials[self.after] > 0)).any(axis=0))

    @property
    def absent(self) -> Flags:
        """Tasks that the baseline ran and of which the variant has no trial. Its failures may have been dropped."""
        return np.asarray((self.cells.ran[self.before] & (self.cells.trials[self.after] == 0)).any(axis=0))

    @property
    def unmeasured(self) -> Flags:
        """Tasks that both ran, but only one with a known value. What went wrong there may have been the dearest."""
        ran, known = self.cells.ran, self.measure.count > 0
        uneven = ran[self.before] & ran[self.after] & (known[self.before] != known[self.after])
        return np.asarray(uneven.any(axis=0) & (self.metric.name not in OCCASIONAL))

    @property
    def looks(self) -> int:
        """How many looks added to the paired tasks, from the first at which both sides had any."""
        old, new = (
            {look for look, added in self.cells.looks.items() if (added[rows] & self._both).any()}
            for rows in (self.before, self.after)
        )
        return len({max(look, min(old), min(new)) for look in old | new})

    def noise(self, alpha: float) -> Noise:
        """Only for the first metric of the cells, with two clusters or more."""
        clusters, count = len(self.sample), self.measure.count
        spread = ratio(np.maximum(self.cells.squares - self.measure.total * self.measure.mean, 0), count - 1)
        of_mean = np.nan_to_num(ratio(spread, count))
        within = (self._by_task(of_mean[self.before] + of_mean[self.after]) / self._pairs[self.paired]).sum()
        variance = clusters * self.sample.error**2
        deviation = np.abs(self.sample.sums / self.sample.sizes - self.sample.mean).max()
        return Noise(
            tasks=self.tasks,
            clusters=clusters,
            repeats=sum(self.trials) / (2 * int(self._pairs.sum())),
            variance=variance,
            within=min(float(clusters * within / self.tasks**2), variance),
            padding=2 if self.rate else float((2 * deviation) ** 2 or np.abs(self._old).mean() ** 2),
            rate=self.rate,
            alpha=alpha,
        )

    def _by_task(self, values: Reals) -> Reals:
        return np.asarray(np.where(self._both, values, 0).sum(axis=0)[self.paired] / self._pairs[self.paired])
