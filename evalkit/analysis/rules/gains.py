"""Whether a variant has shown enough to be shipped, and if not, whether more trials could."""

from collections.abc import Iterator

import numpy as np

from evalkit.analysis.rules.cost import UNCOUNTED_SAVINGS, main_cost
from evalkit.analysis.rules.finding import LARGEST_LOSS_TO_WEIGH, SMALLEST_GAIN, Case, Finding, Weight, found
from evalkit.analysis.stats.inference import ALPHA, FEW_TASKS

_TO_JUDGE_A_SUITE = 20  # trials
_HARDLY_USED, _TOO_HARD, _NO_ROOM = 0.25, 0.1, 1 - SMALLEST_GAIN


def broad_gain(case: Case) -> Iterator[Finding]:
    """A gain is a merit unless it is narrow. A narrow one blocks, unless there is another merit or a margin."""
    item = case.item
    if not item.measured or item.suite.shown != "better":
        return
    weight = Weight.NOTE if case.merits or item.margin else Weight.UNPROVEN
    narrow = None if item.estimate.exact else _narrowness(case, weight)
    if not narrow or not case.has("fixes_tag"):
        yield narrow or found("better", Weight.MERIT)


def _narrowness(case: Case, weight: Weight) -> Finding | None:
    from scipy.special import bdtr

    metric, pairing = case.item.metric, case.item.pairing
    gains, tasks = pairing.differences * metric.sign, np.flatnonzero(pairing.paired)
    order = np.argsort(-gains, kind="stable")
    for few in range(1, FEW_TASKS + 1):
        if gains[order[few:]].sum() <= 1e-9 * gains.max():
            return found("few_tasks", weight, tasks=[case.cells.tasks[task] for task in tasks[order[:few]]])
    if not (pairing.old.variance.any() or pairing.new.variance.any()):  # then only the tasks are evidence
        rose, fell = int((gains > 0).sum()), int((gains < 0).sum())
        if bdtr(fell, rose + fell, 0.5) > ALPHA:
            return found("few_tasks", weight, tasks=[case.cells.tasks[task] for task in tasks[order[:rose]]])
    scale = 1 if metric.proportion else abs(case.item.estimate.baseline_mean)
    if round(gains.mean() - SMALLEST_GAIN * scale, 9) < 0:
        return found("small_gain", weight, gain=gains.mean())
    return None


def within_margin(case: Case) -> Iterator[Finding]:
    item = case.item
    if item.measured and (item.suite.shown == "no_worse" or (item.suite.shown == "better" and item.margin)):
        yield found("no_worse", Weight.MERIT)
        if not item.estimate.exact and all(end * item.metric.sign < 0 for end in item.estimate.interval("suite")):
            yield found("loss_within_margin", Weight.NOTE)


def enough_evidence(case: Case) -> Iterator[Finding]:
    item, lead = case.item, case.lead
    if case.has("identical", "needs_model", "passes_less") or (lead and lead.weight <= Weight.RULES_OUT):
        return
    if not case.merits:
        if item.suite.shown != "better":  # or else its gain is narrow, which `broad_gain` has said
            yield _without_merit(case)
        return
    # A merit elsewhere must not be paid for in passes, nor in the metric that was asked about.
    for each in dict.fromkeys([item.on_passes, item]):
        is_shown = each.holds or each.suite.shown == "better" or (each is item and case.has("fixes_tag"))
        if not is_shown and (each is item or each.estimate.tasks):
            is_near = each.metric.proportion and each.largest_loss <= LARGEST_LOSS_TO_WEIGH
            yield found("may_lose", Weight.TRADE_OFF if is_near else Weight.UNPROVEN, compared=each)
            return


def _without_merit(case: Case) -> Finding:
    item = case.item
    dollars = item.costs.get("cost_usd")
    is_cheaper = dollars and dollars.suite_high < 0 and -dollars.difference >= SMALLEST_GAIN * dollars.baseline_mean
    if is_cheaper and item.on_passes.holds and not case.has(*UNCOUNTED_SAVINGS):
        return found("fewer_dollars", Weight.TRADE_OFF, dollars=dollars)
    if unfit := _unfit_suite(case):
        return unfit
    best = max(end * item.metric.sign for end in item.estimate.interval("suite"))
    if item.margin is None and not _may_save(case):
        if item.suite.advice and best < item.suite.advice.effect:
            return found("gain_ruled_out", Weight.NO_GAIN, most=max(best, 0))
        if item.steady:
            return found("no_gain", Weight.NO_GAIN)
    return found("unproven", Weight.UNPROVEN)


def _unfit_suite(case: Case) -> Finding | None:
    """Why these tasks cannot show a gain, however often they run."""
    item = case.item
    if not case.has_passes or item.metric.name != "passed" or sum(item.pairing.trials) < _TO_JUDGE_A_SUITE:
        return None
    highest = max(item.estimate.baseline_mean, item.estimate.variant_mean)
    passed = case.cells.measures["passed"][case.rows]
    if "used_tool" in case.cells.measures and highest < 0.5:
        used = case.cells.measures["used_tool"][case.rows]
        if used.total.sum() < _HARDLY_USED * used.count.sum():
            return found("hardly_used", Weight.UNPROVEN, used=int(used.total.sum()), trials=int(used.count.sum()))
    if highest <= _TOO_HARD:
        return found("too_hard", Weight.UNPROVEN, passes=int(passed.total.sum()), trials=int(passed.count.sum()))
    may_hold = item.margin is not None and -item.estimate.difference < item.margin
    if item.estimate.baseline_mean > _NO_ROOM and not (_may_save(case) or may_hold):
        return found("no_room", Weight.NO_GAIN, passes=int(passed.total[0].sum()), trials=int(passed.count[0].sum()))
    return None


def _may_save(case: Case) -> bool:
    """Whether more trials may show a saving that counts."""
    costs = filter(None, [main_cost(case), case.item.costs.get("cost_usd")])
    is_lower = any(cost.difference < -SMALLEST_GAIN * cost.baseline_mean for cost in costs)
    return is_lower and not case.has(*UNCOUNTED_SAVINGS)


def search_goal(case: Case) -> Iterator[Finding]:
    """A search must find a gain or a saving. Only an ablation may be just no worse, if it uses no more tokens."""
    search, lead, cost = case.study.settings.search, case.lead, main_cost(case)
    if not search or (lead and lead.weight < Weight.NO_GAIN):
        return
    is_shorter = search == "ablate" and case.has("no_worse") and not (cost and cost.suite_low > 0)
    if case.has("may_lose") or not (is_shorter or case.has("better", "fixes_tag", "saving")):
        yield found("unconfirmed", Weight.NO_GAIN)
