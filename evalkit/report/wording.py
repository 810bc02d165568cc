"""A finding as a sentence, with the command that takes a reader further. No rule has words of its own."""

from collections.abc import Callable
from typing import NamedTuple

from evalkit.analysis.rules.finding import Case, Finding
from evalkit.report import commands, figures
from evalkit.report.commands import NextStep
from evalkit.report.filler import Filler
from evalkit.support.words import joined

SCRIPT_CAVEAT = (
    "A script does not read prose: this shows compatibility, calls, time and size, and nothing about wording."
)


class Words(NamedTuple):
    """Templates over a finding's figures. `{it}` is the variant, and `filler.py` has the other names and formats."""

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
        "In {trials:,} of {of:trial} the calls failed, so nothing was measured. The commonest error: {error:error}",
        commands.see_errors,
    ),
    "passes_despite_errors": Words(
        "",
        "In {trials:,} of {of:trial} the calls failed. Check that the tasks provoke these errors on purpose. "
        "The commonest error: {error:error}",
    ),
    "dead_tools": Words("", "Every call to {tools:several} failed, on both sides. The commonest error: {error:error}"),
    "not_run": Words(
        "{it} could not run {tasks:how_many}",
        "It could not run {tasks:how_many} that {baseline} ran: {tasks:few}.",
    ),
    "no_situation": Words(
        "{it} is untested on {tasks:how_many}",
        "It is untested on {tasks:how_many}, whose situation does not arise under it: {tasks:few}.",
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
    "no_answers": Words(
        "no trial of {name} or {baseline} got as far as an answer",
        "Every trial hit a limit, such as limits.turns, or the model refused. Only conduct and cost can be compared.",
        _FAILURES,
    ),
    "redraws": Words(
        "the verdict depends on trials that were drawn again",
        "{new:,} of its trials and {old:,} of {baseline}'s were drawn again after an error that the agent may have "
        "caused. If they counted as failed, the verdict on pass rate would be {verdict:word}. Mend the cause of those "
        "errors, and run a new study.",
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
        "{trials:trial} got exactly the same replies as another, probably from a cache. Such copies are not counted. "
        "Turn the cache off, so that repeats add evidence.",
    ),
    "other_model": Words(
        "the model changed between the variants",
        "The provider served {old:few} to {baseline}, and {new:few} to it. " + _AGAIN,
    ),
    "drifted_baseline": Words(
        "the pass rate of {baseline} has changed over time",
        "{baseline} passed {before:.0%} before {name} was added, and {beside:.0%} since. " + _AGAIN,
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
    "incomplete": Words("the study is incomplete"),
    "settled": Words(
        "", "The study is incomplete, but the {trials:trial} that it lacks could not change the decision."
    ),
    # Merits
    "better": Words("{it} {gain}"),
    "fixes_tag": Words("{it} fixes the tasks tagged {tag}", _TAG.replace("{0}", "rise")),
    "saving": Words("{it} saves {share:.0%} of {cost}", "{estimate:saved}"),
    "no_worse": Words("{it} is no worse overall"),
    # Harms
    "tool_errors": Words(
        "the tool {tool} fails more often under {it}",
        "Of its calls to {tool}, {new:,} of {new_calls:,} failed, against {old:,} of {old_calls:,} under {baseline}: "
        "{error:error}",
        commands.see_errors,
    ),
    "rejected_calls": Words("", "A call was rejected as unreadable, invalid or hidden " + _COUNTS + "."),
    "worse_rows": Words("{it} is worse on the scorecard", "It is worse on these rows of the scorecard: {rows}."),
    "fallen_rows": Words("", "These rows of the scorecard fall by {fall} points or more, which may be chance: {rows}."),
    "changed_outputs": Words(
        "its results differ from the recording on {tasks:how_many}",
        "Its results differ from the recording on {tasks:few}, where those of {baseline} do not. If they are errors "
        "that the server does not flag, `server.errors` says so.",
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
    "lost_tasks": Words(
        "{it} loses {tasks:how_many}", "It could not run {tasks:how_many} that {baseline} ran: {tasks:few}.", _FAILURES
    ),
    "broken_scripts": Words("{it} loses {tasks:how_many}", "Its scripts no longer pass {tasks:few}.", _FAILURES),
    "passes_less": Words("{it} passes less often", "It passes less often: {compared:loss}.", commands.after_a_loss),
    "worse": Words(
        "{it} is worse in {compared.metric.label}",
        "It is worse in {compared.metric.label}: {compared:loss}.",
        commands.after_a_loss,
    ),
    "broken_tasks": Words("{it} breaks {tasks:tasks}", "It breaks {tasks:all}{confirmation}.{fixes}", _FAILURES),
    "seem_broken": Words(
        "",
        "It seems to break {tasks:few}. That may be chance, since no recheck has run {tasks:them} again.",
    ),
    "recheck_due": Words(
        "{tasks:how_many} that {it} seems to break must run again first",
        "It seems to break {tasks:all}, and no recheck has settled that yet.",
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
    "partly_known_cost": Words(
        "the cost of {name} is not known for enough trials",
        "Its saving of {share:.0%} of {cost} does not count, since {trials:trial} without a figure could undo it.",
    ),
    "costs_more": Words("{it} costs more: {estimate.metric.label} {estimate:relative}"),
    "fewer_dollars": Words(
        "{it} costs fewer dollars ({dollars:relative}), but shows no saving in tokens",
        "Prompt caching makes dollars depend on the order of the trials, so fewer dollars are not enough to ship it.",
        commands.by_dollars,
    ),
    "delegated": Words(
        "{it} only moves its tokens to subagents",
        "Its saving of {share:.0%} of {cost} does not count, since its subagents use {moved:,.0f} more tokens a trial.",
    ),
    "dearer": Words(
        "a passed trial costs {times:.1f} times as much under {it}",
        "For each passed trial it spends {times:.1f} times the {cost:spent} of {baseline}.",
    ),
    "only_dearer": Words("{it} shows no gain, and a passed trial costs {times:.1f} times as much"),
    "study_disagrees": Words(
        "study {study} disagrees",
        "Study {study} compared the same two variants, on the same tasks and model, and found {compared:change}.",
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
        "Even wordings that mean the same can differ by that much. Give a margin to ship it as no worse.",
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
        "The agent never called {tools:tools} that it changes, so those changes are untested: {tools:several}.",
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
    return Filler(finding, case, names | ({"it": it} if it else {})).format(template)


def detail(finding: Finding, case: Case | None, **names: str) -> str:
    if finding.code not in WORDS:
        return "".join(f"{figures.spaced(name)}: {value}. " for name, value in finding.figures.items()).strip()
    return Filler(finding, case, names).format(WORDS[finding.code].detail)


def sentences(finding: Finding, case: Case | None, **names: str) -> str:
    """A finding in full: its clause as a sentence, and then its details."""
    first = clause(finding, case, **names)
    return joined(first and f"{first}.", detail(finding, case, **names))


def next_step(finding: Finding, case: Case) -> NextStep | None:
    words = WORDS.get(finding.code)
    return words.next_step(case, finding) if words and words.next_step and case.study.results else None
