"""The verdict on each of a family of comparisons."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from evalkit.analysis.cells import Cells, Flags
from evalkit.analysis.inference import ALPHA, fewest_clusters, holm, look_penalty, paired_p
from evalkit.analysis.metrics import PASSED, Metric
from evalkit.analysis.pairing import Estimate, Pairing, Pairs
from evalkit.errors import EvalkitError

Verdict = Literal["better", "worse", "no_worse", "inconclusive"]

SCRIPTS = ("scripted", "replay")


@dataclass(frozen=True)
class Question:
    metric: Metric
    margin: float | None = None  # the largest loss that still counts as no worse
    effect: float | None = None  # the difference to plan a larger study for

    def __post_init__(self) -> None:
        for name, value in {"margin": self.margin, "effect": self.effect}.items():
            if value is not None and not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
                raise EvalkitError(f"The {name} must be a number above 0, in the unit of the metric; not {value!r}.")
            if value is not None and self.metric.proportion and value >= 1:
                raise EvalkitError(f"The {name} for {self.metric.name} is a fraction: write 0.05 for 5 points.")


@dataclass(frozen=True)
class Contrast:
    variant: str
    baseline: str
    pairs: Pairs
    scripted: bool = False
    reworded: bool = False  # nothing but prose differs

    @property
    def unreadable(self) -> bool:
        return self.scripted and self.reworded


@dataclass(frozen=True)
class Plan:
    detectable: float
    effect: float
    tasks: int
    repeats: int | None


@dataclass
class Comparison:
    contrast: Contrast
    estimate: Estimate
    margin: float | None
    clusters: int
    trials: tuple[int, int]  # each of these pairs is (baseline, variant)
    errors: tuple[int, int]
    unsupported: tuple[int, int]
    left_out: tuple[int, int]  # for whatever reason: those two, no value, or no counterpart
    lost: list[str]  # these three are tasks, as in Pairing
    absent: list[str]
    unmeasured: list[str]
    looks: int
    p: float = math.nan
    p_adjusted: float = math.nan
    shown: Verdict = "inconclusive"  # by the tasks that both ran
    plan: Plan | None = None
    fixed: list[str] = field(default_factory=list)
    broke: list[str] = field(default_factory=list)
    costs: list[Estimate] = field(default_factory=list)
    passes_less: Estimate | None = None  # a clear fall in the pass rate, when the verdict is on another metric

    @property
    def verdict(self) -> Verdict:
        return "inconclusive" if self.contrast.unreadable or self.blocked else self.shown

    @property
    def blocked(self) -> bool:
        """A gain on some tasks is no reason to ship while others are unaccounted for."""
        return bool(self.lost or self.absent or self.unmeasured) and self.shown != "worse"

    @property
    def broke_scripts(self) -> bool:
        """A script makes the same calls each time, so one task that it stops passing is a fault, not chance."""
        return self.contrast.scripted and not self.contrast.reworded and bool(self.broke)


def judge(
    cells: Cells, question: Question, contrasts: Sequence[Contrast], costs: Sequence[Metric] = ()
) -> list[Comparison]:
    """Compare on the cells' first metric. `costs` are estimated beside it, with no verdict."""
    pairings = [Pairing(cells, question.metric, contrast.pairs) for contrast in contrasts]
    comparisons = [_describe(*both, question, costs) for both in zip(contrasts, pairings, strict=True)]
    family = [(item, pairing) for item, pairing in zip(comparisons, pairings, strict=True) if pairing.tasks]

    for item, pairing in family:
        item.p = paired_p(pairing.sample)
    adjusted = holm([item.p * look_penalty(item.looks) for item, _ in family]) if family else []
    for (item, _), p_adjusted in zip(family, adjusted, strict=True):
        item.p_adjusted, estimate = p_adjusted, item.estimate
        if p_adjusted <= ALPHA and not estimate.low <= 0 <= estimate.high:
            item.shown = "better" if estimate.difference * question.metric.sign > 0 else "worse"
    if question.margin is not None:
        _mark_no_worse(family, question.margin)
    for item, pairing in family:
        if item.shown == "inconclusive" and item.clusters > 1 and not item.contrast.unreadable:
            item.plan = _plan(item, pairing, question, ALPHA / len(family) / look_penalty(item.looks))
    return comparisons


def _describe(contrast: Contrast, pairing: Pairing, question: Question, costs: Sequence[Metric]) -> Comparison:
    cells, used = pairing.cells, pairing.trials
    errors, unsupported, trials = (
        (int(counts[pairing.before].sum()), int(counts[pairing.after].sum()))
        for counts in (cells.errors, cells.unsupported, cells.trials)
    )
    item = Comparison(
        contrast=contrast,
        estimate=pairing.estimate(),
        margin=question.margin,
        clusters=len(pairing.sample),
        trials=used,
        errors=errors,
        unsupported=unsupported,
        left_out=(trials[0] - used[0], trials[1] - used[1]),
        lost=cells.names(pairing.lost),
        absent=cells.names(pairing.absent),
        unmeasured=cells.names(pairing.unmeasured),
        looks=pairing.looks,
    )
    if "passed" in cells.measures:
        passes = pairing if question.metric == PASSED else Pairing(cells, PASSED, contrast.pairs)
        change = np.zeros(len(cells.tasks))
        change[passes.paired] = passes.differences.round(9)
        item.fixed, item.broke = cells.names(change > 0.5), cells.names(change < -0.5)
        if question.metric.name != "passed" and not contrast.unreadable and (rate := passes.estimate()).high < 0:
            item.passes_less = rate
    if not contrast.unreadable:
        estimates = (Pairing(cells, metric, contrast.pairs).estimate() for metric in costs)
        item.costs = [estimate for estimate in estimates if estimate.tasks]
    return item


def _mark_no_worse(family: list[tuple[Comparison, Pairing]], margin: float) -> None:
    """Holm's steps again, on intervals: each variant that clears the margin lowers the bar for the rest."""

    def clears(item: Comparison, pairing: Pairing, among: int) -> bool:
        alpha = ALPHA / among / look_penalty(item.looks)
        worst = min(end * pairing.metric.sign for end in pairing.interval(alpha))
        return worst > -margin and item.clusters >= fewest_clusters(alpha)

    remaining = family
    while cleared := [item for item, pairing in remaining if clears(item, pairing, len(remaining))]:
        for item in cleared:
            item.shown = "better" if item.shown == "better" else "no_worse"
        remaining = [entry for entry in remaining if not any(entry[0] is item for item in cleared)]


def _plan(item: Comparison, pairing: Pairing, question: Question, alpha: float) -> Plan | None:
    usual = 0.1 if question.metric.proportion else 0.1 * abs(item.estimate.baseline_mean or item.estimate.variant_mean)
    effect = question.effect or question.margin or usual
    if not effect:
        return None
    noise = pairing.noise(alpha)
    return Plan(noise.detectable(), effect, noise.tasks_needed(effect), noise.repeats_needed(effect))


def pass_k(cells: Cells, rows: Sequence[int]) -> tuple[int, list[float]]:
    """The usual number of repeats k, and by row the chance that k tries of a task all pass, on the same tasks."""
    count, passes = cells.measures["passed"].count[list(rows)], cells.measures["passed"].total[list(rows)]
    fewest = count.min(axis=0)
    if not fewest.any():
        return 0, [math.nan] * len(rows)
    k = int(np.median(fewest[fewest > 0]))
    enough: Flags = fewest >= k
    count, passes = count[:, enough], passes[:, enough]
    chance = np.ones(count.shape)
    for drawn in range(k):  # C(passes, k) / C(count, k)
        chance *= np.maximum(passes - drawn, 0) / (count - drawn)
    return k, chance.mean(axis=1).tolist()
