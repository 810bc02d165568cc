"""Where a variant does worse: overall, on a kind of check, or on a tag."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from evalkit.analysis.observed import CRITICAL, FORBIDDEN, UNGRADED
from evalkit.analysis.rules.finding import Case, Finding, Weight, found
from evalkit.analysis.scorecard.scores import scores
from evalkit.analysis.stats.cells import Flags
from evalkit.analysis.stats.inference import excess, excess_p

_MOST_TAGS = 3
_LARGE_FALL = 0.25  # on a row of the scorecard. It is worth a caution even if it may be chance.
_REASONS = {CRITICAL: "if(critical_failure, failed_check_reason, NULL)", FORBIDDEN: "failed_check_reason"}


def loss(case: Case) -> Iterator[Finding]:
    item, passes = case.item, case.item.on_passes
    # A script makes the same calls each time, so one task that it stops passing is a fault and not chance.
    if lost := case.cells.names(item.pairing.dropped | (case.group.scripted & (item.changes < 0))):
        yield found("broken_scripts" if case.group.scripted else "lost_tasks", Weight.RULES_OUT, tasks=lost)
    elif passes.worse and passes.suite.verdict != "no_worse":
        is_small = passes.holds and case.has("saving", "better")  # within the usual margin, though the user gave none
        weight = Weight.TRADE_OFF if is_small else Weight.RULES_OUT
        yield found("passes_less" if passes.metric.name == "passed" else "worse", weight, compared=passes)
    if item is not passes and item.worse and item.suite.verdict != "no_worse":
        yield found("worse", Weight.RULES_OUT, compared=item)


def failing_checks(case: Case) -> Iterator[Finding]:
    if not case.has_passes:
        return
    failed = case.observed.failed_checks
    special = [kind for kind in (CRITICAL, FORBIDDEN) if kind in failed]
    others = [kind for kind in failed if kind not in (CRITICAL, FORBIDDEN, UNGRADED)]
    kinds = special + (others if others[1:] or special else [])  # a lone kind would only repeat the pass rate
    for kind in kinds:
        # A trial that hit a limit has no answer, and must not count as passing the checks on one.
        failures = failed[kind] + (0 if kind in special else failed.get(UNGRADED, 0))
        p, fall, (old, new) = _test(case, failures, np.asarray(failed[kind].any(axis=0)))
        is_sure, (old_trials, new_trials) = p <= case.level(len(kinds)), case.item.on_passes.pairing.trials
        figures = {"old": old, "new": new, "old_trials": old_trials, "new_trials": new_trials, "kind": kind}
        figures["tasks"] = case.cells.names(failed[kind][case.rows[1]] > failed[kind][case.rows[0]])
        if kind == CRITICAL and (is_sure or (new and not old)):
            yield found("critical_check", Weight.RULES_OUT, reason=_commonest_reason(case, kind), **figures)
        elif kind == FORBIDDEN and is_sure and not case.has("critical_check"):
            yield found("forbidden_calls", Weight.HARM, reason=_commonest_reason(case, kind), **figures)
        elif kind not in special and is_sure and fall > (case.item.on_passes.margin or 0):
            yield found("failing_check", Weight.HARM, **figures)


def _commonest_reason(case: Case, kind: str) -> str:
    return case.observed.commonest(_REASONS[kind], case.variant)


def failing_tags(case: Case) -> Iterator[Finding]:
    if not case.has_passes:
        return
    passed, tags = case.cells.measures["passed"], parts_by_tag(case)
    tests = sorted((_test(case, passed.count - passed.total, tasks)[:2], tag) for tag, tasks in tags.items())
    # Where a variant is worse overall, most of its tags are too. Only one that falls twice as far is then named.
    overall = -case.item.on_passes.estimate.difference if case.has("passes_less") else 0
    least = max(case.item.on_passes.margin or 0, 2 * overall)
    for tag in [tag for (p, fall), tag in tests if p <= case.level(len(tags)) and fall > least][:_MOST_TAGS]:
        yield found("failing_tag", Weight.HARM, **tag_figures(case, tag, tags[tag]))


def parts_by_tag(case: Case) -> dict[str, Flags]:
    """The paired tasks of each tag. A tag that all of them have, or none, is left out."""
    both = case.item.on_passes.pairing.paired
    return {tag: tasks & both for tag, tasks in case.observed.tags.items() if 0 < (tasks & both).sum() < both.sum()}


def tag_figures(case: Case, tag: str, tasks: Flags) -> dict[str, Any]:
    passed = case.cells.measures["passed"]
    (old, new), (old_trials, new_trials) = (
        each[case.rows][:, tasks].sum(axis=1) for each in (passed.total, passed.count)
    )
    counts = {"old": old, "new": new, "old_trials": old_trials, "new_trials": new_trials}
    return {"tag": tag, "tasks": case.cells.names(tasks)} | {name: int(value) for name, value in counts.items()}


def _test(case: Case, failures: Any, tasks: Flags) -> tuple[float, float, tuple[int, int]]:
    """Test whether the variant fails more on these tasks. Returns p, the fall, and each side's failures."""
    trials = case.cells.measures["passed"].count[case.rows]
    tasks = tasks & trials.all(axis=0)
    trials = trials[:, tasks]
    old, new = np.minimum(failures[case.rows][:, tasks], trials)  # the query also counts copies from a cache
    fall = float((new / trials[1] - old / trials[0]).mean()) if tasks.any() else 0
    return excess_p(*excess(trials[0], old, trials[1], new)), fall, (int(old.sum()), int(new.sum()))


def worse_rows(case: Case) -> Iterator[Finding]:
    """Object if the variant is worse on a row of the scorecard. Rows count conduct, which the pass rate does not."""
    own = (each for each in scores(case.study) if each.group is case.group and each.item.metric.name == "passed")
    items = {each.question: each.item for each in own if each.item.contrast.variant == case.variant}
    if worse := [row for row, item in items.items() if item.suite.verdict == "worse"]:
        yield found("worse_rows", Weight.TRADE_OFF, rows="; ".join(worse))
    fallen = (row for row, item in items.items() if item.measured and item.estimate.difference <= -_LARGE_FALL)
    if unsure := [row for row in fallen if row not in worse]:
        yield found("fallen_rows", Weight.NOTE, rows="; ".join(unsure), fall=round(100 * _LARGE_FALL))
