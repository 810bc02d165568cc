"""The few lines under a recommendation: the size of the effect, how sure it is, and what it costs."""

import math

from evalkit.analysis import words
from evalkit.analysis.comparison import Comparison
from evalkit.analysis.giving_up import FalseSaving
from evalkit.analysis.pairing import Estimate
from evalkit.analysis.review import GroupReview, Review
from evalkit.report import failure_tables, headlines
from evalkit.report.standings import Candidate, Standing


def of(review: Review, ranked: list[Candidate]) -> dict[str, str]:
    """For the first candidate."""
    best, item = ranked[0], ranked[0].item
    lines = {
        "Closest": best.variant if best.standing == Standing.OPEN and ranked[1:] else "",
        "Effect": _effect(item),
        "How sure": _certainty(best),
        "Cost": _cost(item),
        "Caution": _caution(best),
        "Others": _others(review, ranked),
    }
    return {label: text for label, text in lines.items() if text}


def so_far(review: Review, ranked: list[Candidate]) -> dict[str, str]:
    if len(ranked) != 1:
        return {"So far": _by_verdict(review, ranked)} if ranked else {}
    best = ranked[0]
    verdict = headlines.verdict(review.summary, best.item) + headlines.under(review.summary, best.part.group)
    return {"So far": f"{best.variant}: {verdict}. {_effect(best.item)}".strip()}


def alone(review: Review) -> dict[str, str]:
    """For a study of one variant."""
    lines = {}
    for part in review.groups:
        row, trials = next(iter(part.group.counts.values())), int(part.group.cells.trials.sum())
        kinds = [f"{counts[0]:,} {failure_tables.kind_name(kind)}" for kind, counts in part.failures_by_kind.items()]
        failed = f"{', '.join(kinds)}." if kinds else ""
        if review.groups[1:]:
            lines[headlines.agent_name(review.summary, part.group)] = (
                f"Passed {row['passed']:,} of {words.count(trials, 'trial')}. {failed}".strip()
            )
        elif failed:
            lines["Not passed"] = failed
    return lines


def cautions(part: GroupReview, item: Comparison) -> list[str]:
    """What a comparison cannot know by itself."""
    saving = part.false_savings.get(item.contrast.variant)
    return [_false_saving(saving)] if saving and any(item is each for each in part.group.comparisons) else []


def _false_saving(saving: FalseSaving) -> str:
    text = f"Its saving of {saving.share:.0%} of {saving.metric.label} comes mostly from trials that failed or gave up"
    if math.isnan(saving.change_when_passing):
        return f"{text}: there is no task that both passed."
    return f"{text}: among passing trials the change is {words.signed_share(saving.change_when_passing)}."


def _caution(best: Candidate) -> str:
    item = best.item
    sentences = words.warnings(item) + cautions(best.part, item)
    is_sure_loss = all(end * item.metric.sign < 0 for end in item.estimate.interval("suite"))
    if item.suite.verdict == "no_worse" and is_sure_loss:
        sentences.append(f"It is worse in {item.metric.label}, but by less than the margin.")
    return " ".join(sentences + failure_tables.cut_notes(best.part, [best.variant]))


def _effect(item: Comparison) -> str:
    estimate, metric = item.estimate, item.metric
    if not item.measured:
        return words.script_tasks(item)
    if estimate.exact and metric.name == "passed":
        if not (item.script_losses or item.script_gains):
            return f"Its scripts pass the same tasks as under {item.contrast.baseline}."
        rates = f"{metric.level(estimate.variant_mean)} against {metric.level(estimate.baseline_mean)}"
        tasks = words.count(estimate.tasks, "task")
        return f"{words.script_tasks(item)} Of the {tasks} that both ran, it passes {rates}."
    if metric.proportion:
        size = f"{metric.change(estimate.difference, 0)} percentage points"
    else:
        size = f"{_relative(estimate)} per trial"
    levels = f"{metric.level(estimate.variant_mean)} against {metric.level(estimate.baseline_mean)}"
    return f"{metric.label.capitalize()} {levels}: {size}."


def _certainty(best: Candidate) -> str:
    item = best.item
    if not item.measured:
        return ""
    if item.estimate.exact:
        return "A script makes the same calls every time, so this is exact. It says nothing about wording."
    low, high = item.estimate.interval("suite")
    if math.isfinite(high - low):
        span = words.span(item.estimate, "suite") + item.metric.unit
        text = f"On {words.these_tasks(item)}, the true difference is likely {span} (95% interval)."
    else:
        text = "There are too few trials for an interval."
    if words.seems_decided(item):
        text += f" {words.INTERVAL_ALONE}"
    if best.standing == Standing.OPEN:
        return f"{text} {words.advice(item)}".strip()
    return f"{text} {_ON_OTHER_TASKS[item.general.verdict]}"


_ON_OTHER_TASKS = {
    "better": "It is better on other tasks like them too.",
    "worse": "It is worse on other tasks like them.",
    "no_worse": "It is no worse on other tasks like them.",
    "inconclusive": "The study does not show whether this holds on other tasks.",
}


def _cost(item: Comparison) -> str:
    sentences = []
    if costs := [_one_cost(cost) for cost in item.costs if cost.metric.name != "seconds"]:
        sentences.append(f"Per trial: {', '.join(costs)}.")
    if item.presentation_bytes and item.presentation_bytes[0] != item.presentation_bytes[1]:
        old, new = item.presentation_bytes
        size = words.count(round(abs(new - old)), "byte")
        sentences.append(
            f"The presentation is {size} {'shorter' if new < old else 'longer'} ({abs(new / old - 1):.1%})."
        )
    return " ".join(sentences)


def _one_cost(cost: Estimate) -> str:
    if not cost.difference:
        return f"{cost.metric.label} unchanged"
    may_be_chance = not cost.exact and not (cost.suite_low > 0 or cost.suite_high < 0)
    return f"{cost.metric.label} {_relative(cost)}" + (" (may be chance)" if may_be_chance else "")


def _relative(estimate: Estimate) -> str:
    if estimate.metric.proportion or not estimate.baseline_mean > 0:
        return estimate.metric.change(estimate.difference, 0) + estimate.metric.unit
    return words.signed_share(estimate.difference / estimate.baseline_mean)


def _others(review: Review, ranked: list[Candidate]) -> str:
    text = _by_verdict(review, ranked[1:])
    if ranked[1:] and ranked[1].standing == ranked[0].standing >= Standing.CHEAPER:
        text += " The recommended one did best here, but its lead over the next may be chance."
    return text


def _by_verdict(review: Review, ranked: list[Candidate]) -> str:
    variants: dict[str, list[str]] = {}
    for each in ranked:
        variants.setdefault(headlines.verdict(review.summary, each.item), []).append(each.variant)
    return " ".join(
        f"{verdict.capitalize()}: {words.count(len(names), 'variant') if names[1:] else names[0]}."
        for verdict, names in variants.items()
    )
