"""The verdicts on a family of comparisons, on the suite's own tasks and on tasks like them."""

from collections.abc import Sequence
from functools import cache, partial
from itertools import takewhile

import numpy as np

from evalkit.analysis.metrics import METRICS, PASSED, Metric
from evalkit.analysis.stats.cells import Cells
from evalkit.analysis.stats.comparison import USUAL_MARGIN, Comparison, Contrast, Criteria, Verdict
from evalkit.analysis.stats.inference import (
    ALPHA,
    disagreement_p,
    fewest_clusters,
    holm,
    look_penalty,
    paired_p,
    round_level,
)
from evalkit.analysis.stats.pairing import SCOPES, Pairing, Scope
from evalkit.analysis.stats.power import Advice, Noise, SuiteNoise

_UNEVEN = 0.15  # the p-value at which redraws count as falling on one side
_MOST_OUTAGES = 0.2  # as a share of the trials


def give_verdicts(
    cells: Cells,
    criteria: Criteria,
    contrasts: Sequence[Contrast],
    costs: Sequence[Metric] = (),
    scopes: Sequence[Scope] = SCOPES,
) -> list[Comparison]:
    """Compare each contrast. `costs` are estimated too, but get no verdict. Naming only one scope saves time."""
    items = _compare(cells, criteria, contrasts, costs, scopes)
    if criteria.metric.name != "passed":
        if "passed" in cells.measures:  # cheaper is no gain if it fails more
            on_passes = Criteria(PASSED, criteria.pass_margin, cost=criteria.main_cost(scripted=False))
            for item, passes in zip(items, give_verdicts(cells, on_passes, contrasts, (), scopes), strict=True):
                item.passes = passes
        return items
    if cells.redrawn[0].any():
        strict = _compare(cells.with_redrawn_as_failed(), criteria, contrasts, (), scopes)
        for item, other in zip(items, strict, strict=True):
            _withhold_for_redraws(item, other, scopes[0])
    if cells.unmocked[0].any():
        _withhold_for_unmocked_calls(items, criteria, scopes)
    if cells.unread.any():
        lenient = give_verdicts(cells.with_unread_as_passed(), criteria, contrasts, (), scopes)
        for item, other in zip(items, lenient, strict=True):
            if any(item.ruling(scope).verdict != other.ruling(scope).verdict for scope in scopes):
                item.if_read = other
    return items


def _compare(
    cells: Cells, criteria: Criteria, contrasts: Sequence[Contrast], costs: Sequence[Metric], scopes: Sequence[Scope]
) -> list[Comparison]:
    items = [_estimated(cells, criteria, contrast, costs, scopes) for contrast in contrasts]
    _find_savings([item for item in items if item.measured], criteria)
    for scope in scopes:
        family = [item for item in items if item.estimate.tasks and (scope == "general" or not item.estimate.exact)]
        _test(family, scope)
        _test_margin(family, scope, criteria)
        for item in (item for item in family if item.measured):
            ruling = item.ruling(scope)
            if ruling.shown == "worse" or not item.unpaired:
                ruling.verdict = ruling.shown
            if ruling.shown == "inconclusive":
                ruling.advise = partial(_advise, item, scope, criteria, len(family))
    for item in items:
        if item.estimate.exact and not item.contrast.unreadable and not item.pairing.mixed_graders.any():
            item.suite.shown = item.suite.verdict = _state_fact(item)
            item.holds = item.suite.verdict in ("better", "no_worse")
    return items


def _estimated(
    cells: Cells, criteria: Criteria, contrast: Contrast, costs: Sequence[Metric], scopes: Sequence[Scope]
) -> Comparison:
    pairing = Pairing(cells, criteria.metric, contrast.pairs, scripted=contrast.scripted)
    level = round_level(ALPHA, *pairing.rounds)
    item = Comparison(contrast, pairing, pairing.estimate(level, scopes), criteria.margin)
    if item.measured:
        beside = (Pairing(cells, metric, contrast.pairs, scripted=contrast.scripted) for metric in costs)
        item.costs = {each.metric.name: each.estimate(level, scopes) for each in beside if each.tasks}
    return item


def _test(family: list[Comparison], scope: Scope) -> None:
    for item in family:
        item.ruling(scope).p = float(item.pairing.suite.p()) if scope == "suite" else paired_p(item.pairing.sample)
    for item, p_adjusted in zip(
        family, holm([each.ruling(scope).p * (ALPHA / each.level) for each in family]), strict=True
    ):
        ruling, (low, high) = item.ruling(scope), item.estimate.interval(scope)
        ruling.p_adjusted = p_adjusted
        if p_adjusted <= ALPHA and not low <= 0 <= high:
            ruling.shown = "better" if item.estimate.difference * item.metric.sign > 0 else "worse"


def _find_savings(family: list[Comparison], criteria: Criteria) -> None:
    """Set `saving` where the main cost is lower beyond chance, by Holm's method. It must be known on both sides."""
    tested = []
    for item in family:
        name, scripted = criteria.main_cost(scripted=item.contrast.scripted), item.contrast.scripted
        if name in item.cells.measures:
            metric = criteria.metric if name == criteria.metric.name else METRICS.get(name, Metric(name))
            cost = Pairing(item.cells, metric, item.contrast.pairs, scripted=scripted)
            if cost.tasks and not cost.unmeasured.any() and cost.old_means.mean() > 0:
                tested.append((item, cost))
    scaled = [0 if cost.exact else float(cost.suite.p()) * ALPHA / item.level for item, cost in tested]
    for (item, cost), p_adjusted in zip(tested, holm(scaled), strict=True):
        if p_adjusted <= ALPHA:
            item.saving = max(0, -cost.sample.mean / float(cost.old_means.mean()))


def _test_margin(family: list[Comparison], scope: Scope, criteria: Criteria) -> None:
    """Find the variants whose loss, if any, is within the margin. Only the user's own margin gives a verdict.

    Two procedures have 2.5% each. The variants that save are tested in the order of their saving, each at the full
    level, until one fails. Then Holm's steps test them all: each that clears the margin lowers the bar for the rest.
    """
    margin = criteria.margin or (USUAL_MARGIN if criteria.metric.proportion and scope == "suite" else None)
    if margin is None:
        return

    def clears(item: Comparison, among: int) -> bool:
        level, pairing = item.level / among, item.pairing
        if pairing.both_zero or (scope == "general" and len(pairing.sample) < fewest_clusters(level)):
            return False
        return min(end * item.metric.sign for end in pairing.interval(scope, level)) > -margin

    def is_hopeless(item: Comparison) -> bool:
        return item.suite.shown == "worse" and -item.estimate.difference * item.metric.sign > 2 * margin

    savers = [item for item in family if item.saving and scope == "suite" and not is_hopeless(item)]
    cleared = list(takewhile(lambda item: clears(item, 1), sorted(savers, key=lambda item: -item.saving)))
    remaining = family
    while now := [item for item in remaining if clears(item, len(remaining))]:
        cleared, remaining = cleared + now, [item for item in remaining if item not in now]
    for item in cleared:
        item.holds |= scope == "suite"
        if criteria.margin and item.ruling(scope).shown != "better" and not item.never_passed:
            item.ruling(scope).shown = "no_worse"


def _withhold_for_redraws(item: Comparison, strict: Comparison, scope: Scope) -> None:
    """Withhold a verdict that depends on redraws. In `strict`, those that the agent may have caused fail."""
    (old, new), (old_trials, new_trials) = item.sides(item.cells.redrawn[0]), item.pairing.trials
    # An outage hits both sides alike, and few of their trials.
    is_uneven = disagreement_p(*(np.array([count]) for count in (old_trials, old, new_trials, new))) <= _UNEVEN
    if not is_uneven and old + new <= _MOST_OUTAGES * (old_trials + new_trials):
        return
    verdicts = item.ruling(scope).verdict, strict.ruling(scope).verdict
    loses_its_saving = item.saving and item.holds and not strict.holds and verdicts[0] != "better"
    if loses_its_saving or (verdicts[0] != verdicts[1] and verdicts != ("no_worse", "better")):
        item.if_not_redrawn = strict
        item.withhold()


def _withhold_for_unmocked_calls(items: list[Comparison], criteria: Criteria, scopes: Sequence[Scope]) -> None:
    """Withhold a verdict that would change if the trials with an unanswered call had ended otherwise."""

    @cache
    def favouring(rows: tuple[int, ...]) -> list[Comparison]:
        cells = items[0].cells.with_unmocked_favouring(rows)
        return _compare(cells, criteria, [item.contrast for item in items], (), scopes)

    for index, item in enumerate(items):
        if not (unknown := sum(item.sides(item.cells.unmocked[0]))):
            continue
        before = tuple(item.pairing.before)
        others = tuple(row for row in range(len(item.cells.variants)) if row not in before)
        worst, best = favouring(before)[index], favouring(others)[index]
        verdict, if_worst, if_best = (each.ruling(scopes[0]).verdict for each in (item, worst, best))
        moves = verdict != if_worst or (verdict != if_best and verdict != "no_worse")
        # Such a trial's cost is unknown too, so those trials must be few beside the saving.
        is_unsure = (item.holds and not worst.holds) or unknown > item.saving * sum(item.pairing.trials) / 4
        if moves or (item.saving and is_unsure and verdict not in ("better", "worse")):
            item.needs_mocks = True
            item.withhold()


def _state_fact(item: Comparison) -> Verdict:
    """A script's passes and calls are the same in every run, so the difference itself decides."""
    gain, pairing = item.estimate.difference * item.metric.sign, item.pairing
    if item.metric.name == "passed" and pairing.dropped.any():
        return "inconclusive" if pairing.gained.any() or (item.changes > 0).any() else "worse"
    if not item.estimate.tasks:
        return "inconclusive"
    if gain < 0 and (item.margin is None or round(-gain, 12) > item.margin):
        return "worse"
    loses_a_task = item.metric.name == "passed" and (item.changes < 0).any()
    if item.unpaired or item.never_passed or (loses_a_task and item.margin is None):
        return "inconclusive"
    return "better" if gain > 0 else "no_worse"


def _advise(item: Comparison, scope: Scope, criteria: Criteria, among: int) -> Advice | None:
    usual = 0.1 if item.metric.proportion else 0.1 * abs(item.estimate.baseline_mean or item.estimate.variant_mean)
    effect, level = criteria.effect or criteria.margin or usual, item.level / among
    if not effect or (scope == "suite" and item.is_cached):
        return None
    pairing, most = item.pairing, item.pairing.rounds[1]
    if scope == "general":
        return Noise.of(pairing, level).advice(effect) if len(pairing.sample) > 1 else None
    next_level = round_level(ALPHA / look_penalty(item.looks + 1), most, most) / among  # more trials are a further look
    return SuiteNoise.of(pairing).advice(effect, level, next_level) if pairing.suite.freedom else None
