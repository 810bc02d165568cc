"""Explanations as flat records, for `evalkit explain --json` and for DataFrames."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict

from evalkit.analysis.explain.behaviours import Kind
from evalkit.analysis.explain.explanation import Explanation
from evalkit.analysis.explain.failures import ErrorGroup, ToolUse
from evalkit.analysis.explain.tokens import TokenTotal
from evalkit.report.why import wording
from evalkit.support.json_data import Json

_AGENT = ["driver", "model", "client"]
_CAUSE = "variant baseline metric behaviour text part share difference effect shown of baseline_shown baseline_of"
# The columns of the tables that `Results` offers, so that an empty one has them too.
COLUMNS = {
    "causes": [*_CAUSE.split(), "trials", "task", "step", *_AGENT],
    "behaviours": ["variant", "behaviour", "kind", "tool", "text", "shown", "of", "share", "passed", *_AGENT],
    "token_sources": ["variant", "source", "kind", "tool", "tokens", "share", "change", "cost_usd", *_AGENT],
}
COLUMNS["leads"] = COLUMNS["causes"]


def records(explanations: Sequence[Explanation], table: str) -> list[Json]:
    found = [record | each.agent for each in explanations for record in _TABLES[table](each)]
    if table in ("causes", "leads"):  # those of the passes first, and then by variant
        found.sort(key=lambda record: record["metric"] != "passed")
    return found


def document(study: str, explanations: Sequence[Explanation]) -> Json:
    return {"study": study} | {table: records(explanations, table) for table in _TABLES}


def _causes(explanation: Explanation, *, leads: bool) -> Iterator[Json]:
    for cause in explanation.causes:
        if cause.is_lead == leads:
            example = cause.example
            yield {
                "variant": cause.variant,
                "baseline": cause.baseline,
                "metric": cause.metric,
                "behaviour": cause.behaviour.name,
                "text": wording.cause_sentence(cause),
                "part": cause.part,
                "share": cause.share,
                "difference": cause.difference,
                "effect": cause.effect,
                "shown": cause.counts[1],
                "of": cause.sizes[1],
                "baseline_shown": cause.counts[0],
                "baseline_of": cause.sizes[0],
                "trials": explanation.activity.ids(example.trials) if example else [],
                "task": example and example.task,
                "step": example and example.step,
            }


def _behaviours(explanation: Explanation) -> Iterator[Json]:
    """A record for each behaviour and variant. Orders of calls are many, so only those that are causes are listed."""
    activity, named = explanation.activity, {cause.behaviour for cause in explanation.causes}
    passed = activity.column("passed") == 1
    for behaviour in explanation.behaviours:
        if behaviour.kind is Kind.BEFORE and behaviour not in named:
            continue
        counts = explanation.counts(behaviour.trials), explanation.counts(behaviour.trials[passed[behaviour.trials]])
        for variant, size, shown, passes in zip(explanation.variants, activity.sizes, *counts, strict=True):
            yield {
                "variant": variant,
                "behaviour": behaviour.name,
                "kind": behaviour.kind.value,
                "tool": behaviour.tool or None,
                "text": wording.phrase(behaviour),
                "shown": shown,
                "of": size,
                "share": shown / size if size else None,
                "passed": passes,
            }


def _token_sources(explanation: Explanation) -> Iterator[Json]:
    use = explanation.tokens
    before = {(source.kind, source.tool): source.tokens for source in use.sources if source.arm == 0}
    for total in use.totals:
        for source in (each for each in use.sources if each.arm == total.arm):
            yield {
                "variant": explanation.variants[source.arm],
                "source": wording.source_name(source),
                "kind": source.kind,
                "tool": source.tool,
                "tokens": source.tokens,
                "share": source.tokens / total.tokens,
                "change": source.tokens - before.get((source.kind, source.tool), 0) if before else None,
                "cost_usd": source.usd,
            }


def _savings(explanation: Explanation) -> Iterator[Json]:
    totals = {total.arm: total for total in explanation.tokens.totals}
    for saving in explanation.tokens.savings:
        variant = explanation.variants[saving.arm]
        text = wording.saving_sentence(saving, variant, totals[saving.arm])
        yield {"variant": variant, "setting": wording.saving_setting(saving), "tokens": saving.tokens, "text": text}


def _wrong_steps(explanation: Explanation) -> Iterator[Json]:
    for step in explanation.wrong_steps:
        described = {"text": wording.wrong_step_label(step), "trials": explanation.activity.ids(step.trials)}
        yield {"variant": explanation.variants[step.arm], "kind": step.kind, "tool": step.tool} | described


def _plain(explanation: Explanation, items: Sequence[ErrorGroup | ToolUse | TokenTotal]) -> Iterator[Json]:
    for item in items:
        fields = asdict(item)
        yield {"variant": explanation.variants[fields.pop("arm")]} | fields


_TABLES: dict[str, Callable[[Explanation], Iterator[Json]]] = {
    "causes": lambda each: _causes(each, leads=False),
    "leads": lambda each: _causes(each, leads=True),
    "behaviours": _behaviours,
    "wrong_steps": _wrong_steps,
    "errors": lambda each: _plain(each, each.errors),
    "tools": lambda each: _plain(each, each.tool_uses),
    "token_sources": _token_sources,
    "token_totals": lambda each: _plain(each, each.tokens.totals),
    "savings": _savings,
}
