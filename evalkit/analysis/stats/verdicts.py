"""The verdicts on a family of comparisons, on the suite's own tasks and on tasks like them."""

from collections.abc import Sequence

import numpy as np

from evalkit.analysis.metrics import PASSED, Metric
from evalkit.analysis.stats.cells import Cells
from evalkit.analysis.stats.comparison import Comparison, Contrast, Criteria, Verdict
from evalkit.analysis.stats.inference import (
    ALPHA,
    changed_tasks,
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
_STEADY_REPEATS = 3
_Family = list[tuple[Comparison, Pairing]]


def give_verdicts(
    cells: Cells,
    criteria: Criteria,
    contrasts: Sequence[Contrast],
    costs: Sequence[Metric] = (),
    scopes: Sequence[Scope] = SCOPES,
) -> list[Comparison]:
    """`costs` are estimated beside the metric, with no verdict. A loop that needs one scope saves time by naming it."""
    pairings = [Pairing(cells, criteria.metric, each.pairs, scripted=each.scripted) for each in contrasts]
    items = [_describe(*both, criteria, costs, scopes) for both in zip(contrasts, pairings, strict=True)]
    family = [(item, pairing) for item, pairing in zip(items, pairings, strict=True) if pairing.tasks]
    for scope in scopes:
        samples = [(item, pairing) for item, pairing in family if scope == "general" or not pairing.exact]
        _test(samples, scope)
        if criteria.margin is not None:
            _mark_no_worse(samples, scope, criteria.margin)
        for item, pairing in samples:
            ruling = item.ruling(scope)
            if item.measured and (ruling.shown == "worse" or not item.unpaired):
                ruling.verdict = ruling.shown
            if item.measured and ruling.shown == "inconclusive":
                ruling.advice = _advise(item, pairing, scope, criteria, len(samples))
    for item in items:
        if item.estimate.exact and not item.contrast.unreadable and not item.mixed_graders:
            item.suite.shown = item.suite.verdict = _state_fact(item)

    if criteria.metric.name != "passed" and "passed" in cells.measures:  # cheaper is no gain if it fails more
        for item, passes in zip(items, give_verdicts(cells, Criteria(PASSED), contrasts, scopes=scopes), strict=True):
            item.passes = passes
    if criteria.metric.name == "passed" and cells.redrawn[0].any():
        strict = give_verdicts(cells.with_redrawn_as_failed(), criteria, contrasts, scopes=scopes)
        for item, other in zip(items, strict, strict=True):
            _withhold_for_redraws(item, other, scopes)
    if criteria.metric.name == "passed" and cells.unread.any():
        lenient = give_verdicts(cells.with_unread_as_passed(), criteria, contrasts, scopes=scopes)
        for item, other in zip(items, lenient, strict=True):
            if any(item.ruling(scope).verdict != other.ruling(scope).verdict for scope in scopes):
                item.if_read = other
    return items


def _withhold_for_redraws(item: Comparison, strict: Comparison, scopes: Sequence[Scope]) -> None:
    """`strict` counts every trial as failed that was drawn again, for a cause that may have been the agent."""
    (old, new), (old_trials, new_trials) = item.redrawn, item.trials
    # An outage hits both sides alike, and few of their trials.
    is_uneven = disagreement_p(*(np.array([count]) for count in (old_trials, old, new_trials, new))) <= _UNEVEN
    if not is_uneven and old + new <= _MOST_OUTAGES * (old_trials + new_trials):
        return
    scope = scopes[0]
    verdicts = item.ruling(scope).verdict, strict.ruling(scope).verdict
    if verdicts[0] != verdicts[1] and verdicts != ("no_worse", "better"):
        item.if_not_redrawn = strict
        for ruling in (item.suite, item.general):
            ruling.verdict, ruling.advice = "inconclusive", None


def _describe(
    contrast: Contrast, pairing: Pairing, criteria: Criteria, costs: Sequence[Metric], scopes: Sequence[Scope]
) -> Comparison:
    cells, used, level = pairing.cells, pairing.trials, round_level(ALPHA, *pairing.rounds)
    errors, unsupported, trials, unread, cached, redrawn = (
        (int(counts[pairing.before].sum()), int(counts[pairing.after].sum()))
        for counts in (cells.errors, cells.unsupported, cells.trials, cells.unread, cells.cached, cells.redrawn[0])
    )
    item = Comparison(
        contrast=contrast,
        estimate=pairing.estimate(level, scopes),
        margin=criteria.margin,
        clusters=len(pairing.sample),
        trials=used,
        errors=errors,
        unsupported=unsupported,
        left_out=(trials[0] - used[0], trials[1] - used[1]),
        unread=unread,
        cached=cached,
        redrawn=redrawn,
        lost=cells.names(pairing.lost),
        dropped=cells.names(pairing.dropped),
        gained=cells.names(pairing.gained),
        absent=cells.names(pairing.absent),
        unmeasured=cells.names(pairing.unmeasured),
        mixed_graders=cells.names(pairing.mixed_graders),
        looks=pairing.looks + contrast.earlier_looks,
        rounds=pairing.rounds,
    )
    if "passed" in cells.measures and not item.mixed_graders:
        same = criteria.metric == PASSED
        passes = pairing if same else Pairing(cells, PASSED, contrast.pairs, scripted=contrast.scripted)
        _name_tasks(item, passes, scopes)
    if item.measured:
        beside = (Pairing(cells, metric, contrast.pairs, scripted=contrast.scripted) for metric in costs)
        item.costs = [each.estimate(level, scopes) for each in beside if each.tasks]
    return item


def _name_tasks(item: Comparison, passes: Pairing, scopes: Sequence[Scope]) -> None:
    cells = passes.cells
    change = np.zeros(len(cells.tasks))
    change[passes.paired] = passes.differences.round(9)
    item.fixed, item.broke = cells.names(change > 0.5), cells.names(change < -0.5)
    item.never_passed = bool(passes.tasks) and not (passes.old.total.any() or passes.new.total.any())
    if passes.tasks and not item.contrast.scripted and item.metric == PASSED:
        is_repeated = np.minimum(passes.old.count, passes.new.count).mean() >= _STEADY_REPEATS
        item.steady = bool(is_repeated) and not (passes.old.variance.any() or passes.new.variance.any())
    if item.contrast.unreadable or "suite" not in scopes:
        return
    if passes.exact:
        item.suite_fixed, item.suite_broke = cells.names(change > 0), cells.names(change < 0)
    elif len(item.contrast.pairs) == 1 and passes.measure.unit_counts:
        sure = np.zeros(len(cells.tasks), dtype=bool)
        sure[passes.paired] = changed_tasks(passes.old, passes.new, item.level)
        item.suite_fixed, item.suite_broke = cells.names(sure & (change > 0)), cells.names(sure & (change < 0))


def _test(family: _Family, scope: Scope) -> None:
    for item, pairing in family:
        item.ruling(scope).p = float(pairing.suite.p()) if scope == "suite" else paired_p(pairing.sample)
    scaled = [item.ruling(scope).p * (ALPHA / item.level) for item, _ in family]
    for (item, _), p_adjusted in zip(family, holm(scaled) if family else [], strict=True):
        ruling, (low, high) = item.ruling(scope), item.estimate.interval(scope)
        ruling.p_adjusted = p_adjusted
        if p_adjusted <= ALPHA and not low <= 0 <= high:
            ruling.shown = "better" if item.estimate.difference * item.metric.sign > 0 else "worse"


def _mark_no_worse(family: _Family, scope: Scope, margin: float) -> None:
    """Holm's steps again, on intervals: each variant that clears the margin lowers the bar for the rest."""

    def clears(item: Comparison, pairing: Pairing, among: int) -> bool:
        level = item.level / among
        if item.never_passed or pairing.both_zero or (scope == "general" and item.clusters < fewest_clusters(level)):
            return False
        return min(end * item.metric.sign for end in pairing.interval(scope, level)) > -margin

    remaining = family
    while cleared := [item for item, pairing in remaining if clears(item, pairing, len(remaining))]:
        for item in cleared:
            if item.ruling(scope).shown != "better":
                item.ruling(scope).shown = "no_worse"
        remaining = [entry for entry in remaining if not any(entry[0] is item for item in cleared)]


def _state_fact(item: Comparison) -> Verdict:
    """A script's passes and calls are the same in every run, so the difference itself decides."""
    gain = item.estimate.difference * item.metric.sign
    if item.metric.name == "passed" and item.dropped:
        return "inconclusive" if item.gained or item.suite_fixed else "worse"
    if not item.estimate.tasks:
        return "inconclusive"
    if gain < 0 and (item.margin is None or round(-gain, 12) > item.margin):
        return "worse"
    if item.unpaired or item.never_passed or (item.suite_broke and item.margin is None):
        return "inconclusive"
    return "better" if gain > 0 else "no_worse"


def _advise(item: Comparison, pairing: Pairing, scope: Scope, criteria: Criteria, among: int) -> Advice | None:
    usual = 0.1 if item.metric.proportion else 0.1 * abs(item.estimate.baseline_mean or item.estimate.variant_mean)
    effect, level = criteria.effect or criteria.margin or usual, item.level / among
    if not effect or (scope == "suite" and item.is_cached):
        return None
    if scope == "general":
        return Noise.of(pairing, level).advice(effect) if item.clusters > 1 else None
    most = item.rounds[1]
    next_level = round_level(ALPHA / look_penalty(item.looks + 1), most, most) / among  # more trials are a further look
    return SuiteNoise.of(pairing).advice(effect, level, next_level) if pairing.suite.freedom else None
