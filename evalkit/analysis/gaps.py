"""What an incomplete study would show if its open trials, which are missing or in error, ended worst or best."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace

import numpy as np

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.metrics import METRICS, Metric
from evalkit.analysis.observed import CRITICAL, Observed
from evalkit.analysis.rules.cost import DEAREST_UNKNOWN
from evalkit.analysis.stats.cells import Cells, Flags, Integers, Measure, with_blank_tasks


def completions(study: StudyData, leader: str) -> Iterator[StudyData]:
    """The completed studies that are worst and best for the leading variant, against the baseline and its rivals."""
    everyone = {variant for group in study.groups for variant in group.variants}
    baselines = {group.variants[0] for group in study.groups}
    rivals = everyone - baselines - {leader}
    lucky_ones = [baselines | rivals, rivals | {leader}, *([rivals, baselines] if rivals else [])]
    for lucky in lucky_ones:
        yield replace(study, groups=[_completed(group, lucky) for group in study.groups])


def _completed(group: Group, lucky: set[str]) -> Group:
    """The open trials of the lucky variants pass. The others' fail, and fail any critical check that they have."""
    cells, missing = _place_missing(group)
    open_trials = cells.errors + missing
    if not open_trials.any():
        return group
    is_lucky = np.array([[variant in lucky] for variant in cells.variants])
    metric, measures = group.criteria.metric, dict(cells.measures)
    for name in {metric.name, "passed", "total_tokens", "cost_usd", group.criteria.main_cost(scripted=group.scripted)}:
        if name in measures and measures[name].count.any():
            own = metric if name == metric.name else METRICS[name]
            measures[name] = _with_trials(measures[name], open_trials, own, is_lucky)
    first = min(cells.looks)  # to finish a plan is no further look
    looks = cells.looks | {first: cells.looks[first] | ((missing > 0) & (cells.trials == 0))}
    done = replace(cells, trials=cells.trials + missing, errors=0 * cells.errors, measures=measures, looks=looks)

    observed = copy(group.observed) if cells is group.cells else Observed(group.observed.rows, cells)
    if (critical := open_trials * ~is_lucky * observed.critical_tasks).any():
        observed.failed_checks = observed.failed_checks | {CRITICAL: observed.failed_checks.get(CRITICAL, 0) + critical}
    return replace(group, cells=done, observed=observed, facts=[replace(each, missing=0) for each in group.facts])


def _place_missing(group: Group) -> tuple[Cells, Integers]:
    """Guess which tasks the missing trials belong to: first those with the fewest trials, and then new ones."""
    cells, wanted = group.cells, np.array([each.missing for each in group.facts])
    if not wanted.any():
        return cells, 0 * cells.trials
    repeats = np.maximum(cells.trials.max(axis=1), 1)
    left_over = wanted - (repeats[:, None] - cells.trials).sum(axis=1)
    if (blank := int(np.ceil(left_over / repeats).max())) > 0:
        cells = with_blank_tasks(cells, blank)
    missing = np.zeros_like(cells.trials)
    for row, trials in enumerate(cells.trials):
        order = np.argsort(trials, kind="stable")
        missing[row, order] = np.diff(np.minimum(np.cumsum(repeats[row] - trials[order]), wanted[row]), prepend=0)
    return cells, missing


def _with_trials(measure: Measure, trials: Integers, metric: Metric, is_lucky: Flags) -> Measure:
    lowest, highest = (
        np.nan_to_num(choose.reduce(measure.mean), nan=choose.reduce(measure.mean, axis=None))
        for choose in (np.fmin, np.fmax)
    )
    if metric.proportion:
        low, high = 0 * lowest, 0 * highest + 1
    else:  # an amount has no bound
        low = np.minimum(lowest / DEAREST_UNKNOWN, lowest * DEAREST_UNKNOWN)
        high = np.maximum(highest / DEAREST_UNKNOWN, highest * DEAREST_UNKNOWN)
    value = np.where(is_lucky == (metric.sign > 0), high, low)
    return Measure(measure.count + trials, measure.total + trials * value, measure.squares + trials * value**2)
