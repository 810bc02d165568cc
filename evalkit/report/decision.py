"""The decision as its readers get it: a headline, a few lines of grounds, and the next command."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from html import escape

from evalkit.analysis.breakdown import Breakdown
from evalkit.analysis.data import StudyData
from evalkit.analysis.decision import Action, Candidate, Choice
from evalkit.analysis.rules.finding import SMALLEST_GAIN, Case, Weight
from evalkit.analysis.stats.comparison import USUAL_MARGIN, Comparison
from evalkit.analysis.stats.effects import Interaction
from evalkit.analysis.stats.pairing import Estimate
from evalkit.report import commands, figures, verdicts, wording
from evalkit.report.commands import NextStep
from evalkit.report.why.wording import why_line
from evalkit.support.words import count, joined, listing

_MOST = 3  # settings or interactions
_OPENINGS = dict.fromkeys([Weight.UNSOUND, Weight.DOUBT], "No decision")
_OPENINGS |= dict.fromkeys([Weight.HARM, Weight.TRADE_OFF], "Your call")
_ON_OTHER_TASKS = {
    "better": "It is better on other tasks like them too.",
    "worse": "It is worse on other tasks like them.",
    "no_worse": "It is no worse on other tasks like them.",
    "inconclusive": "The study does not show whether this holds on other tasks.",
}


@dataclass(frozen=True)
class StatedFinding:
    """One thing that speaks for or against a variant. A variant is shipped only if none of its findings `blocks`."""

    variant: str
    code: str
    blocks: bool
    text: str


@dataclass(frozen=True)
class Decision:
    """What to ship or keep, and why.

    action: `ship`, `keep`, `open` while the evidence settles neither, or `none` where there is nothing to choose.
    variant: the one to ship, or else the one that came closest.
    grounds: a few lines, under labels such as Effect, Against and Cost.
    findings: all that speaks for or against each variant.
    """

    action: Action
    headline: str
    variant: str | None = None
    grounds: dict[str, str] = field(default_factory=dict)
    next_step: NextStep | None = None
    findings: list[StatedFinding] = field(default_factory=list)

    def __repr__(self) -> str:
        return f"<Decision: {self.headline}>"

    def _repr_html_(self) -> str:
        rows = "".join(f"<li><b>{escape(label)}:</b> {escape(text)}</li>" for label, text in self.grounds.items())
        body = f"<h4>{escape(self.headline)}</h4><ul>{rows}</ul>"
        if step := self.next_step:
            body += f"<p>{escape(step.purpose)} <code>{escape(step.command)}</code></p>"
        return f'<div class="tex2jax_ignore mathjax_ignore">{body}</div>'

    def __str__(self) -> str:
        lines = [self.headline, *(f"  {label}: {text}" for label, text in self.grounds.items())]
        if self.next_step:
            lines += [self.next_step.purpose, f"  {self.next_step.command}"]
        return "\n".join(lines)


def state(choice: Choice, breakdown: Breakdown | None = None) -> Decision:
    study, variant = choice.study, None
    if not study.groups and not study.is_running:
        nothing = "Nothing to decide: every variant presents the same, so no first call can differ."
        headline, grounds, step = nothing if study.needless else "No decision: the study has no trials.", {}, None
    elif study.settings.tuning:
        headline, step = "No decision here: these trials only served to choose a wording.", commands.see_held_out(study)
        grounds = {} if step else {"Result": "No wording has been compared on the held-out tasks."}
    elif choice.is_held_up:
        headline, grounds = f"No decision yet: the study is {shortfall(study)}.", _so_far(choice)
        step = commands.resume(study)
    elif not choice.candidates:
        headline, grounds, step = _without_comparison(choice)
    else:
        best = choice.candidates[0]
        headline, variant = _headline(choice, best), best.variant
        grounds = _grounds(choice, best) | _factorial(choice, breakdown or Breakdown(study))
        step = wording.next_step(best.lead, best.case) if best.lead else None
        if best.action == "ship":
            step = commands.export(study, variant)
    findings = [
        StatedFinding(case.variant, each.code, each.blocks, _prefixed(case, wording.sentences(each, case)))
        for case in choice.cases
        for each in case.findings
    ]
    grounds = {label: text for label, text in grounds.items() if text}
    return Decision(choice.action, headline, variant, grounds, step, findings)


def shortfall(study: StudyData) -> str:
    """The rest of a sentence that starts "The study is"."""
    if study.is_running:
        return "still running"
    amounts = {"missing": study.missing, "in error": study.errors}
    trials = " and ".join(f"{count(amount, 'trial')} {state}" for state, amount in amounts.items() if amount)
    return joined("incomplete", trials if study.groups else "no trials", by=", with ")


def _so_far(choice: Choice) -> dict[str, str]:
    study, cases = choice.study, [each.case for each in choice.candidates]
    grounds = {"So far": _gathered(choice, choice.candidates)}
    if len(cases) == 1:
        word = verdicts.standing(choice, cases[0])[0]
        grounds["So far"] = f"{study.labels(cases[0].variant)}: {word}{_under(cases)}. {_effect(cases[0])}".strip()
    if study.settings.search:
        grounds["To finish"] = f"Run the same evalkit {study.settings.search} again, with study={study.name}."
    return grounds


def _without_comparison(choice: Choice) -> tuple[str, dict[str, str], NextStep | None]:
    study = choice.study
    if choice.action == "open":
        baseline = study.labels(study.baseline or "the baseline")
        return f"No decision: no current variant ran alongside {baseline}.", {}, None
    variant, passes = study.groups[0].variants[0], {}
    for group in study.groups:
        if "passed" in group.cells.measures:
            passed, trials = int(group.cells.measures["passed"].total.sum()), int(group.cells.trials.sum())
            passes[study.agent_name(group)] = f"{passed:,} of {count(trials, 'trial')}"
    steps = (commands.failures_of(study, group, variant) for group in study.groups if study.results)
    step = next(filter(None, steps), None)
    grounds = {name: f"Passed {each}." for name, each in passes.items() if "" not in passes}
    if unmocked := sum(int(group.cells.unmocked[0].sum()) for group in study.groups):
        grounds["Mocks"] = f"No mock answered a call in {unmocked:,} of the trials. Add mocks for those calls."
    if "" in passes:
        return f"{study.labels(variant)} passed {passes['']}. No other variant ran.", grounds, step
    return "One variant ran, so there is nothing to choose between.", grounds, step


def _headline(choice: Choice, best: Candidate) -> str:
    case, lead, merit = best.case, best.lead, best.merit
    name, baseline = map(choice.study.labels, (best.variant, case.item.contrast.baseline))
    shown_in = [each for each in best.cases if merit and each.has(merit.code)]
    under, gains_under = _under([case]), _under(shown_in) if len(shown_in) < len(choice.study.groups) else ""
    if lead is None and merit and best.action == "ship":
        name += " as it was tested" if case.has("edited_since") else ""
        if merit.code == "no_worse":
            gain = "no broad gain" if case.item.suite.shown == "better" else "no gain"
            return f"Safe to ship {name}: it {_no_worse(case.item, baseline)}, though it shows {gain}."
        rest = {
            "better": f" than {baseline}{gains_under}",
            "saving": f"{gains_under}, and {_no_worse(case.item.on_passes, baseline)}",
            "fixes_tag": f"{gains_under}, and is no worse on the whole suite",
        }
        return f"Ship {name}: {wording.clause(merit, case, 'it')}{rest.get(merit.code, '')}."
    if lead is None:
        return f"Nothing to ship: {name} reaches the model just as {baseline} does."
    if best.action == "keep":
        though = f", though it is better{gains_under}" if best.best.has("better") and best.best is not case else ""
        others = ", and the other variants are ruled out too" if best.is_ruled_out and choice.candidates[1:] else ""
        return f"Keep {baseline}: {wording.clause(lead, case)}{under}{though}{others}."
    opening = _OPENINGS.get(lead.weight, f"Keep {baseline} for now")
    if merit and lead.weight is not Weight.UNSOUND and lead.code != "needs_model":
        but = f"but{under} {wording.clause(lead, case, 'it')}"
        return f"{opening}: {wording.clause(merit, best.best)}{gains_under}, {but}."
    if lead.code == "unproven" and choice.candidates[1:]:
        return f"{opening}: no variant is shown to be better."
    return f"{opening}: {wording.clause(lead, case)}{under}."


def _no_worse(item: Comparison, baseline: str) -> str:
    if item.margin is None and item.estimate.exact:
        return f"passes the same tasks as {baseline}"
    return f"is within {item.metric.size(item.margin or USUAL_MARGIN)} of {baseline} in {item.metric.label}, or better"


def _under(cases: list[Case]) -> str:
    names = " and ".join(case.study.agent_name(case.group) for case in cases if case.study.groups[1:])
    return f" under {names}" if names else ""


def _prefixed(case: Case, text: str) -> str:
    """Name the agent before a text about it, if the study has several."""
    if not text or not (name := case.study.agent_name(case.group)):
        return text
    return f"Under {name} and {text.removeprefix('Under ')}" if text.startswith("Under ") else f"Under {name}: {text}"


def _grounds(choice: Choice, best: Candidate) -> dict[str, str]:
    """The size of the best candidate's effect, how sure that is, what speaks for and against it, and what it costs."""

    def remarks(*weights: Weight) -> str:
        by_case = {case: verdicts.remarks(case, *weights) for case in best.cases}
        shared = [text for text in by_case[best.case] if all(text in own for own in by_case.values())]
        apart = (_prefixed(case, " ".join(each for each in own if each not in shared)) for case, own in by_case.items())
        return joined(*shared, *apart)

    case, study, others = best.case, choice.study, choice.candidates[1:]
    is_unnamed = others and best.lead and best.lead.code == "unproven"
    lines = {"Closest": study.labels(best.variant) if is_unnamed else ""}
    if best.cases[1:]:  # a line for each agent, the gains first
        for each in sorted(best.cases, key=lambda each: each is not best.best):
            lines[study.agent_name(each.group)] = f"{_effect(each)} {_certainty(each)}".strip() or "Not measured."
    else:
        lines |= {"Effect": _effect(case), "How sure": _certainty(case)}
    is_close = any(each.action == "ship" and each.merit and best.best.has(each.merit.code) for each in others[:1])
    by_chance = "The recommended one did best here, but its lead over the next may be chance." if is_close else ""
    return lines | {
        "Passes": joined(*(_prefixed(each, _passes(each)) for each in best.cases)),
        "Why": _prefixed(case, _why(case)),
        "For": remarks(Weight.MERIT),
        "Against": remarks(Weight.UNSOUND, Weight.RULES_OUT, Weight.HARM, Weight.DOUBT, Weight.TRADE_OFF),
        "Advice": remarks(Weight.NO_GAIN, Weight.UNPROVEN),
        "Cost": joined(*(_prefixed(each, _cost(each)) for each in best.cases), verdicts.size_change(case)),
        "Caution": remarks(Weight.NOTE),
        "Others": joined(_gathered(choice, others), by_chance),
    }


def _effect(case: Case) -> str:
    item, label = case.item, case.item.metric.label.capitalize()
    facts = figures.task_facts(item) if case.group.scripted or not item.measured else ""
    if not item.measured:
        return facts
    levels = figures.levels(item.estimate)
    if item.estimate.exact and item.metric.name == "passed":
        if not facts:
            return f"Its scripts pass the same tasks as under {case.study.labels(item.contrast.baseline)}."
        return f"{facts} Of the {count(item.estimate.tasks, 'task')} that both ran, it passes {levels}."
    if item.metric.proportion:
        return f"{label} {levels}: {item.metric.change(item.estimate.difference, 0)} percentage points."
    return f"{label} {levels}: {figures.relative(item.estimate)} per trial."


def _certainty(case: Case) -> str:
    item = case.item
    if not item.measured:
        return ""
    if item.estimate.exact:
        return "A script makes the same calls every time, so this is exact. It says nothing about wording."
    text = "There are too few trials for an interval."
    if math.isfinite(item.estimate.suite_high - item.estimate.suite_low):
        span = joined(figures.span(item.estimate, "suite"), item.metric.whole_unit or item.metric.unit.strip())
        text = f"On {figures.these_tasks(item)}, the true difference is likely {span} (95% interval)."
    if case.has("unproven"):
        rest = [figures.despite_the_interval(item), figures.advice(item)]
    else:  # a line for each agent must be short
        rest = [] if case.study.groups[1:] else [_ON_OTHER_TASKS[item.general.verdict]]
    return joined(figures.task_facts(item), text, *rest)


def _why(case: Case) -> str:
    study, item = case.study, case.item
    tokens = item.estimate if item.metric.name == "total_tokens" else item.costs.get("total_tokens")
    is_sure = tokens is not None and (tokens.suite_low > 0 or tokens.suite_high < 0)
    tokens_differ = bool(tokens and is_sure and abs(tokens.difference) >= SMALLEST_GAIN * tokens.baseline_mean)
    if not (study.results and case.has_passes and (tokens_differ or item.on_passes.estimate.difference)):
        return ""
    if not study.is_quick_to_explain:
        is_plain = tokens_differ or item.on_passes.suite.shown in ("better", "worse")
        return f"To see what goes with the difference, run {commands.on_study(study, 'explain')}" if is_plain else ""
    return why_line(study.explanations[case.group], case.variant, study.labels, tokens_differ=tokens_differ)


def _passes(case: Case) -> str:
    """The change in the pass rate, when the study is decided by another metric."""
    passes = case.item.costs.get("passed")
    return f"{_one_cost(passes).capitalize()}." if passes else ""


def _cost(case: Case) -> str:
    costs = ", ".join(_one_cost(cost) for name, cost in case.item.costs.items() if name not in ("seconds", "passed"))
    return costs and f"Per trial: {costs}."


def _one_cost(cost: Estimate) -> str:
    asides = [figures.levels(cost)] if cost.metric.name == "cost_usd" else []
    if cost.difference and not cost.exact and not (cost.suite_low > 0 or cost.suite_high < 0):
        asides.append("may be chance")
    change = figures.relative(cost) if cost.difference else "unchanged"
    return f"{cost.metric.label} {change}" + (f" ({'; '.join(asides)})" if asides else "")


def _gathered(choice: Choice, candidates: Iterable[Candidate]) -> str:
    """List variants by their word in the table, as in "Better: terse. Ruled out: a, b and 3 more." """
    variants: dict[str, list[str]] = {}
    for each in candidates:
        variants.setdefault(verdicts.standing(choice, each.case)[0], []).append(choice.study.labels(each.variant))
    return " ".join(
        f"{word.capitalize()}: {listing(names) if len(listing(names)) <= 60 else count(len(names), 'variant')}."
        for word, names in variants.items()
    )


def _factorial(choice: Choice, breakdown: Breakdown) -> dict[str, str]:
    """The settings that matter, over all models, and what they depend on. A ruled-out setting is never a gain."""
    lines = []
    for item in (each for each in breakdown.settings if not each.contrast.scripted):
        name = choice.study.labels(item.contrast.variant)
        if choice.is_ruled_out(item) and item.suite.verdict != "worse":
            lines.append(f"Every variant with {name} is ruled out.")
        elif item.suite.verdict in ("better", "worse"):
            lines.append(f"{name} is {figures.change(item.estimate)}.")
    found = [each for each in breakdown.found if not choice.is_ruled_out(each.effect)]
    return {
        "Settings": " ".join(lines[:_MOST]),
        "Depends": " ".join(interaction(choice.study, each) for each in found[:_MOST]),
    }


def interaction(study: StudyData, found: Interaction) -> str:
    """As in "hide=timeout_ms is +25.0 points with languages=sql, and −25.0 with languages=python." """
    metric = found.effect.metric
    first, second = (metric.change(side.sample.mean, 0) for side in found.sides)
    own, rest = (study.labels(part.name) for part in found.parts)
    here, there = {
        "setting": (f"with {own}", f"with {rest}"),
        "model": (f"under {own}", f"under {rest or 'the other models'}"),
        "tag": (f"on the {count(found.sides[0].tasks, 'task')} tagged {own.removeprefix('tag=')}", "on the rest"),
    }[found.kind]
    under = f"Under {found.agent_name}, " if found.agent_name else ""
    return f"{under}{study.labels(found.effect.contrast.variant)} is {first}{metric.unit} {here}, and {second} {there}."
