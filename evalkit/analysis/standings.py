"""The rules of the decision: how close each variant is to being shipped, over every agent that ran it."""

import math
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from enum import IntEnum, auto
from functools import cached_property

import numpy as np

from evalkit.analysis import words
from evalkit.analysis.objections import Objection
from evalkit.analysis.stats.cells import Cells
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.inference import ALPHA, FEW_TASKS
from evalkit.analysis.stats.pairing import Estimate, Pairing
from evalkit.analysis.summary import COST_WHEN_PASSING, main_cost_name

_SMALLEST_GAIN = 0.05  # of a rate, or as a share of an amount. Wordings that mean the same differ by less.
_TO_JUDGE_A_SUITE = 20  # trials
_HARDLY, _TOO_HARD, _TOO_EASY = 0.25, 0.1, 0.95
_LARGEST_LOSS_TO_WEIGH = 0.1  # where more of the pass rate is in doubt, a gain elsewhere is not worth weighing yet


class Standing(IntEnum):
    """From the furthest to the closest."""

    HARMFUL = auto()  # worse, or it loses tasks
    FALSE_SAVING = auto()  # what it saves, it saves by failing
    FAILS_GATE = auto()
    UNSEEN = auto()  # it reached the model just as the baseline did
    UNSOUND = auto()  # something must be mended before its figures mean anything
    NEEDS_MODEL = auto()  # only scripts ran, and its presentation differs
    OPEN = auto()
    NARROW = auto()  # its gain is tiny, or rests on few tasks
    OPPOSED = auto()  # it gains, but there is an objection
    TRADE_OFF = auto()  # it gains on another metric, and its pass rate may be lower
    NO_WORSE = auto()
    CHEAPER = auto()  # and no worse
    BETTER = auto()


@dataclass(frozen=True)
class Case:
    """One variant against the baseline under one agent, with all else that bears on shipping it."""

    item: Comparison
    cells: Cells
    agent_name: str = ""  # empty where there is one agent
    changes_presentation: bool = False
    unseen: bool = False
    objections: Sequence[Objection] = ()
    notes: Sequence[str] = ()
    changes_nothing: bool = False  # its only change is to results, and none of them changed

    @property
    def variant(self) -> str:
        return self.item.contrast.variant

    @property
    def under(self) -> str:
        return f" under {self.agent_name}" if self.agent_name else ""

    def objection(self, *kinds: str) -> Objection | None:
        """The first of these kinds, in their order."""
        return next((each for kind in kinds for each in self.objections if each.kind == kind), None)

    @cached_property
    def narrowness(self) -> str:
        return narrowness(self.item, self.cells)

    @cached_property
    def saving(self) -> float:
        """The share of its main cost that it saves; 0 if that is tiny or may be chance."""
        share = _saved_share(self.item, self.cells)
        return share if share >= _SMALLEST_GAIN or self.item.contrast.scripted else 0

    @cached_property
    def false_saving(self) -> str:
        return false_saving(self.item, self.cells)

    @property
    def largest_loss(self) -> float:
        """Of pass rate, that the 95% interval leaves possible."""
        estimate = (self.item.passes or self.item).estimate
        return max(0, -(estimate.difference if estimate.exact else estimate.suite_low))

    @property
    def hangs_on_unread_answers(self) -> bool:
        passes = self.item.passes or self.item
        return passes.if_read is not None and passes.if_read.suite.verdict != passes.suite.verdict

    @property
    def had_enough_trials(self) -> bool:
        """Whether the study would have detected a gain of the size that it was asked about."""
        advice = self.item.suite.advice
        if self.item.steady and not self.item.gains_from_repeats and not self.unfit_suite:
            return True
        return self.item.margin is None and advice is not None and advice.detectable <= advice.effect

    @cached_property
    def unfit_suite(self) -> str:
        """Why these tasks cannot tell the two apart, however often they run. Empty if they may."""
        item, rows = self.item.passes or self.item, list(self.item.contrast.pairs[0])
        if (
            item.contrast.scripted
            or not item.measured
            or item.metric.name != "passed"
            or sum(item.trials) < _TO_JUDGE_A_SUITE
        ):
            return ""
        rates, passed = (item.estimate.baseline_mean, item.estimate.variant_mean), self.cells.measures["passed"][rows]
        passes = f"{passed.total.sum():,.0f} of {words.count(int(passed.count.sum()), 'trial')} passed"
        if (used := self.cells.measures.get("used_tool")) and max(rates) < 0.5:
            calls, trials = used[rows].total.sum(), used[rows].count.sum()
            if calls < _HARDLY * trials:
                mend = "Use tasks that need it, or a model that calls tools."
                return f"The tool was called in only {calls:,.0f} of {trials:,} trials. {mend}"
        if max(rates) <= _TOO_HARD:
            return f"Only {passes}: the tasks are too hard to show a difference. Add easier ones."
        if min(rates) >= _TOO_EASY and item.margin is None and not self.item.passes:
            return (
                f"{passes}: the tasks are too easy to show a gain. Add harder ones, or give a margin to show no loss."
            )
        return ""

    @cached_property
    def standing(self) -> Standing:
        item = self.item
        if item.mixed_graders or self.objection("unsound"):
            return Standing.UNSOUND
        if self.unseen or self.changes_nothing:
            return Standing.UNSEEN
        if item.contrast.unreadable:
            return Standing.NEEDS_MODEL
        is_loss = (item.worse or item.script_losses) and item.suite.verdict != "no_worse"
        if is_loss or item.dropped or item.passes_less or self.objection("critical"):
            return Standing.HARMFUL
        if not item.measured or item.unpaired or item.never_passed or self.hangs_on_unread_answers:
            return Standing.UNSOUND
        if item.contrast.scripted and self.changes_presentation:
            return Standing.NEEDS_MODEL
        standing = self.by_figures
        if standing > Standing.NARROW and (item.passes or item).suite.verdict != "better" and self.false_saving:
            return Standing.FALSE_SAVING
        if self.objection("harm") and standing <= Standing.NARROW:
            return Standing.HARMFUL
        return Standing.OPPOSED if self.objections and standing > Standing.NARROW else standing

    @cached_property
    def by_figures(self) -> Standing:
        """Its standing if nothing else spoke against it."""
        item, verdict = self.item, self.item.suite.verdict
        if item.passes and item.passes.suite.verdict == "inconclusive":  # the verdict is on another metric
            if verdict != "better":
                return Standing.OPEN
            return Standing.NARROW if self.narrowness else Standing.TRADE_OFF
        if verdict == "better" and not self.narrowness:
            return Standing.BETTER
        if verdict == "no_worse" or (verdict == "better" and item.margin is not None):
            return Standing.CHEAPER if self.saving and not item.passes else Standing.NO_WORSE
        if verdict == "better":
            return Standing.CHEAPER if self.saving and not item.passes else Standing.NARROW
        if not item.passes and item.margin is None and self.saving and self.largest_loss <= _LARGEST_LOSS_TO_WEIGH:
            return Standing.TRADE_OFF
        return Standing.OPEN


@dataclass(frozen=True)
class Candidate:
    """A variant, over every agent that ran it."""

    standing: Standing
    case: Case  # the one that settles its standing
    cases: list[Case]

    @property
    def variant(self) -> str:
        return self.case.variant

    @property
    def gains(self) -> list[Case]:
        return [case for case in self.cases if case.standing == Standing.BETTER]


def candidates(cases: Iterable[Case], failing_gate: Collection[str] = ()) -> list[Candidate]:
    """The closest to being shipped come first."""
    by_variant: dict[str, list[Case]] = {}
    for case in cases:
        by_variant.setdefault(case.variant, []).append(case)
    found = [_candidate(own, variant in failing_gate) for variant, own in by_variant.items()]
    return sorted(found, key=_closeness, reverse=True)


def _candidate(cases: list[Case], fails_gate: bool) -> Candidate:
    """One presentation is shipped to every agent, so the agent under which it does worst decides."""
    telling = [case for case in cases if case.standing not in (Standing.UNSEEN, Standing.NEEDS_MODEL)] or cases
    best = max(telling, key=lambda case: (case.standing, _gain(case)))
    if best.standing == Standing.BETTER:  # it need not gain under every agent
        telling = [case for case in telling if not _loses_little(case)]
    worst = min(telling, key=lambda case: case.standing)
    case = best if worst.standing >= Standing.NO_WORSE else worst
    is_stopped = fails_gate and case.standing >= Standing.TRADE_OFF
    return Candidate(Standing.FAILS_GATE if is_stopped else case.standing, case, cases)


def _loses_little(case: Case) -> bool:
    is_undecided = case.standing in (Standing.OPEN, Standing.NARROW, Standing.TRADE_OFF) and not case.objections
    is_on_pass_rate = case.item.metric.name == "passed" and case.item.margin is None
    return is_undecided and is_on_pass_rate and case.largest_loss <= _LARGEST_LOSS_TO_WEIGH


def _closeness(candidate: Candidate) -> tuple[Standing, float]:
    if candidate.standing in (Standing.CHEAPER, Standing.TRADE_OFF):
        return candidate.standing, candidate.case.saving
    return candidate.standing, sum(map(_gain, candidate.cases)) / len(candidate.cases)


def _gain(case: Case) -> float:
    return case.item.estimate.difference * case.item.metric.sign if case.item.measured else 0


def narrowness(item: Comparison, cells: Cells) -> str:
    """Why a gain is not broad, as in "rests on 1 task (t03)". Empty for a broad one, and for a script's facts."""
    from scipy.special import bdtr

    if item.estimate.exact:
        return ""
    metric, pairing = item.metric, Pairing(cells, item.metric, item.contrast.pairs)
    gains, tasks = pairing.differences * metric.sign, np.flatnonzero(pairing.paired)
    order = np.argsort(-gains, kind="stable")
    for few in range(1, FEW_TASKS + 1):
        if gains[order[few:]].sum() <= 1e-9 * gains.max():
            names = [cells.tasks[task] for task in tasks[order[:few]]]
            return f"rests on {words.count(few, 'task')} ({words.listing(names)})"
    if not (pairing.old.variance.any() or pairing.new.variance.any()):  # then only the tasks are evidence
        rose, fell = int((gains > 0).sum()), int((gains < 0).sum())
        if bdtr(fell, rose + fell, 0.5) > ALPHA:
            return f"rests on {words.count(rose, 'task')}" + (f", against {fell:,} that it loses" if fell else "")
    if round(gains.mean() - _SMALLEST_GAIN * (1 if metric.proportion else abs(item.estimate.baseline_mean)), 9) < 0:
        return f"is only {metric.size(gains.mean())}"
    return ""


def main_cost(item: Comparison) -> Estimate | None:
    name = main_cost_name(item.metric, scripted=item.contrast.scripted)
    estimates = [item.estimate, *item.costs] if item.measured else []
    return next((each for each in estimates if each.metric.name == name and each.metric.better == "lower"), None)


def _saved_share(item: Comparison, cells: Cells) -> float:
    """Of its main cost; 0 unless the saving is more than chance explains, at this look."""
    cost = main_cost(item)
    if cost is None or not cost.baseline_mean > 0:
        return 0
    high = cost.difference if cost.exact else cost.suite_high
    if high < 0 and item.looks > 1 and not cost.exact:
        high = Pairing(cells, cost.metric, item.contrast.pairs).interval("suite", item.level)[1]
    return -cost.difference / cost.baseline_mean if high < 0 else 0


def false_saving(item: Comparison, cells: Cells) -> str:
    """A warning, if less than half of a saving is left among passing trials. An agent that gives up spends little."""
    cost, share = main_cost(item), _saved_share(item, cells)
    if not cost or not share or COST_WHEN_PASSING not in cells.measures:
        return ""
    ((old, new),) = item.contrast.pairs
    passed, spent = cells.measures["passed"], cells.measures[COST_WHEN_PASSING]
    both = (spent.count[old] > 0) & (spent.count[new] > 0)
    before, after = spent.mean[old, both].sum(), spent.mean[new, both].sum()
    change = float(after / before - 1) if before > 0 else math.nan
    if (passed.total[new] == passed.count[new]).all() or -change >= share / 2:
        return ""
    text = f"Its saving of {share:.0%} of {cost.metric.label} comes mostly from trials that failed or gave up"
    if math.isnan(change):
        return f"{text}: there is no task that both passed."
    return f"{text}: among passing trials the change is {words.signed_share(change)}."
