"""One variant against its baseline: what is compared, the figures, and a verdict in each of the two scopes."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

import numpy as np

from evalkit.analysis.metrics import Metric, number
from evalkit.analysis.stats.cells import Cells, Flags, Integers, Reals
from evalkit.analysis.stats.inference import ALPHA, changed_tasks, look_penalty, round_level
from evalkit.analysis.stats.pairing import Estimate, Pairing, Pairs, Scope
from evalkit.analysis.stats.power import Advice
from evalkit.errors import EvalkitError

Verdict = Literal["better", "worse", "no_worse", "inconclusive"]

USUAL_MARGIN = 0.05  # the loss of a rate that a saving may risk, where the user names no margin
_STEADY_REPEATS = 3
_WIDEST_MARGIN = 3  # times the mean of a token count, a time or a cost


@dataclass(frozen=True)
class Contrast:
    """What to compare."""

    variant: str
    baseline: str
    pairs: Pairs
    scripted: bool = False
    reworded: bool = False  # nothing but prose differs
    earlier_looks: int = 0  # how often other searches have used the same held-out tasks
    slices: int = 1  # how many parts, such as tags, it is tested in. They share the chance of a false verdict.

    @property
    def unreadable(self) -> bool:
        return self.scripted and self.reworded


@dataclass
class ScopeTest:
    """The test and the verdict in one scope."""

    p: float = math.nan
    p_adjusted: float = math.nan
    shown: Verdict = "inconclusive"  # what the paired tasks show
    verdict: Verdict = "inconclusive"  # the same, unless it is withheld or some tasks are unpaired
    advise: Callable[[], Advice | None] | None = None  # only an inconclusive test has advice

    @cached_property
    def advice(self) -> Advice | None:
        """What more trials could show. It is slow to work out, and most comparisons are never asked for it."""
        return self.advise() if self.advise else None


@dataclass(eq=False)
class Comparison:
    """The figures and verdicts of one contrast. `verdicts.py` fills them in, and the rules say what they mean."""

    contrast: Contrast
    pairing: Pairing
    estimate: Estimate
    margin: float | None
    costs: dict[str, Estimate] = field(default_factory=dict)  # by metric, with no verdict
    suite: ScopeTest = field(default_factory=ScopeTest)
    general: ScopeTest = field(default_factory=ScopeTest)
    saving: float = 0  # the share of the main cost that it saves, if that is more than chance explains
    holds: bool = False  # any loss on these tasks is shown to be within the margin, by default the usual one
    passes: "Comparison | None" = None  # the same contrast on the pass rate, when this one is on another metric
    if_read: "Comparison | None" = None  # the same with unread answers as passes, when that changes a verdict
    if_not_redrawn: "Comparison | None" = None  # the same with redraws as failures, when that withholds the verdict
    needs_mocks: bool = False  # the verdict is withheld, since it depends on calls that no mock answered

    @property
    def is_withheld(self) -> bool:
        return self.needs_mocks or self.if_not_redrawn is not None

    def withhold(self) -> None:
        for ruling in (self.suite, self.general):
            ruling.verdict, ruling.advise = "inconclusive", None

    @property
    def metric(self) -> Metric:
        return self.estimate.metric

    @property
    def cells(self) -> Cells:
        return self.pairing.cells

    @property
    def on_passes(self) -> "Comparison":
        """The comparison of the pass rate. Where the trials have none, it is this one."""
        return self.passes or self

    def ruling(self, scope: Scope) -> ScopeTest:
        return self.suite if scope == "suite" else self.general

    def sides(self, counts: Integers) -> tuple[int, int]:
        """The totals of one of the cells' matrices, for the baseline and for the variant."""
        return int(counts[self.pairing.before].sum()), int(counts[self.pairing.after].sum())

    @cached_property
    def looks(self) -> int:
        return self.pairing.looks + self.contrast.earlier_looks

    @cached_property
    def level(self) -> float:
        """The chance of a false verdict that this look and round may spend, before Holm's method."""
        return round_level(ALPHA / look_penalty(max(self.looks, 1)), *self.pairing.rounds) / self.contrast.slices

    @cached_property
    def measured(self) -> bool:
        """Whether its figures may be shown."""
        return bool(self.estimate.tasks) and not self.contrast.unreadable and not self.pairing.mixed_graders.any()

    @cached_property
    def unpaired(self) -> bool:
        """Whether some task has a value on one side only."""
        return bool((self.pairing.lost | self.pairing.absent | self.pairing.unmeasured).any())

    @property
    def worse(self) -> bool:
        """Whether it is worse in either scope."""
        return "worse" in (self.suite.verdict, self.general.verdict)

    @property
    def largest_loss(self) -> float:
        """The worst end of the 95% interval on these tasks, as a loss. It is 0 if no loss is possible."""
        ends = [self.estimate.difference] if self.estimate.exact else self.estimate.interval("suite")
        return float(max(0, *(-end * self.metric.sign for end in ends)))

    @property
    def never_passed(self) -> bool:
        """Whether neither side passed a trial."""
        passed = self.cells.measures.get("passed")
        rows = self.pairing.before + self.pairing.after
        return passed is not None and bool(self.estimate.tasks) and not passed.total[rows][:, self.pairing.paired].any()

    @cached_property
    def changes(self) -> Reals:
        """How far the pass rate of each task moved. It is 0 where that is unknown."""
        passes, changes = self.on_passes.pairing, np.zeros(len(self.cells.tasks))
        if self.on_passes.measured and passes.metric.name == "passed":
            changes[passes.paired] = passes.differences.round(9)
        return changes

    @cached_property
    def surely_changed(self) -> Flags:
        """The tasks whose own pass rate moved by more than chance explains."""
        passes = self.on_passes.pairing
        sure: Flags = self.changes != 0
        if passes.exact or not sure.any():
            return sure
        if len(self.contrast.pairs) > 1 or not passes.measure.unit_counts:
            return np.zeros_like(sure)
        sure[passes.paired] &= changed_tasks(passes.old, passes.new, self.level)
        return sure

    @cached_property
    def steady(self) -> bool:
        """Whether a model gave every repeat of a task the same outcome."""
        old, new = self.pairing.old, self.pairing.new
        if self.metric.name != "passed" or self.contrast.scripted or not self.measured:
            return False
        is_repeated = np.minimum(old.count, new.count).mean() >= _STEADY_REPEATS
        return bool(is_repeated) and not (old.variance.any() or new.variance.any())

    @cached_property
    def is_cached(self) -> bool:
        """Whether a cache answered most repeats."""
        repeated = sum(self.pairing.trials) - 2 * self.estimate.tasks * len(self.contrast.pairs)
        return sum(self.sides(self.cells.cached)) > repeated

    @property
    def gains_from_repeats(self) -> bool:
        """Whether more repeats could change the verdict. If outcomes never vary, they only help to meet a margin."""
        if self.contrast.scripted or self.is_cached:
            return False
        return not self.steady or self.margin is not None or self.on_passes.if_not_redrawn is not None


@dataclass(frozen=True)
class Criteria:
    metric: Metric
    margin: float | None = None  # the largest loss that still counts as no worse
    effect: float | None = None  # the difference to plan a larger study for
    pass_margin: float | None = None  # the margin of the pass rate, when the metric is another
    cost: str | None = None  # the cost that a variant should save, if it is not the usual one

    def main_cost(self, *, scripted: bool) -> str:
        """The cost to save: the metric itself if it is a cost, or else tokens, or for a script its calls."""
        if self.metric.better == "lower":
            return self.metric.name
        return self.cost or ("calls" if scripted else "total_tokens")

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
        """Refuse a margin that would let any variant pass. The user probably meant a share, or another unit."""
        measure = cells.measures[self.metric.name]
        if self.margin is None or not self.metric.continuous or not measure.count[0].any():
            return
        mean = abs(measure.total[0].sum() / measure.count[0].sum())
        if mean and self.margin > _WIDEST_MARGIN * mean:
            raise EvalkitError(
                f"A margin of {self.metric.size(self.margin)} is {number(self.margin / mean)} times the baseline's "
                f"mean {self.metric.label}. It is in the metric's own unit: for 5%, write {0.05 * mean:.2g}."
            )
