"""An explanation in words. A behaviour "goes with" a difference: stored calls cannot show that it causes one."""

import shlex
from collections import Counter
from collections.abc import Callable

from evalkit.analysis.explain.behaviours import Behaviour, Kind
from evalkit.analysis.explain.causes import Cause, Example
from evalkit.analysis.explain.explanation import Explanation
from evalkit.analysis.explain.failures import WrongStep
from evalkit.analysis.explain.tokens import CutResults, DropTools, TokenSource, TokenTotal
from evalkit.analysis.metrics import number
from evalkit.support.words import count

_PHRASES = {
    Kind.DECLARED: "has {detail}",
    Kind.OVERSIZED: "gets an oversized result from {tool}",
    Kind.REJECTED: "has a call to {tool} rejected",
    Kind.ERROR: "gets “{detail}” from {tool}",
    Kind.ANY_ERROR: "gets an error from {tool}",
    Kind.NO_CALL: "calls no tool",
    Kind.CALLED: "calls {tool}",
    Kind.VALUE: "calls {tool} with {detail}",
    Kind.PARAMETER: "passes {detail} to {tool}",
    Kind.REPEATED: "repeats a call to {tool}",
    Kind.FIRST: "calls {tool} first",
    Kind.NEXT: "calls {tool} right after {detail}",
    Kind.BEFORE: "calls {tool} before {detail}",
    Kind.GAVE_UP: "stops right after an error",
}
_ENDINGS = {"limit": "runs into a limit", "refused": "refuses", "no_answer": "gives no answer"}
_SOURCES = {
    "start": "definitions and prompt",
    "output": "the model's output",
    "messages": "later messages",
    "unknown": "requests that the log does not show",
}
_LONGEST_CALL = 100


def phrase(behaviour: Behaviour) -> str:
    """What the agent does, as in "calls close_ticket"."""
    if behaviour.kind is Kind.ENDING:
        return _ENDINGS[behaviour.detail]
    detail = behaviour.detail.replace("_", " ") if behaviour.kind is Kind.DECLARED else behaviour.detail
    return behaviour.phrase or _PHRASES[behaviour.kind].format(tool=behaviour.tool, detail=detail)


def cause_sentence(cause: Cause, name: Callable[[str], str] = str) -> str:
    """A cause with its counts, and its part of the difference. `name` gives a variant's short name."""
    (before, after), (of_before, of_after) = cause.counts, cause.sizes
    other = (
        f", and {'less' if cause.part * cause.effect > 0 else 'more'} often {phrase(cause.instead[0])}"
        if cause.instead
        else ""
    )
    return (
        f"Under {name(cause.variant)} the agent {phrase(cause.behaviour)} in {after:,} of {of_after:,} trials, "
        f"against {before:,} of {of_before:,} under {name(cause.baseline)}{other}. That goes with {_part(cause)}."
    )


def why_line(explanation: Explanation, variant: str, name: Callable[[str], str], *, tokens_differ: bool) -> str:
    """The decision's line "Why": the first cause, or else the source of most of the difference in tokens."""
    causes = [cause for cause in explanation.causes_of(variant) if not cause.is_lead]
    if causes and (causes[0].metric == "passed" or (tokens_differ and causes[0].share >= 0.5)):
        return cause_sentence(causes[0], name)
    return _token_line(explanation, explanation.variants.index(variant)) if tokens_differ else ""


def _token_line(explanation: Explanation, arm: int) -> str:
    """Name the source of most of the difference in tokens. It is empty if no one source is that."""
    totals, sources = {total.arm: total for total in explanation.tokens.totals}, explanation.tokens.sources
    if not {0, arm} <= totals.keys():
        return ""
    changes = Counter[str]()
    for source in sources:
        changes[source_name(source)] += round(source.tokens) * ((source.arm == arm) - (source.arm == 0))
    whole = changes.total()
    source_text, part = max(changes.items(), key=lambda change: change[1] * whole)
    if not whole or part / whole < 0.5:
        return ""
    share = "all" if abs(part) >= 0.995 * abs(whole) else f"{part / whole:.0%}"
    what = f"the {abs(whole):,} tokens {'added to' if whole > 0 else 'saved in'} a trial"
    # Every turn sends the definitions again, so their tokens can grow while the definitions themselves shrink.
    before, after = totals[0].turns, totals[arm].turns
    start = sum(source.tokens for source in sources if source.arm == 0 and source.kind == "start")
    if source_text == _SOURCES["start"] and before and start * (after / before - 1) / part >= 0.5:
        turns = f"The agent takes {after:.1f} turns against {before:.1f}"
        return f"{turns}, and each turn sends the definitions and prompt again. Those are {share} of {what}."
    return f"Of {what}, {share} are in the {source_text.removeprefix('the ')}."


def effect_sentence(cause: Cause) -> str:
    if cause.metric == "passed":
        effect = f"pass {_amount(cause, cause.effect)} points {'more' if cause.effect > 0 else 'less'} often"
    else:
        amount = _amount(cause, cause.effect) + (" tokens" if cause.metric == "total_tokens" else "")
        effect = f"cost {amount} {'more' if cause.effect > 0 else 'less'}"
    return f"Trials in which the agent {phrase(cause.behaviour)} {effect}, allowing for the task and the variant."


def example_lines(cause: Cause, example: Example) -> tuple[str, list[str]]:
    """A heading, and a line for the baseline's trial and for the variant's."""
    heading = (
        f"On {example.task}, two trials part ways at call {example.step}:" if example.step else f"On {example.task}:"
    )
    lines = []
    for outcome, call in zip(example.outcomes, example.calls, strict=True):
        ending = ("passed" if outcome else "failed") if cause.metric == "passed" else _amount(cause, outcome)
        ending += " tokens" if cause.metric == "total_tokens" else ""
        made = _cut(call, _LONGEST_CALL) if call else "no further call"
        lines.append(f"{ending}: {made}" if example.step else ending)
    return heading, lines


def wrong_step_label(step: WrongStep) -> str:
    match step.kind:
        case "wrong_tool":
            return f"called {step.tool or 'no tool'}, where {step.detail or 'no tool'} was expected"
        case "wrong_arguments":
            return f"gave {step.tool} a wrong {step.detail or 'argument'}"
        case "error":
            return f"{step.tool}: {step.detail or 'an error without a text'}"
        case "oversized":
            return f"{step.tool}: an oversized result"
    what = "called no tool" if step.kind == "no_call" else "no call went wrong"
    return what if step.detail in (None, "unknown", "no_call") else f"{what}; {step.detail}".replace("_", " ")


def source_name(source: TokenSource) -> str:
    return f"results of {source.tool}" if source.kind == "results" else _SOURCES[source.kind]


def saving_setting(saving: CutResults | DropTools) -> str:
    if isinstance(saving, CutResults):
        return shlex.quote(f"overrides.{saving.tool}.output.max_chars={saving.max_chars}")
    return shlex.quote(f"only=[{','.join(saving.used)}]")


def saving_sentence(saving: CutResults | DropTools, variant: str, total: TokenTotal) -> str:
    saved = f"{saving.tokens:,.0f} tokens a trial ({saving.tokens / total.tokens:.0%})"
    if isinstance(saving, CutResults):
        return (
            f"Under {variant}, the results of {saving.tool} take many tokens. Try {saving_setting(saving)}. "
            f"On the stored calls it would have cut {saving.cut:,} of {count(saving.results, 'result')}, "
            f"and saved about {saved}."
        )
    effect = f"On the stored calls it would have saved about {saved}."
    if saving.is_bound:
        effect = f"It would have saved a part of {saved}; the logs lack the definitions, and so cannot say how much."
    return (
        f"Under {variant}, every request carries {count(saving.unused, 'tool')} that no trial called. "
        f"Try {saving_setting(saving)}, or tool_search=true if users need the others. {effect}"
    )


def _part(cause: Cause) -> str:
    whole = _amount(cause, cause.difference)
    if cause.metric == "passed":
        whole = f"the {whole} points {'gained' if cause.difference > 0 else 'lost'}"
    else:
        unit = " tokens" if cause.metric == "total_tokens" else ""
        whole = f"the {whole}{unit} {'added to' if cause.difference > 0 else 'saved in'} a trial"
    return f"all of {whole}" if cause.share > 0.995 else f"{_amount(cause, cause.part)} of {whole}"


def _amount(cause: Cause, value: float) -> str:
    if cause.metric == "passed":
        return f"{100 * abs(value):.1f}".removesuffix(".0")
    return f"${number(abs(value))}" if cause.metric == "cost_usd" else f"{abs(value):,.0f}"


def _cut(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 1]}…"
