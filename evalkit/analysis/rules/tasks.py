"""Single tasks: a few that a variant fixes, or breaks, hardly move the pass rate of a whole suite."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from evalkit.analysis.rules.finding import LARGEST_LOSS_TO_WEIGH, Case, Finding, Weight, found
from evalkit.analysis.rules.harms import parts_by_tag, tag_figures
from evalkit.analysis.stats.cells import Flags, Reals
from evalkit.analysis.stats.comparison import USUAL_MARGIN
from evalkit.analysis.stats.inference import ALPHA, FEW_TASKS, excess, excess_p, fisher_p

MOST_RECHECKED = 6  # tasks that seem broken, and as many that seem fixed, for each variant and agent
RECHECK_TRIALS = 6  # on each side of a task
_SEEMS_BROKEN = 0.75  # the fall of a task's pass rate. With up to three repeats, that is from all passes to none.
_FIXED_TASK, _FIXED_TAG = 0.5, 0.25  # the rise of a task's pass rate, and of its tag's
_RANDOM_SETS = 20_000
# A variant that only these findings block is still rechecked, since the recheck or a margin could yet let it ship.
_MAY_YET_SHIP = ("broken_tasks", "recheck_due", "no_gain", "gain_ruled_out", "no_room", "unconfirmed")


def fixed_tag(case: Case) -> Iterator[Finding]:
    """It is a merit if the tasks of a small tag rose beyond chance and more than others, and the suite is no worse."""
    item = case.item
    if not case.has_passes or item.metric.name != "passed" or (item.changes > _FIXED_TASK).sum() <= FEW_TASKS:
        return
    passed, tags, (old, new) = case.cells.measures["passed"], parts_by_tag(case), case.rows
    more, variance = excess(passed.count[old], passed.total[old], passed.count[new], passed.total[new])
    level, changes, fixed = 2 * case.level(len(tags) or 1), item.changes[item.pairing.paired], []
    for tag, tasks in tags.items():
        own = item.changes[tasks]
        is_large = (own > _FIXED_TASK).sum() > FEW_TASKS and own.mean() >= _FIXED_TAG
        if (
            is_large
            and 2 * len(own) <= len(changes)
            and excess_p(more[tasks], variance[tasks]) <= level
            and _chance_of_any_tasks(changes, own) <= level
        ):
            fixed.append((own.sum() ** 2 / len(own), tag))
    if fixed and (item.holds or item.suite.shown == "better" or item.largest_loss < (item.margin or USUAL_MARGIN)):
        tag = max(fixed)[1]
        is_most = 2 * item.changes[tags[tag]].sum() > changes.sum()
        yield found("fixes_tag", Weight.MERIT, is_most_of_the_gain=bool(is_most), **tag_figures(case, tag, tags[tag]))


def _chance_of_any_tasks(changes: Reals, own: Reals) -> float:
    """The chance that the same number of tasks, drawn at random, gain as much as these did."""
    values, counts = np.unique(changes, return_counts=True)
    drawn = np.random.default_rng(0).multivariate_hypergeometric(counts, len(own), _RANDOM_SETS)
    return float((drawn @ values >= own.sum() - 1e-9).mean())


class Movers(NamedTuple):
    """The tasks that moved far in one direction, by what is known of each."""

    confirmed: Flags
    unsettled: Flags  # they have had no recheck, and may have moved by chance
    to_recheck: Flags  # the few that moved most, unless they have been rechecked


def movers(case: Case, direction: int) -> Movers:
    """The tasks that seem broken (direction -1) or fixed (+1). A task that was rechecked is judged by that alone."""
    item, (trials, passes) = case.item.on_passes, (each[case.rows] for each in case.observed.rechecked)
    change = direction * item.changes
    seeming = (change >= _SEEMS_BROKEN) | (item.surely_changed & (change > _FIXED_TASK))
    is_rechecked = (trials >= RECHECK_TRIALS).all(axis=0)
    confirmed = seeming & ~is_rechecked & (item.surely_changed | item.steady)
    for task in np.flatnonzero(seeming & is_rechecked):
        (old_trials, new_trials), (old, new) = trials[:, task].tolist(), passes[:, task].tolist()
        p = fisher_p(old_trials, old, new_trials, new)[0]
        confirmed[task] = direction * (new / new_trials - old / old_trials) > 0 and p <= ALPHA
    chosen = np.zeros_like(seeming)
    chosen[np.argsort(-change * seeming, kind="stable")[:MOST_RECHECKED]] = True
    return Movers(confirmed, seeming & ~is_rechecked & ~confirmed, seeming & chosen & ~is_rechecked)


def broken_tasks(case: Case) -> Iterator[Finding]:
    """Breaks are weighed against fixes, since even a wording that means the same flips some tasks each way."""
    if not case.has_passes or not (case.item.changes < -_FIXED_TASK).any():
        return
    broken, fixed, names = movers(case, -1), movers(case, +1), case.cells.names
    has_gain = case.has("fixes_tag") or case.item.on_passes.suite.shown == "better"  # which is net of the breaks
    outweighs = broken.confirmed.sum() > fixed.confirmed.sum() and not has_gain
    outweighs &= not any(each.code == "passes_less" and each.fails_every_gate for each in case.findings)  # said already
    if broken.confirmed.any():
        is_rechecked = bool(case.observed.rechecked.trials[case.rows][:, broken.confirmed].all())
        figures = {"tasks": names(broken.confirmed), "fixed": names(fixed.confirmed), "is_rechecked": is_rechecked}
        yield found("broken_tasks", Weight.HARM if outweighs else Weight.NOTE, **figures)
    if broken.unsettled.any():
        is_due = not has_gain and rechecks_tasks(case) and (broken.unsettled & broken.to_recheck).any()
        code, weight = ("recheck_due", Weight.DOUBT) if is_due else ("seem_broken", Weight.NOTE)
        yield found(code, weight, tasks=names(broken.unsettled))


def rechecks_tasks(case: Case) -> bool:
    """Whether this variant is to be rechecked: it may be shipped, at least with a margin."""
    settings, item = case.study.settings, case.item.on_passes
    is_near = item.holds or item.suite.shown == "better" or case.has("fixes_tag")
    is_near = is_near or (item.largest_loss <= LARGEST_LOSS_TO_WEIGH and item.pairing.repeats >= 2)
    is_blocked = any(each.weight <= Weight.NO_GAIN and each.code not in _MAY_YET_SHIP for each in case.findings)
    return settings.rechecks and is_near and not is_blocked and not case.has("identical")
