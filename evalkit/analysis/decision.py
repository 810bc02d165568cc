"""Ship or keep: the one decision that every output, the gates and the searches give. standings.py has its rules."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from html import escape
from typing import Literal

from evalkit.analysis import commands, words
from evalkit.analysis.breakdown import sentence
from evalkit.analysis.commands import NextStep
from evalkit.analysis.review import Review, kind_name
from evalkit.analysis.searches import Search
from evalkit.analysis.standings import Candidate, Case, Standing, candidates, main_cost
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.pairing import Estimate
from evalkit.support.words import count

_MOST = 3  # settings or interactions in the decision
Action = Literal["ship", "keep", "open", "none"]


@dataclass(frozen=True)
class Decision:
    """What to ship or keep, and why.

    action: `ship`, `keep`, `open` while the evidence settles neither, or `none` where there is nothing to choose.
    variant: the one to ship, or else the one that came closest.
    grounds: a few lines, under labels such as Effect, Against and Cost.
    """

    action: Action
    headline: str
    variant: str | None = None
    grounds: dict[str, str] = field(default_factory=dict)
    next_step: NextStep | None = None

    def __repr__(self) -> str:
        return f"<Decision: {self.headline}>"

    def _repr_html_(self) -> str:
        rows = "".join(f"<li><b>{escape(label)}:</b> {escape(text)}</li>" for label, text in self.grounds.items())
        step = (
            self.next_step and f"<p>{escape(self.next_step.purpose)} <code>{escape(self.next_step.command)}</code></p>"
        )
        body = f"<h4>{escape(self.headline)}</h4><ul>{rows}</ul>{step or ''}"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def __str__(self) -> str:
        lines = [self.headline, *(f"  {label}: {text}" for label, text in self.grounds.items())]
        if self.next_step:
            lines += [self.next_step.purpose, f"  {self.next_step.command}"]
        return "\n".join(lines)


def decide_study(review: Review, failing_gate: Collection[str] = ()) -> Decision:
    summary = review.summary
    if summary.needless and not summary.groups:
        return Decision("none", "Nothing to decide: every variant presents the same, so no first call can differ.")
    if not summary.groups and not summary.is_running:
        return Decision("open", "No decision: the study has no trials.")
    if review.is_tuning:
        step = commands.see_held_out(review)
        grounds = {} if step else {"Result": "No wording has been compared on the held-out tasks."}
        return Decision("none", "No decision here: these trials only served to choose a wording.", None, grounds, step)
    ranked = candidates(review.cases, failing_gate)
    if not summary.complete:
        return _incomplete(review, ranked)
    if not ranked:
        return _without_comparison(review)
    decision = decide_among(ranked, review.search)
    decision = replace(decision, grounds=decision.grounds | _factorial(review))
    if decision.action == "ship":
        return replace(decision, next_step=commands.export(review, ranked[0].variant))
    return replace(decision, next_step=commands.towards_a_decision(review, ranked[0]))


def _factorial(review: Review) -> dict[str, str]:
    """The settings that matter, over all models, and what they depend on."""
    pooled, groups = review.breakdown.pooled, review.summary.groups
    effects = pooled.effects if pooled else groups[0].effects if not groups[1:] else []
    sure = [each for each in effects if not each.contrast.scripted and each.suite.verdict in ("better", "worse")]
    lines = {
        "Settings": " ".join(f"{each.contrast.variant} is {words.change(each.estimate)}." for each in sure[:_MOST]),
        "Depends": " ".join(map(sentence, review.breakdown.findings[:_MOST])),
    }
    return {label: text for label, text in lines.items() if text}


def decide_among(ranked: list[Candidate], search: Search | None = None) -> Decision:
    best = ranked[0]
    action, headline = _headline(ranked)
    if search and _misses_the_goal(search, best):
        baseline = best.case.item.contrast.baseline
        action, headline = "keep", f"Keep {baseline}: the held-out tasks did not confirm {best.variant}."
    return Decision(action, headline, best.variant, _grounds(ranked))


def _misses_the_goal(search: Search, best: Candidate) -> bool:
    """To be no worse is not enough for a search, unless it is an ablation that uses no more tokens."""
    if best.standing == Standing.NO_WORSE and search.command == "ablate":
        cost = main_cost(best.case.item)
        return cost is not None and cost.suite_low > 0
    return best.standing in (Standing.OPEN, Standing.NARROW, Standing.TRADE_OFF, Standing.NO_WORSE)


def _incomplete(review: Review, ranked: list[Candidate]) -> Decision:
    grounds = {}
    if len(ranked) == 1:
        case = ranked[0].case
        grounds["So far"] = f"{case.variant}: {review.verdict(case.item)}{case.under}. {_effect(case.item)}".strip()
    elif ranked:
        grounds["So far"] = _gathered((review.verdict(each.case.item), each.variant) for each in ranked)
    if review.search:
        grounds["To finish"] = f"Run the same evalkit {review.search.command} again, with study={review.summary.study}."
    headline = f"No decision yet: the study is {review.shortfall}."
    return Decision("open", headline, None, grounds, commands.resume(review))


def _without_comparison(review: Review) -> Decision:
    variants = {variant for part in review.groups for variant in part.group.variants}
    if len(variants) > 1:
        return Decision("open", f"No decision: no current variant ran alongside {review.summary.baseline}.")
    (variant,) = variants
    headline, grounds = "One variant ran, so there is nothing to choose between.", {}
    for part in review.groups:
        passed = f"{part.group.counts[variant]['passed']:,} of {count(int(part.group.cells.trials.sum()), 'trial')}"
        kinds = ", ".join(f"{counts[0]:,} {kind_name(kind)}" for kind, counts in part.failures_by_kind.items())
        failed = f"{kinds}." if kinds else ""
        if review.groups[1:]:
            grounds[review.summary.agent_name(part.group)] = f"Passed {passed}. {failed}".strip()
        else:
            headline = f"{variant} passed {passed}. No other variant ran."
            grounds = {"Not passed": failed} if failed else {}
    steps = (commands.see_failures(review, part, variant) for part in review.groups)
    return Decision("none", headline, None, grounds, next(filter(None, steps), None))


def _headline(ranked: list[Candidate]) -> tuple[Action, str]:
    best, case = ranked[0], ranked[0].case
    item, variant, baseline, under = case.item, case.variant, case.item.contrast.baseline, case.under
    gains_under = f" under {' and '.join(each.agent_name for each in best.gains)}" if case.agent_name else ""
    if best.gains and best.standing == Standing.OPPOSED and case.objections:
        gained = f"{variant} {_gain(item)}{gains_under}, but{under} {case.objections[0].clause}"
        return "open", f"{'Your call' if case.objections[0].kind == 'harm' else 'No decision'}: {gained}."
    if best.gains and best.standing in (Standing.OPEN, Standing.NARROW, Standing.TRADE_OFF):
        return "open", f"No decision yet: {variant} {_gain(item)}{gains_under}, but is unproven{under}."
    match best.standing:
        case Standing.BETTER:
            return "ship", f"Ship {variant}: it {_gain(item)} than {baseline}{gains_under}."
        case Standing.CHEAPER:
            return "ship", f"Ship {variant}: it {_saving(case)}{under}, and {_no_worse(item)}."
        case Standing.NO_WORSE:
            gain = "no broad gain" if item.suite.verdict == "better" else "no gain"
            return "ship", f"Safe to ship {variant}: it {_no_worse(item)}, though it shows {gain}."
        case Standing.TRADE_OFF:
            loss = (item.passes or item).metric.size(case.largest_loss)
            return "open", f"Your call: {variant} {_merit(case)}{under}, but its pass rate may be up to {loss} lower."
        case Standing.OPPOSED:
            objection = case.objection("harm") or case.objections[0]
            opening = "Your call" if objection.kind == "harm" else "No decision"
            return "open", f"{opening}: {variant} {_merit(case)}{under}, but {objection.clause}."
        case Standing.NARROW:
            return "open", f"Keep {baseline} for now: the gain of {variant}{under} {case.narrowness}."
        case Standing.OPEN if not case.had_enough_trials and all(each.unfit_suite for each in best.cases):
            return "open", f"Keep {baseline} for now: these tasks cannot show a difference."
        case Standing.OPEN if case.had_enough_trials:
            finding = "no variant shows a" if ranked[1:] else f"{variant} shows no"
            return "keep", f"Keep {baseline}: {finding} gain in {item.metric.label}."
        case Standing.OPEN if ranked[1:]:
            return "open", f"Keep {baseline} for now: no variant is shown to be better."
        case Standing.OPEN:
            return "open", f"Keep {baseline} for now: there is too little evidence on {variant}{under}."
        case Standing.NEEDS_MODEL:
            return "open", f"No decision: {variant} changes what a model reads, and a script reads none of it."
        case Standing.UNSOUND:
            return "open", f"No decision: {_flaw(case)}."
        case Standing.UNSEEN if case.changes_nothing:
            return "keep", f"Keep {baseline}: {variant} changed no result."
        case Standing.UNSEEN:
            return "keep", f"Keep {baseline}: the wording of {variant} never reached the model."
        case Standing.FAILS_GATE:
            return "keep", f"Keep {baseline}: {variant} fails the gate."
        case Standing.FALSE_SAVING:
            return "keep", f"Keep {baseline}: the saving of {variant} comes from trials that failed or gave up."
        case Standing.HARMFUL:
            elsewhere = f", though it is better{gains_under}" if best.gains else ""
            return "keep", f"Keep {baseline}: {_harm(case)}{under}{elsewhere}."


def _gain(item: Comparison) -> str:
    return "passes more often" if item.metric.name == "passed" else f"is {item.metric.better} in {item.metric.label}"


def _saving(case: Case) -> str:
    return f"saves {case.saving:.0%} of {(main_cost(case.item) or case.item).metric.label}"


def _merit(case: Case) -> str:
    if case.by_figures == Standing.NO_WORSE:
        return "is no worse overall"
    return _saving(case) if case.saving and case.by_figures != Standing.BETTER else _gain(case.item)


def _no_worse(item: Comparison) -> str:
    baseline = item.contrast.baseline
    if item.margin is None:
        return f"passes the same tasks as {baseline}" if item.estimate.exact else "passes no less often"
    return f"is within {item.metric.size(item.margin)} of {baseline} in {item.metric.label}, or better"


def _harm(case: Case) -> str:
    item = case.item
    objection = case.objection("critical", "harm")
    if objection and (objection.kind == "critical" or not (item.worse or item.passes_less)):
        return case.variant + objection.clause.removeprefix("it")
    if lost := item.script_losses or item.dropped:
        return f"{case.variant} loses {count(len(lost), 'task')}"
    if item.passes_less or item.metric.name == "passed":
        return f"{case.variant} passes less often"
    return f"{case.variant} is worse in {item.metric.label}"


def _flaw(case: Case) -> str:
    item, both = case.item, f"{case.variant} and {case.item.contrast.baseline}"
    if objection := case.objection("unsound"):
        return objection.clause
    if item.mixed_graders:
        return f"{both} were graded by different checks"
    if item.never_passed:
        return f"{both} passed no trial"
    if case.hangs_on_unread_answers:
        return f"the verdict on {case.variant} depends on answers that the checks could not read"
    return f"{both} were not measured on the same tasks"


def _grounds(ranked: list[Candidate]) -> dict[str, str]:
    """The size of the best candidate's effect, how sure that is, what speaks against it, and what it costs."""
    best, case = ranked[0], ranked[0].case
    lines = {"Closest": best.variant if best.standing == Standing.OPEN and ranked[1:] else ""}
    if best.cases[1:]:  # a line for each agent, the gains first
        for each in sorted(best.cases, key=lambda each: -each.standing):
            lines[each.agent_name] = f"{_effect(each.item)} {_certainty(each)}".strip() or "Not measured."
    else:
        lines |= {"Effect": _effect(case.item), "How sure": _certainty(case)}
    lines |= {
        "Against": " ".join(_prefixed(each, one.detail) for each in best.cases for one in each.objections).strip(),
        "New tasks": words.gained(case.item),
        "Advice": _prefixed(case, case.unfit_suite) if case.standing in (Standing.OPEN, Standing.UNSOUND) else "",
        "Cost": _prefixed(case, _cost(case.item)),
        "Caution": " ".join(filter(None, (_prefixed(each, _caution(each)) for each in best.cases))),
        "Others": _others(ranked),
    }
    return {label: text for label, text in lines.items() if text}


def _prefixed(case: Case, text: str) -> str:
    return f"Under {case.agent_name}: {text}" if text and case.agent_name else text


def _effect(item: Comparison) -> str:
    estimate, metric = item.estimate, item.metric
    if not item.measured:
        return words.script_tasks(item)
    levels = f"{metric.level(estimate.variant_mean)} against {metric.level(estimate.baseline_mean)}"
    if estimate.exact and metric.name == "passed":
        if not (item.script_losses or item.script_gains):
            return f"Its scripts pass the same tasks as under {item.contrast.baseline}."
        return f"{words.script_tasks(item)} Of the {count(estimate.tasks, 'task')} that both ran, it passes {levels}."
    if metric.proportion:
        return f"{metric.label.capitalize()} {levels}: {metric.change(estimate.difference, 0)} percentage points."
    return f"{metric.label.capitalize()} {levels}: {_relative(estimate)} per trial."


_ON_OTHER_TASKS = {
    "better": "It is better on other tasks like them too.",
    "worse": "It is worse on other tasks like them.",
    "no_worse": "It is no worse on other tasks like them.",
    "inconclusive": "The study does not show whether this holds on other tasks.",
}


def _certainty(case: Case) -> str:
    item = case.item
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
    text = f"{words.steady_facts(item)} {text}".strip()
    if case.standing in (Standing.OPEN, Standing.UNSEEN):
        return text if case.unfit_suite or case.standing == Standing.UNSEEN else f"{text} {words.advice(item)}".strip()
    if case.agent_name:  # a line for each agent must be short
        return text
    return f"{text} {_ON_OTHER_TASKS[item.general.verdict]}"


def _cost(item: Comparison) -> str:
    sentences = []
    if costs := [_one_cost(cost) for cost in item.costs if cost.metric.name != "seconds"]:
        sentences.append(f"Per trial: {', '.join(costs)}.")
    if item.presentation_bytes and item.presentation_bytes[0] != item.presentation_bytes[1]:
        old, new = item.presentation_bytes
        size = f"{count(round(abs(new - old)), 'byte')} {'shorter' if new < old else 'longer'}"
        sentences.append(f"The presentation is {size}" + (f" ({abs(new / old - 1):.1%})." if old else "."))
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


def _caution(case: Case) -> str:
    item = case.item
    sentences = [*words.warnings(item), case.false_saving]
    if item.suite.verdict == "no_worse" and all(end * item.metric.sign < 0 for end in item.estimate.interval("suite")):
        sentences.append(f"It is worse in {item.metric.label}, but by less than the margin.")
    if item.suite.verdict == "better" and case.standing > Standing.NARROW and case.narrowness:
        sentences.append(f"Its gain {case.narrowness}.")
    return " ".join(filter(None, [*sentences, *case.notes]))


_STANDING_WORDS = {
    Standing.HARMFUL: "worse",
    Standing.FALSE_SAVING: "saves by failing",
    Standing.FAILS_GATE: "fails the gate",
    Standing.UNSEEN: "never reached the model",
    Standing.UNSOUND: "not comparable",
    Standing.NEEDS_MODEL: "needs a model",
    Standing.OPEN: "inconclusive",
    Standing.NARROW: "a narrow gain",
    Standing.OPPOSED: "a gain with an objection",
    Standing.TRADE_OFF: "a gain that may cost passes",
    Standing.NO_WORSE: "no worse",
    Standing.CHEAPER: "cheaper",
    Standing.BETTER: "better",
}


def _others(ranked: list[Candidate]) -> str:
    text = _gathered((_STANDING_WORDS[each.standing], each.variant) for each in ranked[1:])
    if ranked[1:] and ranked[1].standing == ranked[0].standing >= Standing.CHEAPER:
        text += " The recommended one did best here, but its lead over the next may be chance."
    return text


def _gathered(headed: Iterable[tuple[str, str]]) -> str:
    """Variants under their headings, as in "Better: terse. Worse: 3 variants." """
    variants: dict[str, list[str]] = {}
    for heading, variant in headed:
        variants.setdefault(heading, []).append(variant)
    return " ".join(
        f"{heading.capitalize()}: {count(len(names), 'variant') if names[1:] else names[0]}."
        for heading, names in variants.items()
    )
