"""One variant against its baseline: what is compared, on what, the figures, and a verdict in each of the two scopes."""

import math
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from evalkit.analysis.metrics import Metric, number
from evalkit.analysis.stats.cells import Cells
from evalkit.analysis.stats.inference import ALPHA, look_penalty, round_level
from evalkit.analysis.stats.pairing import Estimate, Pairs, Scope
from evalkit.analysis.stats.power import Advice
from evalkit.errors import EvalkitError

Verdict = Literal["better", "worse", "no_worse", "inconclusive"]

SCRIPTS = ("scripted", "replay")


@dataclass(frozen=True)
class Contrast:
    """What to compare."""

    variant: str
    baseline: str
    pairs: Pairs
    scripted: bool = False
    reworded: bool = False  # nothing but prose differs
    earlier_looks: int = 0  # at the same held-out tasks, by other searches in the store
    slices: int = 1  # the parts of the trials in which it is made, as by tag. They share the chance of a false verdict.

    @property
    def unreadable(self) -> bool:
        return self.scripted and self.reworded


@dataclass
class Ruling:
    """The test and the verdict in one scope."""

    p: float = math.nan
    p_adjusted: float = math.nan
    shown: Verdict = "inconclusive"  # by the paired tasks alone
    verdict: Verdict = "inconclusive"  # the same, unless something rules it out
    advice: Advice | None = None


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
    unread: tuple[int, int]
    cached: tuple[int, int]
    redrawn: tuple[int, int]  # trials with a redraw that the agent may have caused
    lost: list[str]  # these six are tasks, as in Pairing
    dropped: list[str]
    gained: list[str]
    absent: list[str]
    unmeasured: list[str]
    mixed_graders: list[str]
    looks: int
    rounds: tuple[int, int]  # under stop=decided, those that have run and the most that could; otherwise the most is 0
    suite: Ruling = field(default_factory=Ruling)
    general: Ruling = field(default_factory=Ruling)
    fixed: list[str] = field(default_factory=list)  # the pass rate moved by more than a half
    broke: list[str] = field(default_factory=list)
    suite_fixed: list[str] = field(default_factory=list)  # it moved by more than chance explains
    suite_broke: list[str] = field(default_factory=list)
    never_passed: bool = False  # neither side passed a trial
    costs: list[Estimate] = field(default_factory=list)
    passes: "Comparison | None" = None  # the same contrast on the pass rate, when this one is on another metric
    if_read: "Comparison | None" = None  # the same with unread answers as passes, when that changes a verdict
    if_not_redrawn: "Comparison | None" = None  # the same with those redraws as failures, when that withholds it
    steady: bool = False  # a model gave every repeat of a task the same outcome
    retried: tuple[int, int] = (0, 0)  # attempts that ended in error and were run again; only a store knows
    presentation_bytes: tuple[float, float] | None = None  # only a store knows

    @property
    def metric(self) -> Metric:
        return self.estimate.metric

    def ruling(self, scope: Scope) -> Ruling:
        return self.suite if scope == "suite" else self.general

    @property
    def level(self) -> float:
        """The chance of a false verdict that this look and round may spend, before Holm's method."""
        return round_level(ALPHA / look_penalty(max(self.looks, 1)), *self.rounds) / self.contrast.slices

    @property
    def measured(self) -> bool:
        """Whether its figures may be shown."""
        return bool(self.estimate.tasks) and not self.contrast.unreadable and not self.mixed_graders

    @property
    def unpaired(self) -> bool:
        """A gain on some tasks is no reason to ship while others are unaccounted for."""
        return bool(self.lost or self.absent or self.unmeasured)

    @property
    def worse(self) -> bool:
        """In either scope."""
        return "worse" in (self.suite.verdict, self.general.verdict)

    @property
    def passes_less(self) -> bool:
        return self.passes is not None and self.passes.worse

    @property
    def broke_scripts(self) -> bool:
        """A script makes the same calls each time, so one task that it stops passing is a fault, not chance."""
        return self.contrast.scripted and self.measured and bool(self.broke)

    @property
    def script_losses(self) -> list[str]:
        """Tasks that a script passed or ran under the baseline, and no longer does."""
        broke = self.broke if self.broke_scripts else []
        return sorted({*self.dropped, *self.suite_broke, *broke}) if self.contrast.scripted else []

    @property
    def script_gains(self) -> list[str]:
        return sorted({*self.gained, *self.suite_fixed}) if self.contrast.scripted else []

    @property
    def hangs_on_redraws(self) -> bool:
        return (self.passes or self).if_not_redrawn is not None

    @property
    def is_cached(self) -> bool:
        """Whether a cache answered most repeats."""
        return sum(self.cached) > sum(self.trials) - 2 * self.estimate.tasks * len(self.contrast.pairs)

    @property
    def gains_from_repeats(self) -> bool:
        """Steady outcomes tell nothing new, except that a margin needs enough of them."""
        if self.contrast.scripted or self.is_cached:
            return False
        return not self.steady or self.margin is not None or self.hangs_on_redraws


_WIDEST_MARGIN = 3  # times the mean of a token count, a time or a cost


@dataclass(frozen=True)
class Criteria:
    metric: Metric
    margin: float | None = None  # the largest loss that still counts as no worse
    effect: float | None = None  # the difference to plan a larger study for

    def __post_init__(self) -> None:
        for name, value in {"margin": self.margin, "effect": self.effect}.items():
            if value is None:
                continue
            if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
                raise EvalkitError(f"The {name} must be a number above 0, in the unit of the metric; not {value!r}.")
            if self.metric.proportion and value >= 1:
                raise EvalkitError(f"The {name} for {self.metric.name} is a fraction: write 0.05 for 5 points.")
            if self.metric.whole_unit and value < 1:
                raise EvalkitError(
                    f"The {name} for {self.metric.name} is in {self.metric.whole_unit}, and {value:g} is less than "
                    f"one. It is not a share: for 5% of 2,000 {self.metric.whole_unit}, write 100."
                )

    def refuse_wide_margin(self, cells: Cells) -> None:
        """Such a margin was meant as a share or in another unit, and would let any variant pass."""
        measure = cells.measures[self.metric.name]
        if self.margin is None or not self.metric.continuous or not measure.count[0].any():
            return
        mean = abs(measure.total[0].sum() / measure.count[0].sum())
        if mean and self.margin > _WIDEST_MARGIN * mean:
            raise EvalkitError(
                f"A margin of {self.metric.size(self.margin)} is {number(self.margin / mean)} times the baseline's "
                f"mean {self.metric.label}. It is in the metric's own unit: for 5%, write {0.05 * mean:.2g}."
            )
