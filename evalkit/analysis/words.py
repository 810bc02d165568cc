"""Figures in plain words, the same in the terminal, the report, Markdown and a DataFrame."""

from collections.abc import Sequence

from evalkit.analysis.comparison import Comparison
from evalkit.analysis.inference import ALPHA
from evalkit.analysis.pairing import Estimate, Scope

SCRIPT_CAVEAT = (
    "A script does not read prose: this shows compatibility, calls, time and size, and nothing about wording."
)


def count(amount: int, noun: str) -> str:
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"


def listing(names: Sequence[str], most: int = 12, total: int | None = None) -> str:
    """`total` is for names that are only the first of a longer list."""
    more = (len(names) if total is None else total) - len(names[:most])
    return ", ".join(names[:most]) + (f" and {more:,} more" if more else "")


def signed_share(share: float) -> str:
    return f"{share:+.1%}".replace("-", "−")


def these_tasks(item: Comparison) -> str:
    return "this task" if item.estimate.tasks == 1 else f"these {item.estimate.tasks:,} tasks"


def model_judged(judges: Sequence[str]) -> str:
    return f"Grades from a judge are model-judged, by {' and '.join(sorted(judges))}."


def change(estimate: Estimate, interval: str = "", scope: Scope = "suite") -> str:
    """The difference, as a percentage too for an amount, and its interval unless it is a script's fact."""
    metric, (low, high) = estimate.metric, estimate.interval(scope)
    precision = abs(estimate.difference) if estimate.exact and scope == "suite" else high - low
    parts = [metric.change(estimate.difference, precision) + metric.unit]
    if not metric.proportion and estimate.baseline_mean > 0 and estimate.difference:
        parts.append(f"or {signed_share(estimate.difference / estimate.baseline_mean)}")
    if scope == "general" or not estimate.exact:
        parts.append(f"({interval}{span(estimate, scope)})")
    return " ".join(parts)


def span(estimate: Estimate, scope: Scope) -> str:
    low, high = estimate.interval(scope)
    return " to ".join(estimate.metric.change(end, high - low) for end in (low, high))


def evidence(item: Comparison) -> list[str]:
    """Nothing for wording under a script, where any figure would be read as the wording's doing."""
    if item.contrast.unreadable or item.mixed_graders:
        return []
    if item.estimate.exact and item.estimate.tasks and not item.estimate.difference:
        same = f"{item.metric.label}: {item.metric.level(item.estimate.variant_mean)}"
        tasks = count(item.estimate.tasks, "task")
        return list(filter(None, [f"On the {tasks} that both ran, it is the same in {same}.", _costs(item)]))
    return list(filter(None, [_figures(item), _denominators(item), _costs(item)]))


def _figures(item: Comparison) -> str:
    estimate, metric = item.estimate, item.metric
    if not estimate.tasks:
        return ""
    text = (
        f"{metric.label[0].upper()}{metric.label[1:]} {metric.level(estimate.variant_mean)} against "
        f"{metric.level(estimate.baseline_mean)}: {change(estimate, '95% interval ')}{_p_value(item)}"
    )
    return text + (
        f", at look {item.looks} (each further look needs stronger evidence)."
        if item.looks > 1 and not estimate.exact
        else "."
    )


def _p_value(item: Comparison) -> str:
    """Only the one that decided, and only where it agrees with both the verdict and the interval."""
    p, (low, high) = item.suite.p_adjusted, item.estimate.interval("suite")
    agreeing = {p <= ALPHA, not low <= 0 <= high, item.suite.verdict in ("better", "worse")}
    if item.estimate.exact or item.suite.verdict == "no_worse" or len(agreeing) > 1:
        return ""
    text = "<0.001" if p < 0.001 else f"={p:.2g}"
    if text == f"={ALPHA}":  # rounded, it could be on either side
        return ""
    return f", {'p' if p == item.suite.p else 'adjusted p'}{text}"


def _denominators(item: Comparison) -> str:
    tasks = count(item.estimate.tasks, "paired task")
    if item.clusters != item.estimate.tasks and not item.estimate.exact:
        tasks += f" in {count(item.clusters, 'cluster')}"
    text = f"{tasks}, {item.trials[1]:,} against {count(item.trials[0], 'trial')}"
    errors, unsupported = sum(item.errors), sum(item.unsupported)
    reasons = {"in error": errors, "unsupported": unsupported, "unpaired": sum(item.left_out) - errors - unsupported}
    if left_out := [f"{trials:,} {reason}" for reason, trials in reasons.items() if trials]:
        text += f"; left out: {', '.join(left_out)}"
    return f"{text}."


def _costs(item: Comparison) -> str:
    changes = [f"{estimate.metric.label} {change(estimate)}" for estimate in item.costs]
    return f"Per trial: {'; '.join(changes)}." if changes else ""


def moved_tasks(item: Comparison) -> dict[str, list[str]]:
    """Tasks whose own result changed, under their headings."""
    if item.contrast.unreadable:
        return {}
    if (item.passes or item).estimate.exact:
        return {}  # the statement of facts names them
    sure = {*item.suite_broke, *item.suite_fixed}
    lists = {
        "Broke, beyond chance": item.suite_broke,
        "Fixed, beyond chance": item.suite_fixed,
        "Fell, perhaps by chance": [task for task in item.broke if task not in sure],
        "Rose, perhaps by chance": [task for task in item.fixed if task not in sure],
    }
    return {heading: tasks for heading, tasks in lists.items() if tasks}
