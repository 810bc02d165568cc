"""What a comparison means, in sentences: first on the suite's own tasks, then beyond them."""

import math
from collections.abc import Iterator

from evalkit.analysis import words
from evalkit.analysis.comparison import Comparison, Verdict
from evalkit.analysis.inference import ALPHA
from evalkit.analysis.pairing import Scope
from evalkit.analysis.words import count, listing, these_tasks

INTERVAL_ALONE = "The interval alone would decide, but it does not allow for several variants or looks."


def explanation(item: Comparison) -> str:
    """All that is said of a comparison, for places where it stands alone."""
    lines = details(item)
    if item.contrast.scripted:
        lines.append(words.SCRIPT_CAVEAT)
    return " ".join(lines)


def details(item: Comparison) -> list[str]:
    """The lines under a verdict."""
    moved = " ".join(f"{heading}: {listing(tasks)}." for heading, tasks in words.moved_tasks(item).items())
    return list(filter(None, [meaning(item), *words.evidence(item), moved, advice(item), beyond(item)]))


def meaning(item: Comparison) -> str:
    """Faults come before statistics."""
    return " ".join(filter(None, [_script_facts(item), *_faults(item), _conclusion(item), *_doubts(item)]))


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
        yield f"It passes less often: {words.change(item.passes.estimate, scope=scope)}."
    if sum(item.errors) and item.suite.verdict != "inconclusive":
        yield f"This is provisional, with {count(sum(item.errors), 'trial')} in error left out."


def _conclusion(item: Comparison) -> str:
    estimate, metric, decision = item.estimate, item.metric, item.suite
    if item.mixed_graders:
        return (
            f"No verdict: different graders graded the trials of {count(len(item.mixed_graders), 'task')} "
            f"({listing(item.mixed_graders, 3)}). Run `evalkit regrade` to grade them all alike."
        )
    if item.contrast.unreadable:
        return "Only the wording differs, and a script does not read it. Run it with driver=model."
    if not estimate.tasks:
        return f"No task has a value of {metric.name} under both it and {item.contrast.baseline}."
    if estimate.exact and metric.name == "passed" and (item.script_losses or item.script_gains):
        return ""
    if item.unpaired and decision.verdict != "worse":
        return "Since those tasks could not be compared, it cannot be called better or no worse."
    if item.never_passed and decision.verdict == "inconclusive":
        return "Neither passed a single trial, so nothing tells them apart. Look at the tasks and their checks."

    on_these = f"On {these_tasks(item)}"
    direction = f"{on_these} it is {'higher' if estimate.difference > 0 else 'lower'} in {metric.label}"
    if estimate.exact and not estimate.difference:
        return ""
    if estimate.exact and decision.verdict != "no_worse":
        return f"{direction}."
    if decision.shown in ("better", "worse"):
        return f"{direction}, by more than chance explains."
    if decision.shown == "no_worse" and item.margin is not None:
        margin = metric.size(item.margin)
        if estimate.difference * metric.sign < 0 and (estimate.exact or decision.p_adjusted <= ALPHA):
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
    is_open = item.measured and not item.estimate.exact and item.suite.shown == "inconclusive"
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
            f"{verdict_word(lenient.decision(scope).verdict)}."
        )
    if item.retried_unevenly:
        yield (
            f"Errors that were retried fell unevenly: {item.retried[1]:,} under it and {item.retried[0]:,} under "
            f"{baseline}. If a variant caused them, the retries make it look better than it is."
        )


def advice(item: Comparison) -> str:
    """What an inconclusive study could have seen on its own tasks, and what it would take."""
    needs, size = item.suite.advice, item.metric.size
    if needs is None or item.never_passed:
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
    decision = item.general
    text = f"Beyond these tasks: {verdict_word(decision.verdict)}"
    if item.clusters == 1:
        return f"{text}, since one task or cluster says nothing about others."
    if decision.verdict != "inconclusive" or not _interval_would_decide(item, "general"):
        text += f" ({words.span(item.estimate, 'general')}{item.metric.unit})"
    if decision.verdict != "inconclusive" and item.suite.verdict == "inconclusive":
        text += "; the two scopes use different tests, and disagree in a borderline case such as this"
    if (needs := decision.advice) and needs.tasks > item.estimate.tasks and not item.never_passed:
        repeats = f" or {needs.repeats} repeats" if needs.repeats else ""
        text += f"; detecting {item.metric.size(needs.effect)} there takes about {needs.tasks:,} tasks{repeats}"
    return f"{text}."
