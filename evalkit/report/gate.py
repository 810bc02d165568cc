"""The checks that let `evalkit compare` fail a CI job."""

from dataclasses import dataclass

from evalkit.analysis import words
from evalkit.analysis.summary import Group, Summary
from evalkit.analysis.verdicts import Comparison
from evalkit.errors import EvalkitError
from evalkit.report import layout


@dataclass(frozen=True)
class Check:
    scope: str
    name: str
    failure: str | None
    detail: str = ""


def run_gate(summary: Summary, *, regression: bool, incomplete: bool, no_worse: bool) -> list[Check]:
    compared = [(group, item) for group in summary.groups for item in group.comparisons]
    if (regression or no_worse) and not compared:
        raise EvalkitError(f"Study {summary.study} has no two variants to compare, so this gate could never fail.")

    checks = []
    if incomplete or no_worse:  # no worse is not shown until every trial is in
        failure = None if summary.complete else layout.incomplete(summary)
        checks.append(Check(summary.study, "complete", failure, "\n".join(layout.unfinished(summary))))
    for group, item in compared:
        scope, variant, detail = str(group.scope), item.contrast.variant, words.explanation(item)
        if regression:
            checks.append(Check(scope, f"{variant}: no regression", _regression(group, item), detail))
        if no_worse:
            shown = item.verdict in ("better", "no_worse")
            failure = _script_broke(group, item) if shown else words.meaning(item)
            checks.append(Check(scope, f"{variant}: no worse", failure, detail))
    return checks


def _regression(group: Group, item: Comparison) -> str | None:
    if item.verdict == "worse" or item.lost or not item.estimate.tasks:
        return words.meaning(item)
    return _script_broke(group, item)


def _script_broke(group: Group, item: Comparison) -> str | None:
    """A script makes the same calls each time, so one task that it stops passing is a fault, not chance."""
    if group.scope.scripted and item.broke:
        return f"It broke {words.count(len(item.broke), 'task')}: {words.listing(item.broke)}."
    return None
