"""A finding as a sentence, with the command that takes a reader further. No rule has words of its own."""

import math
from collections.abc import Callable
from string import Formatter
from typing import Any, NamedTuple

from evalkit.analysis.decision import Choice
from evalkit.analysis.rules.finding import Case, Finding, Weight
from evalkit.analysis.rules.tasks import RECHECK_TRIALS
from evalkit.analysis.stats.comparison import USUAL_MARGIN, Comparison
from evalkit.analysis.stats.pairing import Scope
from evalkit.report import commands, figures
from evalkit.report.commands import NextStep
from evalkit.support.words import count, listing

SCRIPT_CAVEAT = (
    "A script does not read prose: this shows compatibility, calls, time and size, and nothing about wording."
)


class Words(NamedTuple):
    """Templates over a finding's figures. `{it}` is the variant, and `_Filler` has the other names and formats."""

    clause: str  # for a headline
    detail: str = ""  # sentences with the figures
    next_step: Callable[[Case, Finding], NextStep | None] | None = None


_AGAIN = "Run both again, in a new study."
_COUNTS = "in {new:trial} of {new_trials:,}, against {old:,} of {old_trials:,}"
_TAG = "On the {tasks:how_many} tagged {tag}, passes {0} from {old}/{old_trials} to {new}/{new_trials}."
_FAILURES = commands.see_failures

WORDS = {
    # The two sides cannot be compared
    "calls_fail": Words(
        "the calls fail under both {name} and {baseline}",
        "In {trials:,} of {of:trial} no call worked, so nothing was measured. The commonest error: {error:error}",
        commands.see_errors,
    ),
    "passes_despite_errors": Words(
        "",
        "In {trials:,} of {of:trial} no call worked. That is sound only if the tasks provoke these errors on "
        "purpose. The commonest: {error:error}",
    ),
    "not_run": Words(
        "{it} could not run {tasks:how_many}",
        "It could not run {tasks:how_many} that {baseline} ran: {tasks:few}.",
    ),
    "absent": Words(
        "{name} and {baseline} were not measured on the same tasks",
        "It has no trial of {tasks:how_many} that {baseline} ran: {tasks:few}.",
    ),
    "unmeasured": Words(
        "{name} and {baseline} were not measured on the same tasks",
        "Only one of the two has a value of {metric.label} on {tasks:how_many}: {tasks:few}.",
    ),
    "no_overlap": Words(
        "{name} could not be compared with {baseline}",
        "No task has a value of {metric.name} under both it and {baseline}.",
    ),
    "mixed_graders": Words(
        "{name} and {baseline} were graded by different checks",
        "Different graders graded the trials of {tasks:tasks}. Run `evalkit regrade` to grade them all alike.",
        commands.regrade,
    ),
    "never_passed": Words(
        "{name} passed no trial, nor did {baseline}",
        "Neither passed a single trial, so nothing tells them apart. Look at the tasks and their checks.",
        _FAILURES,
    ),
    "redraws": Words(
        "the verdict depends on trials that were drawn again",
        "Had the trials that were drawn again failed ({new:,} of its own, {old:,} of {baseline}'s), the verdict on "
        "pass rate would be {verdict:word}. The agent may have caused those redraws: find their cause, mend it, and "
        "run a new study.",
        commands.see_redraws,
    ),
    "unmocked_calls": Words(
        "the verdict on {name} depends on calls that no mock answered",
        "No mock answered a call in {new:,} of its trials and {old:,} of {baseline}'s, so nobody knows how they would "
        "have ended. Add mocks for those calls, and run a new study.",
        commands.see_unmocked,
    ),
    "few_unmocked_calls": Words(
        "no mock answered some calls",
        "No mock answered a call in {trials:,} of the trials. The verdict stands however those would have ended.",
        commands.see_unmocked,
    ),
    "unread_answers": Words(
        "the verdict on {name} depends on answers that the checks could not read",
        "If the unread answers ({new:,} of its own, {old:,} of {baseline}'s) were right, the verdict on pass rate "
        "{scope} these tasks would be {verdict:word}.",
        commands.see_unread,
    ),
    "cached_replies": Words(
        "",
        "{trials:trial} got the very replies of another, ids included, as from a cache. Each reply counts once. Turn "
        "the cache off for repeats that tell something.",
    ),
    "other_model": Words(
        "the model changed between the variants",
        "The provider served {old:few} to {baseline}, and {new:few} to it. " + _AGAIN,
    ),
    "drifted_baseline": Words(
        "{baseline} no longer does as it did",
        "{baseline} passed {before:.0%} before it was added, and {beside:.0%} beside it. " + _AGAIN,
    ),
    "never_beside_baseline": Words("{it} never ran beside {baseline}", "All trials of {baseline} are older. " + _AGAIN),
    "old_baseline": Words("the trials of {baseline} are old", "{baseline} began {days} days before it. " + _AGAIN),
    "needs_model": Words(
        "{it} changes what a model reads, and a script reads none of it",
        "Run it with driver=model.",
        commands.with_a_model,
    ),
    "unseen": Words("the wording of {name} never reached the model"),
    "changed_no_result": Words("{it} changed no result"),
    "identical": Words("{it} reaches the model just as {baseline} does"),
    "incomplete": Words("the study is incomplete", "{open_trials}"),
    # Merits
    "better": Words("{it} {gain}"),
    "fixes_tag": Words("{it} fixes the tasks tagged {tag}", _TAG.replace("{0}", "rise")),
    "saving": Words("{it} saves {share:.0%} of {cost}"),
    "no_worse": Words("{it} is no worse overall"),
    # Harms
    "tool_errors": Words(
        "the tool {tool} fails more often under {it}",
        "Of its calls to {tool}, {new:,} of {new_calls:,} failed, against {old:,} of {old_calls:,} under {baseline}: "
        "{error:error}",
        commands.see_errors,
    ),
    "critical_check": Words(
        "{it} fails a critical check",
        "It fails a critical check " + _COUNTS + ", on {tasks:few}{reason:aside}.",
        _FAILURES,
    ),
    "forbidden_calls": Words(
        "{it} makes forbidden calls",
        "It makes a forbidden call " + _COUNTS + ", on {tasks:few}{reason:aside}.",
        _FAILURES,
    ),
    "failing_check": Words(
        "{it} fails the check {kind} more often",
        "It fails the check {kind} " + _COUNTS + ".",
        _FAILURES,
    ),
    "failing_tag": Words("{it} is worse on the tasks tagged {tag}", _TAG.replace("{0}", "fall"), _FAILURES),
    "lost_tasks": Words("{it} loses {tasks:how_many}", "{lost}", _FAILURES),
    "passes_less": Words("{it} passes less often", "It passes less often: {compared:loss}.", commands.after_a_loss),
    "worse": Words(
        "{it} is worse in {compared.metric.label}",
        "It is worse in {compared.metric.label}: {compared:loss}.",
        commands.after_a_loss,
    ),
    "broken_tasks": Words("{it} breaks {tasks:tasks}", "It breaks {tasks:all}{confirmation}.{fixes}", _FAILURES),
    "seem_broken": Words(
        "",
        "It seems to break {tasks:all}. That may be chance, since no recheck has run {tasks:them} again.",
    ),
    "recheck_due": Words(
        "{tasks:how_many} that {it} seems to break must run again first",
        "It seems to break {tasks:all}, and the recheck has not finished.",
        commands.recheck,
    ),
    "false_saving": Words(
        "the saving of {name} comes from trials that failed or gave up",
        "Its saving of {share:.0%} of {cost} does not count, since it comes mostly from trials that failed or gave "
        "up: {when_passing:on_passes}.",
        _FAILURES,
    ),
    "more_dollars": Words(
        "{it} uses fewer tokens, but costs more dollars",
        "Its saving of {share:.0%} of {cost} does not count, since a trial costs more: {dollars:levels}.",
    ),
    "dearer": Words(
        "a passed trial costs {times:.1f} times as much under {it}",
        "For each passed trial it spends {times:.1f} times the {cost:spent} of {baseline}.",
    ),
    "study_disagrees": Words(
        "study {study} disagrees",
        "Study {study} has the same pair, tasks and model: {compared:change}.",
    ),
    "tuned_on_these": Words(
        "{it} was tuned on these tasks",
        "A search chose its wording on {tuned:,} of these {of:task}, so they are no evidence. Run it on others.",
    ),
    # Too little to ship it for
    "few_tasks": Words(
        "the gain of {name} rests on {tasks:tasks}",
        "A change of wording can flip so few tasks by luck, and more repeats cannot show otherwise. Add tasks of the "
        "same kind, and run again.",
    ),
    "small_gain": Words(
        "the gain of {name} is only {gain:size}",
        "Wordings that mean the same differ by as much. A margin lets it ship if it is no worse.",
        commands.set_margin,
    ),
    "may_lose": Words(
        "its {compared.metric.label} may be {compared:worst}",
        "{compared:unshown}",
        commands.margin_or_repeats,
    ),
    "loss_within_margin": Words("", "It is worse in {metric.label}, but by less than the margin."),
    "unproven": Words("there is too little evidence on {name}", "{advice}", commands.more_repeats),
    "gain_ruled_out": Words("a gain of more than {most:size} is ruled out for {name}"),
    "no_gain": Words("{it} shows no gain, and its repeats always agree"),
    "no_gain_here": Words("", "It shows no gain here, and any loss is small."),
    "no_room": Words(
        "it already passes {passes:,} of {trials:trial}, and {name} shows no saving",
        "The tasks are too easy to show a gain. Add harder ones, or give a margin to show no loss.",
    ),
    "too_hard": Words(
        "the tasks are too hard to show a gain",
        "Only {passes:,} of {trials:trial} passed, so the tasks are too hard. Add easier ones.",
        _FAILURES,
    ),
    "hardly_used": Words(
        "the tool was hardly called",
        "The tool was called in only {used:,} of {trials:trial}. Use tasks that need it, or a model that calls tools.",
        _FAILURES,
    ),
    "unconfirmed": Words("the held-out tasks did not confirm {name}"),
    # What was not tested
    "untested_tools": Words(
        "",
        "It changes {tools:tools} that no trial called, so that change is untested: {tools:all}.",
    ),
    "edited_since": Words("", "Edited since the study, and no longer what was tested: {files:all}."),
    # The thresholds of a gate
    "fails_gate": Words("{it} fails the gate"),
    "never_compared": Words("{it} was never compared with {baseline}, which did not run under that agent"),
    "outside_margin": Words(
        "{it} {is_or_may_be} more than {margin} worse {where}: {compared.metric.label} {compared:in_scope}",
        "{advice}",
    ),
    "cost_unknown": Words("{it} cannot show a saving: {cost} is not known for every task under both variants"),
    "saves_less": Words(
        "{it} may save less than {share:share} of {estimate.metric.label} {where}: {estimate:in_scope}",
    ),
    "low_pass_rate": Words("{it} has a pass rate of {rate:.1%}, below the required {least:share}"),
}


def clause(finding: Finding, case: Case | None, it: str | None = None, **names: str) -> str:
    """As in "it makes forbidden calls". `it` stands for the variant, by default under its name."""
    template = WORDS[finding.code].clause if finding.code in WORDS else f"{{it}} has the finding {finding.code}"
    return _Filler(finding, case, names | ({"it": it} if it else {})).fill(template)


def detail(finding: Finding, case: Case | None, **names: str) -> str:
    if finding.code not in WORDS:
        return "".join(f"{figures.spaced(name)}: {value}. " for name, value in finding.figures.items()).strip()
    return _Filler(finding, case, names).fill(WORDS[finding.code].detail)


def sentences(finding: Finding, case: Case | None, **names: str) -> str:
    """The finding where it stands alone."""
    first = clause(finding, case, **names)
    return " ".join(filter(None, [first and f"{first}.", detail(finding, case, **names)]))


def next_step(finding: Finding, case: Case) -> NextStep | None:
    words = WORDS.get(finding.code)
    return words.next_step(case, finding) if words and words.next_step and case.study.results else None


def remarks(case: Case, *weights: Weight) -> list[str]:
    """The details of a case's findings of these weights, less those that its figures say anyway."""
    said_anyway = ("incomplete", "unproven", "needs_model", *["lost_tasks"] * case.group.scripted)
    chosen = [each for each in case.findings if each.weight in weights and each.code not in said_anyway]
    chosen.sort(key=lambda each: each.weight)
    texts = (
        detail(each, case)
        for each in chosen
        if each.code == "may_lose" or each.figures.get("compared") is not case.item
    )
    return list(filter(None, texts))


def explanation(case: Case) -> list[str]:
    """All that is said of a comparison: what speaks against it, its verdict, and its figures."""
    item = case.item
    errors = sum(item.sides(case.cells.errors)) * (item.suite.verdict != "inconclusive")
    provisional = f"This is provisional, with {count(errors, 'trial')} in error left out." if errors else ""
    size = size_change(case) if case.group.scripted and item in case.group.comparisons else ""
    against = remarks(case, *(weight for weight in Weight if weight <= Weight.DOUBT or weight >= Weight.TRADE_OFF))
    meaning = " ".join(filter(None, [*against, provisional, figures.conclusion(item), figures.task_facts(item), size]))
    return list(filter(None, [meaning, *figures.evidence(item), figures.advice(item), figures.beyond(item)]))


def size_change(case: Case) -> str:
    old, new = (each.size for each in case.facts)
    if old is None or new is None or old == new:
        return ""
    size = f"{count(abs(new - old), 'byte')} {'shorter' if new < old else 'longer'}"
    return f"The presentation is {size}" + (f" ({abs(new / old - 1):.1%})." if old else ".")


def standing(choice: Choice, case: Case) -> tuple[str, str]:
    """A comparison in a word or two, for a table, and the verdict whose colour it takes."""
    item, lead = case.item, case.lead
    is_sound = not lead or lead.weight not in (Weight.UNSOUND, Weight.DOUBT)
    verdict: str = item.suite.shown if is_sound and case in choice.cases else item.suite.verdict
    word, shade = figures.spaced(verdict), verdict
    if item.contrast.unreadable:
        word = "not measured"
    elif item.estimate.exact and verdict == "no_worse" and not (item.estimate.difference or item.pairing.gained.any()):
        word = "same"
    is_good = verdict in ("better", "no_worse")
    if any(each.replaced for each in case.group.facts if each.variant == case.variant):
        word, shade = f"{word}, since edited", "plain"
    elif lead and lead.weight is Weight.UNSOUND and lead.code not in ("no_overlap", "never_passed"):
        word, shade = "withheld", "inconclusive"
    elif choice.is_ruled_out(item) or (lead and lead.weight is Weight.RULES_OUT):
        word, shade = "worse" if verdict == "worse" else "ruled out" if lead else f"{word}, but ruled out", "worse"
    elif lead and case.merits and lead.weight in (Weight.HARM, Weight.TRADE_OFF):
        word, shade = "your call", "inconclusive"
    elif case.has("few_tasks", "small_gain") and not case.merits:
        word, shade = "narrow gain", "inconclusive"
    elif lead and is_good and lead.code not in ("incomplete", "needs_model"):
        word, shade = f"{word}, in doubt" if lead.weight is Weight.DOUBT else "not shipped", "inconclusive"
    elif not lead and not case.has("better") and case.has("fixes_tag", "saving"):
        word, shade = "fixes a tag" if case.has("fixes_tag") else "cheaper", "better"
    return f"{word} (provisional)" if choice.is_held_up else word, shade


def open_trials(missing: int, errors: int) -> str:
    """As in "2 trials missing and 1 trial in error"."""
    return " and ".join(
        f"{count(trials, 'trial')} {state}"
        for state, trials in {"missing": missing, "in error": errors}.items()
        if trials
    )


class _Filler(Formatter):
    """Fills a template from a finding's figures, and from what its case tells."""

    def __init__(self, finding: Finding, case: Case | None, names: dict[str, str]) -> None:
        self._finding, self._case = finding, case
        self._values: dict[str, Any] = finding.figures | names
        self._scope: Scope = finding.figures.get("scope", "suite")

    def fill(self, template: str) -> str:
        return self.format(template)

    def get_value(self, key: int | str, *_: Any) -> Any:
        if key in self._values:
            return self._values[str(key)]
        if key == "it":
            return self.get_value("name")
        assert self._case is not None
        item, labels, values = self._case.item, self._case.study.labels, self._values
        match key:
            case "name":
                return labels(item.contrast.variant)
            case "baseline":
                return labels(item.contrast.baseline)
            case "metric":
                return item.metric
            case "gain":
                return (
                    "passes more often"
                    if item.metric.name == "passed"
                    else f"is {item.metric.better} in {item.metric.label}"
                )
            case "advice":
                return figures.advice(item) if self._scope == "suite" else ""
            case "margin":
                return item.metric.size(item.margin or 0)
            case "where":
                return f"on {figures.these_tasks(item)}" if self._scope == "suite" else "on tasks like these"
            case "is_or_may_be":
                return "is" if item.estimate.exact and self._scope == "suite" else "may be"
            case "lost" if self._case.group.scripted:
                return f"Its scripts no longer pass {listing(values['tasks'], 3)}."
            case "lost":
                return self.fill(WORDS["not_run"].detail)
            case "confirmation":
                return f", as {RECHECK_TRIALS} fresh trials on each side confirmed" * values["is_rechecked"]
            case "fixes":
                return f" It fixes {listing(values['fixed'])}." if values["fixed"] else ""
            case "open_trials":
                could = "could" if self._finding.blocks else "could not"
                trials = open_trials(values["missing"], values["errors"])
                return f"The {trials} {could} change the decision." if trials else ""
        raise KeyError(key)

    def format_field(self, value: Any, spec: str) -> Any:
        match spec:
            case "trial" | "task":
                return count(value, spec)
            case "how_many":
                return count(len(value), "task")
            case "tools":
                return count(len(value), "tool")
            case "tasks":
                return figures.some_tasks(value)
            case "few" | "all":
                return listing(value, 3 if spec == "few" else 12)
            case "them":
                return "them" if value[1:] else "it"
            case "word":
                return figures.spaced(value)
            case "share":
                return f"{100 * value:.4g}%"
            case "size":
                return self.get_value("metric").size(value)
            case "error":
                return f"{figures.gist(value).rstrip('.') or 'no text was stored'}."
            case "aside":
                return f" ({figures.gist(value).rstrip('.')})" if value else ""
            case "spent":
                return "dollars" if value.name == "cost_usd" else "tokens"
            case "levels":
                return figures.levels(value)
            case "on_passes" if math.isnan(value):
                return "there is no task that both passed"
            case "on_passes":
                return f"among passing trials the change is {figures.signed_share(value)}"
            case "change" | "in_scope":
                return figures.change(getattr(value, "estimate", value), scope=self._scope)
            case "loss" | "worst" | "unshown":
                return _of_a_loss(value, spec)
        return format(value, spec)


def _of_a_loss(item: Comparison, spec: str) -> str:
    metric = item.metric
    if spec == "loss":
        is_here = item.suite.verdict == "worse"
        return (
            figures.change(item.estimate)
            if is_here
            else f"{figures.change(item.estimate, scope='general')} on tasks like these"
        )
    if spec == "worst":
        size = f"up to {metric.size(item.largest_loss)} " if math.isfinite(item.largest_loss) else ""
        return size + ("lower" if metric.sign > 0 else "higher")
    margin = item.margin or (USUAL_MARGIN if metric.proportion else None)
    if margin is None:
        return f"Give a margin: the largest loss of {metric.label} that you would accept."
    return (
        f"To be shipped, it must be shown to lose less than {metric.size(margin)}."
        + f" {figures.INTERVAL_ALONE}" * (item.largest_loss < margin)
    )
