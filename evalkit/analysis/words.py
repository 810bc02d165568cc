"""A comparison as its readers get it: figures, sentences and a flat row, the same wherever they are shown."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from evalkit.analysis.stats.cells import Cells, pass_k
from evalkit.analysis.stats.comparison import Comparison, Verdict
from evalkit.analysis.stats.inference import ALPHA
from evalkit.analysis.stats.pairing import Estimate, Scope
from evalkit.analysis.stats.power import Advice
from evalkit.support.words import count as count
from evalkit.support.words import listing as listing

SCRIPT_CAVEAT = (
    "A script does not read prose: this shows compatibility, calls, time and size, and nothing about wording."
)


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
    if item.estimate.exact or item.steady or item.is_cached or item.suite.verdict == "no_worse" or len(agreeing) > 1:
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
    reasons = {"in error": errors, "unsupported": unsupported, "cached": sum(item.cached)}
    reasons["unpaired"] = sum(item.left_out) - sum(reasons.values())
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
    if (item.passes or item).estimate.exact or item.steady or item.is_cached:
        return {}  # the statement of facts names them
    sure = {*item.suite_broke, *item.suite_fixed}
    lists = {
        "Broke, beyond chance": item.suite_broke,
        "Fixed, beyond chance": item.suite_fixed,
        "Fell, perhaps by chance": [task for task in item.broke if task not in sure],
        "Rose, perhaps by chance": [task for task in item.fixed if task not in sure],
    }
    return {heading: tasks for heading, tasks in lists.items() if tasks}


# What a comparison means: first on the suite's own tasks, then beyond them

INTERVAL_ALONE = "The interval alone would decide, but it does not allow for several variants or looks."


def explanation(item: Comparison) -> str:
    """All that is said of a comparison, for places where it stands alone."""
    lines = details(item)
    if item.contrast.scripted:
        lines.append(SCRIPT_CAVEAT)
    return " ".join(lines)


def details(item: Comparison) -> list[str]:
    """The lines under a verdict."""
    moved = " ".join(f"{heading}: {listing(tasks)}." for heading, tasks in moved_tasks(item).items())
    return list(filter(None, [meaning(item), *evidence(item), moved, advice(item), beyond(item)]))


def meaning(item: Comparison) -> str:
    """Faults come before statistics."""
    return " ".join(
        filter(
            None,
            [_script_facts(item), *_faults(item), _conclusion(item), steady_facts(item), gained(item), *_doubts(item)],
        )
    )


def gained(item: Comparison) -> str:
    if not item.gained or item.contrast.scripted:
        return ""
    tasks = f"{count(len(item.gained), 'task')} that {item.contrast.baseline} cannot do ({listing(item.gained, 3)})"
    return f"It gains {tasks}, which the figures leave out."


def verdict_word(verdict: Verdict) -> str:
    return verdict.replace("_", " ")


def warnings(item: Comparison) -> list[str]:
    """What a reader must know besides the verdict and its figures."""
    return [*_faults(item), *_doubts(item)]


def script_tasks(item: Comparison) -> str:
    return _joined(_script_task_facts(item))


def _script_facts(item: Comparison) -> str:
    """Such as: It saves 634 bytes (6.7%) and loses 1 task (indexer-stop-early)."""
    if not item.contrast.scripted:
        return ""
    facts = []
    if item.presentation_bytes and item.presentation_bytes[0] != item.presentation_bytes[1]:
        old, new = item.presentation_bytes
        size = abs(new - old)
        facts.append(f"{'saves' if new < old else 'adds'} {count(round(size), 'byte')} ({size / old:.1%})")
    return _joined(facts + _script_task_facts(item))


def _script_task_facts(item: Comparison) -> list[str]:
    changed = {"loses": item.script_losses, "gains": item.script_gains}
    return [f"{verb} {count(len(tasks), 'task')} ({listing(tasks, 3)})" for verb, tasks in changed.items() if tasks]


def _joined(facts: list[str]) -> str:
    if len(facts) > 2:
        facts = [", ".join(facts[:-1]), facts[-1]]
    return f"It {' and '.join(facts)}." if facts else ""


def _faults(item: Comparison) -> Iterator[str]:
    baseline = item.contrast.baseline
    stated = set(item.dropped) if item.contrast.scripted else set()
    for before, tasks, after in [
        ("It could not run", [task for task in item.lost if task not in stated], f" that {baseline} ran"),
        ("It has no trial of", item.absent, f" that {baseline} ran"),
        (f"Only one of the two has a value of {item.metric.label} on", item.unmeasured, ""),
    ]:
        if tasks:
            yield f"{before} {count(len(tasks), 'task')}{after}: {listing(tasks, 3)}."
    if item.passes and item.passes_less and item.passes.estimate.difference < 0:
        scope: Scope = "suite" if item.passes.suite.verdict == "worse" else "general"
        yield f"It passes less often: {change(item.passes.estimate, scope=scope)}."
    if sum(item.errors) and item.suite.verdict != "inconclusive":
        yield f"This is provisional, with {count(sum(item.errors), 'trial')} in error left out."


def _conclusion(item: Comparison) -> str:
    estimate, metric, ruling = item.estimate, item.metric, item.suite
    if item.mixed_graders:
        return (
            f"No verdict: different graders graded the trials of {count(len(item.mixed_graders), 'task')} "
            f"({listing(item.mixed_graders, 3)}). Run `evalkit regrade` to grade them all alike."
        )
    if item.if_not_redrawn:
        return "No verdict: it depends on trials that were drawn again."
    if item.contrast.unreadable:
        return "Only the wording differs, and a script does not read it. Run it with driver=model."
    if not estimate.tasks:
        return f"No task has a value of {metric.name} under both it and {item.contrast.baseline}."
    if estimate.exact and metric.name == "passed" and (item.script_losses or item.script_gains):
        return ""
    if item.unpaired and ruling.verdict != "worse":
        return "Since those tasks could not be compared, it cannot be called better or no worse."
    if item.never_passed and ruling.verdict == "inconclusive":
        return "Neither passed a single trial, so nothing tells them apart. Look at the tasks and their checks."

    on_these = f"On {these_tasks(item)}"
    direction = f"{on_these} it is {'higher' if estimate.difference > 0 else 'lower'} in {metric.label}"
    if estimate.exact and not estimate.difference:
        return ""
    if estimate.exact and ruling.verdict != "no_worse":
        return f"{direction}."
    if ruling.shown in ("better", "worse"):
        return f"{direction}, by more than chance explains."
    if ruling.shown == "no_worse" and item.margin is not None:
        margin = metric.size(item.margin)
        if estimate.difference * metric.sign < 0 and (estimate.exact or ruling.p_adjusted <= ALPHA):
            return f"{direction}, but by less than the margin of {margin}."
        return f"{on_these} any loss is smaller than the margin of {margin}."

    text = f"{on_these} there is too little evidence of a difference, "
    if item.margin is None:
        text += "though there may be one."
    else:
        text += f"or to rule out a loss of {metric.size(item.margin)}."
    return f"{text} {INTERVAL_ALONE}" if seems_decided(item) else text


def seems_decided(item: Comparison) -> bool:
    """Whether its verdict on these tasks is open, although its interval looks decisive."""
    is_open = (
        item.measured and not item.estimate.exact and item.suite.shown == "inconclusive" and not item.if_not_redrawn
    )
    return is_open and _interval_would_decide(item, "suite")


def _interval_would_decide(item: Comparison, scope: Scope) -> bool:
    """Whether the plain interval excludes 0 or the margin, so that it seems to contradict an open verdict."""
    worst, best = sorted(end * item.metric.sign for end in item.estimate.interval(scope))
    return best < 0 or worst > -(item.margin or 0)


def _doubts(item: Comparison) -> Iterator[str]:
    baseline = item.contrast.baseline
    passes = item.passes or item
    if lenient := passes.if_read:
        scope: Scope = "suite" if lenient.suite.verdict != passes.suite.verdict else "general"
        yield (
            f"If the unread answers ({item.unread[1]:,} of its own, {item.unread[0]:,} of {baseline}'s) were right, "
            f"the verdict on pass rate {'on' if scope == 'suite' else 'beyond'} these tasks would be "
            f"{verdict_word(lenient.ruling(scope).verdict)}."
        )
    if strict := passes.if_not_redrawn:
        yield (
            f"Had the trials that were drawn again failed ({item.redrawn[1]:,} of its own, {item.redrawn[0]:,} of "
            f"{baseline}'s), the verdict on pass rate would be {verdict_word(strict.suite.verdict)}. The agent may "
            "have caused those redraws: find their cause, mend it, and run a new study."
        )
    if sum(item.cached):
        yield (
            f"{count(sum(item.cached), 'trial')} got the very replies of another, ids included, as from a cache. "
            "Each reply counts once. Turn the cache off for repeats that tell something."
        )


def steady_facts(item: Comparison) -> str:
    """What a model that repeats itself did, task by task."""
    if not (item.steady or item.is_cached) or not item.measured:
        return ""
    changed = {"fixed": item.fixed, "broke": item.broke}
    facts = [f"{verb} {count(len(tasks), 'task')} ({listing(tasks, 3)})" for verb, tasks in changed.items() if tasks]
    return f"No task's outcome varied between repeats. {_joined(facts or ['changed none'])}"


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
    ways = [f"{needs.repeats:,} repeats"] if needs.repeats else []
    ways.append(f"{needs.tasks:,} tasks")
    return f"{seen}. Detecting {size(needs.effect)} takes about {' or '.join(ways)} in all."


def beyond(item: Comparison) -> str:
    """The general scope, in one line. A script's facts are about its own tasks alone."""
    if not item.measured or item.estimate.exact:
        return ""
    ruling = item.general
    text = f"Beyond these tasks: {verdict_word(ruling.verdict)}"
    if item.clusters == 1:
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


# As a row


def record(item: Comparison, cells: Cells) -> dict[str, Any]:
    estimate, pairs = item.estimate, item.contrast.pairs
    k, chances = pass_k(cells, pairs[0]) if "passed" in cells.measures and len(pairs) == 1 else (0, [math.nan] * 2)
    return {
        "variant": item.contrast.variant,
        "metric": estimate.metric.name,
        "tasks": estimate.tasks,
        "difference": estimate.difference,
        "low": estimate.low,
        "high": estimate.high,
        "p": item.general.p,
        "p_adjusted": item.general.p_adjusted,
        "verdict": item.general.verdict,
        "suite_low": estimate.suite_low,
        "suite_high": estimate.suite_high,
        "suite_p": item.suite.p,
        "suite_p_adjusted": item.suite.p_adjusted,
        "suite_verdict": item.suite.verdict,
        "baseline": item.contrast.baseline,
        "mean": estimate.variant_mean,
        "baseline_mean": estimate.baseline_mean,
        "clusters": item.clusters,
        **_both("trials", item.trials),
        **_both("errors", item.errors),
        **_both("unsupported", item.unsupported),
        **_both("left_out", item.left_out),
        **_both("unread", item.unread),
        **_both("cached", item.cached),
        **_both("redrawn", item.redrawn),
        "looks": item.looks,
        **_advice("", item.general.advice),
        **_advice("suite_", item.suite.advice),
        "k": k,
        "pass_k": chances[1],
        "baseline_pass_k": chances[0],
        "lost": item.lost,
        "absent": item.absent,
        "unmeasured": item.unmeasured,
        "mixed_graders": item.mixed_graders,
        "fixed": item.fixed,
        "broke": item.broke,
        "suite_fixed": item.suite_fixed,
        "suite_broke": item.suite_broke,
        "explanation": explanation(item),
    }


def _both(name: str, counts: tuple[int, int]) -> dict[str, int]:
    return {name: counts[1], f"baseline_{name}": counts[0]}


def _advice(prefix: str, advice: Advice | None) -> dict[str, float]:
    names = [prefix + name for name in ("detectable", "effect", "tasks_needed", "repeats_needed")]
    if advice is None:
        return dict.fromkeys(names, math.nan)
    return dict(zip(names, [advice.detectable, advice.effect, advice.tasks, advice.repeats or math.nan], strict=True))
