"""A comparison's figures in words. What they mean for shipping is in `wording.py`."""

import math

from evalkit.analysis.metrics import number
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.inference import ALPHA
from evalkit.analysis.stats.pairing import Estimate, Scope
from evalkit.support.words import count, joined, listing

INTERVAL_ALONE = "The interval alone would decide, but it does not allow for several variants or looks."
_LONGEST_LINE = 300


def signed_share(share: float) -> str:
    return f"{share:+.1%}".replace("-", "−")


def percent(value: float) -> str:
    return "–" if math.isnan(value) else f"{value:.1%}"


def spaced(code: str) -> str:
    return code.replace("_", " ")


def gist(text: str) -> str:
    """The start and the end of an error, since a traceback names its fault in the last line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > 2:
        lines = [lines[0], "…", lines[-1]]
    half = _LONGEST_LINE // 2
    return " ".join(line if len(line) <= _LONGEST_LINE else f"{line[:half]} … {line[-half:]}" for line in lines)


def some_tasks(tasks: list[str], most: int = 3) -> str:
    return f"{count(len(tasks), 'task')} ({listing(tasks, most)})"


def these_tasks(item: Comparison) -> str:
    return "this task" if item.estimate.tasks == 1 else f"these {item.estimate.tasks:,} tasks"


def change(estimate: Estimate, interval: str = "", scope: Scope = "suite") -> str:
    """A difference with its interval, as in "+120 or +8.0% (+90 to +150)". An exact difference has no interval."""
    metric, (low, high) = estimate.metric, estimate.interval(scope)
    precision = abs(estimate.difference) if estimate.exact and scope == "suite" else high - low
    parts = [metric.change(estimate.difference, precision) + metric.unit]
    if not metric.proportion and estimate.baseline_mean > 0 and estimate.difference:
        parts.append(f"or {relative(estimate)}")
    if scope == "general" or not estimate.exact:
        parts.append(f"({interval}{span(estimate, scope)})")
    return " ".join(parts)


def relative(estimate: Estimate) -> str:
    if estimate.metric.proportion or not estimate.baseline_mean > 0:
        return estimate.metric.change(estimate.difference, 0) + estimate.metric.unit
    return signed_share(estimate.difference / estimate.baseline_mean)


def span(estimate: Estimate, scope: Scope) -> str:
    low, high = estimate.interval(scope)
    return " to ".join(estimate.metric.change(end, high - low) for end in (low, high))


def levels(estimate: Estimate) -> str:
    """As in "79.5% against 31.8%"."""
    if estimate.metric.name == "cost_usd":
        return f"${number(estimate.variant_mean)} against ${number(estimate.baseline_mean)}"
    return f"{estimate.metric.level(estimate.variant_mean)} against {estimate.metric.level(estimate.baseline_mean)}"


def moved_tasks(item: Comparison) -> dict[str, list[str]]:
    """The tasks whose own result changed, under their headings."""
    names, changes, sure = item.cells.names, item.changes, item.surely_changed
    moved = {"Could not run": names(item.pairing.lost), "Gained": names(item.pairing.gained)}
    if item.on_passes.estimate.exact or item.steady or item.is_cached:
        moved |= {"Broke": names(changes < 0), "Fixed": names(changes > 0)}
    else:
        moved["Broke, beyond chance"] = names(sure & (changes < 0))
        moved["Fixed, beyond chance"] = names(sure & (changes > 0))
        moved["Fell, perhaps by chance"] = names(~sure & (changes < -0.5))
        moved["Rose, perhaps by chance"] = names(~sure & (changes > 0.5))
    return {heading: tasks for heading, tasks in moved.items() if tasks}


def task_facts(item: Comparison) -> str:
    """Sentences on single tasks: those that surely changed, and those that the figures leave out."""
    names, gained, baseline = item.cells.names, item.pairing.gained, item.contrast.baseline
    if item.contrast.scripted:
        moved = {"loses": names(item.pairing.dropped | (item.changes < 0)), "gains": names(gained | (item.changes > 0))}
        return " ".join(f"It {verb} {some_tasks(tasks)}." for verb, tasks in moved.items() if tasks)
    facts = []
    if (item.steady or item.is_cached) and item.measured:
        moved = {"fixed": names(item.changes > 0.5), "broke": names(item.changes < -0.5)}
        verbs = " and ".join(f"{verb} {some_tasks(tasks)}" for verb, tasks in moved.items() if tasks)
        facts.append(f"Each task ended the same way in every repeat. It {verbs or 'fixed and broke no task'}.")
    if gained.any():
        facts.append(f"It gains {some_tasks(names(gained))} that {baseline} cannot do, which the figures leave out.")
    return " ".join(facts)


def conclusion(item: Comparison) -> str:
    """The verdict on the study's own tasks, as a sentence. It is empty where a finding says why there is none."""
    estimate, metric, ruling = item.estimate, item.metric, item.suite
    if item.contrast.unreadable:
        return "Only the wording differs, and a script does not read it. Run it with driver=model."
    if not item.measured or item.is_withheld or item.never_passed:
        return ""
    if estimate.exact and (metric.name == "passed" or not estimate.difference):
        return ""
    if item.unpaired and ruling.verdict != "worse":
        return "Since some tasks could not be compared, it cannot be called better or no worse."
    on_these = f"On {these_tasks(item)}"
    direction = f"{on_these} it is {'higher' if estimate.difference > 0 else 'lower'} in {metric.label}"
    if ruling.shown in ("better", "worse") or (estimate.exact and not item.margin):
        return f"{direction}." if estimate.exact else f"{direction}, by more than chance explains."
    margin = metric.size(item.margin or 0)
    if ruling.shown == "no_worse":
        if estimate.difference * metric.sign < 0 and (estimate.exact or ruling.p_adjusted <= ALPHA):
            return f"{direction}, but by less than the margin of {margin}."
        return f"{on_these} any loss is smaller than the margin of {margin}."
    doubt = f"or to rule out a loss of {margin}" if item.margin else "though there may be one"
    return joined(f"{on_these} there is too little evidence of a difference, {doubt}.", despite_the_interval(item))


def despite_the_interval(item: Comparison) -> str:
    return INTERVAL_ALONE if seems_decided(item) else ""


def seems_decided(item: Comparison) -> bool:
    """Whether its verdict on these tasks is open, although its interval looks decisive."""
    is_open = item.measured and not item.estimate.exact and item.suite.shown == "inconclusive"
    return is_open and not item.is_withheld and _interval_would_decide(item, "suite")


def _interval_would_decide(item: Comparison, scope: Scope) -> bool:
    worst, best = sorted(end * item.metric.sign for end in item.estimate.interval(scope))
    return bool(best < 0 or worst > -(item.margin or 0))


def evidence(item: Comparison) -> list[str]:
    """The figures, the trials that they rest on, and the costs. Wording under a script has none."""
    estimate, label = item.estimate, item.metric.label
    if item.contrast.unreadable or item.pairing.mixed_graders.any():
        return []
    changes = "; ".join(f"{each.metric.label} {change(each)}" for each in item.costs.values())
    costs = [f"Per trial: {changes}."] if changes else []
    if not estimate.tasks:
        return [_denominators(item)]
    if estimate.exact and not estimate.difference:
        same = f"{label}: {item.metric.level(estimate.variant_mean)}"
        return [f"On the {count(estimate.tasks, 'task')} that both ran, it is the same in {same}.", *costs]
    figures = f"{label[0].upper()}{label[1:]} {levels(estimate)}: {change(estimate, '95% interval ')}{_p_value(item)}"
    if item.looks > 1 and not estimate.exact:
        figures += f", at look {item.looks} (each further look needs stronger evidence)"
    return [f"{figures}.", _denominators(item), *costs]


def _p_value(item: Comparison) -> str:
    """The p-value that decided. It is left out if it would seem to contradict the verdict or the interval."""
    p, (low, high) = item.suite.p_adjusted, item.estimate.interval("suite")
    agreeing = {p <= ALPHA, not low <= 0 <= high, item.suite.verdict in ("better", "worse")}
    if item.estimate.exact or item.steady or item.is_cached or item.suite.verdict == "no_worse" or len(agreeing) > 1:
        return ""
    text = "<0.001" if p < 0.001 else f"={p:.2g}"
    if text == f"={ALPHA}":  # rounded, it could be on either side
        return ""
    return f", {'p' if p == item.suite.p else 'adjusted p'}{text}"


def _denominators(item: Comparison) -> str:
    cells, (old, new), clusters = item.cells, item.pairing.trials, len(item.pairing.sample)
    tasks = count(item.estimate.tasks, "paired task")
    if clusters != item.estimate.tasks and not item.estimate.exact:
        tasks += f" in {count(clusters, 'cluster')}"
    matrices = {"in error": cells.errors, "unsupported": cells.unsupported, "cached": cells.cached}
    reasons = {reason: sum(item.sides(matrix)) for reason, matrix in matrices.items()}
    reasons["unpaired"] = sum(item.sides(cells.trials)) - old - new - sum(reasons.values())
    left_out = ", ".join(f"{trials:,} {reason}" for reason, trials in reasons.items() if trials)
    return f"{tasks}, {new:,} against {count(old, 'trial')}{f'; left out: {left_out}' if left_out else ''}."


def advice(item: Comparison) -> str:
    """What an inconclusive study could have seen on its own tasks, and what it would take."""
    needs, size = item.suite.advice, item.metric.size
    if needs is None or item.never_passed or not item.gains_from_repeats:
        return ""
    if math.isinf(needs.detectable):
        seen = "This study was too small to be sure of seeing any effect"
    else:
        seen = f"This study could detect a difference of about {size(float(f'{needs.detectable:.2g}'))}"
    if needs.detectable <= needs.effect:
        return f"{seen}."
    repeats = f"{needs.repeats:,} repeats or " if needs.repeats else ""
    return f"{seen}. Detecting {size(needs.effect)} takes about {repeats}{needs.tasks:,} tasks in all."


def beyond(item: Comparison) -> str:
    """One line on whether the verdict holds on other tasks. A script's results say nothing about those."""
    if not item.measured or item.estimate.exact:
        return ""
    ruling = item.general
    text = f"Beyond these tasks: {spaced(ruling.verdict)}"
    if len(item.pairing.sample) == 1:
        return f"{text}, since one task or cluster says nothing about others."
    if ruling.verdict != "inconclusive" or not _interval_would_decide(item, "general"):
        text += f" ({span(item.estimate, 'general')}{item.metric.unit})"
    if ruling.verdict != "inconclusive" and item.suite.verdict == "inconclusive":
        text += "; the two scopes use different tests, and disagree in a borderline case such as this"
    least = item.suite.advice.tasks if item.suite.advice else item.estimate.tasks  # a wider claim cannot take fewer
    if (needs := ruling.advice) and needs.tasks > least and not item.never_passed:
        repeats = f" or {needs.repeats} repeats" if needs.repeats else ""
        text += f"; detecting {item.metric.size(needs.effect)} there takes about {needs.tasks:,} tasks{repeats}"
    return f"{text}."
