"""Comparisons in plain words, the same in the terminal, the report, Markdown and a DataFrame."""

import math
from collections.abc import Iterator, Sequence

from evalkit.analysis.inference import ALPHA
from evalkit.analysis.pairing import Estimate
from evalkit.analysis.verdicts import Comparison, Plan

SCRIPT_CAVEAT = (
    "A script does not read prose: this shows compatibility, calls, time and size, and nothing about wording."
)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(names: Sequence[str], most: int = 12, total: int | None = None) -> str:
    """`total` is for names that are only the first of a longer list."""
    more = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")


def change(estimate: Estimate, interval: str = "") -> str:
    values = estimate.difference, estimate.low, estimate.high
    difference, low, high = (estimate.metric.change(value, estimate.high - estimate.low) for value in values)
    return f"{difference}{estimate.metric.unit} ({interval}{low} to {high})"


def costs(item: Comparison) -> str:
    changes = [f"{estimate.metric.label} {change(estimate)}" for estimate in item.costs]
    return f"Per trial: {'; '.join(changes)}." if changes else ""


def finding(item: Comparison) -> str:
    estimate, metric = item.estimate, item.estimate.metric
    if not estimate.tasks:
        return ""
    text = (
        f"{metric.label[0].upper()}{metric.label[1:]} {metric.level(estimate.variant_mean)} against "
        f"{metric.level(estimate.baseline_mean)}: {change(estimate, '95% interval ')}, p{_p(item.p)}"
    )
    if _p(item.p_adjusted) != _p(item.p):
        text += f", adjusted p{_p(item.p_adjusted)}"
    return text + (f" at look {item.looks}." if item.looks > 1 else ".")


def denominators(item: Comparison) -> str:
    tasks = count(item.estimate.tasks, "paired task")
    if item.clusters != item.estimate.tasks:
        tasks += f" in {count(item.clusters, 'cluster')}"
    errors, unsupported = sum(item.errors), sum(item.unsupported)
    text = f"{tasks}, {item.trials[1]:,} against {count(item.trials[0], 'trial')}; "
    text += f"left out: {count(errors, 'error')}, {unsupported:,} unsupported"
    other = sum(item.left_out) - errors - unsupported
    return text + (f", {other:,} unpaired." if other else ".")


def evidence(item: Comparison) -> list[str]:
    """Nothing for wording under a script, where any figure would be read as the wording's doing."""
    return [] if item.contrast.unreadable else list(filter(None, [finding(item), denominators(item), costs(item)]))


def meaning(item: Comparison) -> str:
    """Faults come before statistics."""
    return " ".join([*_faults(item), _conclusion(item)])


def _faults(item: Comparison) -> Iterator[str]:
    baseline, label = item.contrast.baseline, item.estimate.metric.label
    for before, tasks, after in [
        ("It could not run", item.lost, f" that {baseline} ran"),
        ("It has no trial of", item.absent, f" that {baseline} ran"),
        (f"Only one of the two has a value of {label} on", item.unmeasured, ""),
        ("It broke the script of", item.broke if item.broke_scripts else [], ""),
    ]:
        if tasks:
            yield f"{before} {count(len(tasks), 'task')}{after}: {listing(tasks, 3)}."
    if item.passes_less:
        yield f"It passes less often: {change(item.passes_less)}."
    if sum(item.errors) and item.verdict != "inconclusive":
        yield f"This is provisional, with {count(sum(item.errors), 'trial')} in error left out."


def _conclusion(item: Comparison) -> str:
    estimate, metric = item.estimate, item.estimate.metric
    if item.blocked:
        return "That rules out better and no worse."
    if item.contrast.unreadable:
        return "Only the wording differs, and a script does not read it. Run it with driver=model."
    if not estimate.tasks:
        return f"No task has a value of {metric.name} under both it and {item.contrast.baseline}."
    direction = f"It is {'higher' if estimate.difference > 0 else 'lower'} in {metric.label}"
    if item.shown in ("better", "worse"):
        return f"{direction}, by more than chance explains."
    if item.margin is None and item.broke_scripts:
        return f"That is too little to show a difference in {metric.label} across tasks."
    if item.margin is None:
        return "Too little evidence of a difference, which does not show that there is none."
    margin = metric.size(item.margin)
    if item.shown == "inconclusive":
        return f"Too little evidence of a difference, or to rule out a loss of {margin}."
    if max(estimate.low * metric.sign, estimate.high * metric.sign) < 0 and item.p_adjusted <= ALPHA:
        return f"{direction}, but by less than the margin of {margin}."
    return f"Any loss is smaller than the margin of {margin}."


def advice(item: Comparison) -> str:
    """What an inconclusive study could have seen, and what it would take."""
    if item.shown != "inconclusive" or item.contrast.unreadable or not item.estimate.tasks:
        return ""
    if item.clusters == 1:
        return "One task or cluster can show nothing: add independent tasks."
    return "" if item.plan is None else _advice(item, item.plan)


def _advice(item: Comparison, plan: Plan) -> str:
    size = item.estimate.metric.size
    if math.isinf(plan.detectable):
        seen = "This study was too small to be sure of seeing any effect"
    else:
        seen = f"This study could have seen about {size(float(f'{plan.detectable:.2g}'))}"
    if plan.tasks <= item.estimate.tasks:
        return f"{seen}."
    repeats = f", or {plan.repeats} repeats" if plan.repeats else ""
    return f"{seen}; seeing {size(plan.effect)} needs about {plan.tasks:,} tasks{repeats}."


def explanation(item: Comparison) -> str:
    """All that is said of a comparison, for places where it stands alone."""
    return " ".join(
        filter(None, [meaning(item), *evidence(item), advice(item), SCRIPT_CAVEAT * item.contrast.scripted])
    )


def _p(value: float) -> str:
    return "<0.001" if value < 0.001 else f"={value:.3g}"
