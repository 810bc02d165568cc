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


def gated_comparisons(summary: Summary) -> list[tuple[Group, Comparison]]:
    """A wording that was edited away will not be shipped."""
    compared = ((group, item) for group in summary.groups for item in group.comparisons)
    return [(group, item) for group, item in compared if item.contrast.variant not in summary.replaced]


def run_gate(summary: Summary, *, regression: bool, incomplete: bool, no_worse: bool) -> list[Check]:
    compared = gated_comparisons(summary)
    if (regression or no_worse) and not compared:
        raise EvalkitError(f"Study {summary.study} has no two variants to compare, so this gate could never fail.")

    checks = []
    if incomplete or no_worse:  # no worse is not shown until every trial is in
        failure = None if summary.complete else layout.incomplete(summary)
        checks.append(Check(summary.study, "complete", failure, "\n".join(layout.unfinished(summary))))
    for group in summary.groups if regression or no_worse else ():
        if (first := group.variants[0]) not in {summary.baseline, *summary.replaced}:
            failure = f"It was never compared with {summary.baseline}, which did not run under {group.scope}."
            checks.append(Check(str(group.scope), f"{first}: compared", failure))
    for group, item in compared:
        scope, variant, detail = str(group.scope), item.contrast.variant, words.explanation(item)
        if regression:
            harmed = item.lost or item.broke_scripts or item.passes_less
            regressed = item.verdict == "worse" or harmed or not item.estimate.tasks
            checks.append(Check(scope, f"{variant}: no regression", words.meaning(item) if regressed else None, detail))
        if no_worse:
            shown = item.verdict in ("better", "no_worse") and not item.passes_less
            checks.append(Check(scope, f"{variant}: no worse", None if shown else words.meaning(item), detail))
    return checks
