"""A study's summary, with what explains it to a reader: the failures, the tools chosen and the texts cut.

Each part is read from the store when first needed.
"""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from evalkit.analysis import findings
from evalkit.analysis.giving_up import FalseSaving, false_savings
from evalkit.analysis.searches import Search, search_of
from evalkit.analysis.summary import Group, Summary, changes, summarize
from evalkit.analysis.trial_filters import DID_NOT_PASS, FAILURE, TRIAL_TOOLS
from evalkit.store.results import Results
from evalkit.variants.cuts import cuts
from evalkit.variants.diff import Change
from evalkit.variants.presentation import Presentation

Counts = dict[str, list[int]]  # a count for each variant, under keys that come most frequent first

_MOST_EXAMPLES = 3
_IDENTIFIER = re.compile(r"(?=\S*\d)\S{6,}|\d+\.\d+")  # a request's id, a path, a time; not a status such as 429


@dataclass
class Cause:
    status: str  # `error` or `missing`
    reason: str | None  # of one of its trials
    trials: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)  # rows of the view `unfinished`


def _by_kind(results: Results, group: Group) -> Counts:
    return _count(results, group, f"SELECT variant, {FAILURE} AS key FROM {_failed(group)}")


def _by_tag(results: Results, group: Group) -> Counts:
    return _count(results, group, f"SELECT variant, unnest(tags) AS key FROM {_failed(group)}")


def _by_tool(results: Results, group: Group) -> Counts:
    """A trial counts for each tool that it called or should have called."""
    rows = f"SELECT variant, tool AS key FROM {_failed(group)} JOIN {TRIAL_TOOLS} USING (trial_id)"
    return _count(results, group, rows)


def _failed(group: Group) -> str:
    return f"(FROM {group.agent.rows('trials')} WHERE {DID_NOT_PASS})"


def _count(results: Results, group: Group, rows: str) -> Counts:
    counts: Counts = {}
    for row in results.rows(f"SELECT key, variant, count(*) AS trials FROM ({rows}) GROUP BY ALL"):
        counts.setdefault(row["key"], [0] * len(group.variants))[group.variants.index(row["variant"])] = row["trials"]
    return dict(sorted(counts.items(), key=lambda entry: (-sum(entry[1]), entry[0])))


def _causes(results: Results) -> list[Cause]:
    """Errors come first, the most frequent at the top. Reasons that differ only in a task or an id are one cause."""
    rows = results.rows(f"""
        SELECT status, reason, CASE WHEN contains(reason, task) THEN task END AS named_task, count(*) AS trials,
            min({{'task': task, 'variant': variant, 'model': model, 'client': client, 'repeat': repeat}},
                {_MOST_EXAMPLES}) AS examples
        FROM unfinished GROUP BY 1, 2, 3 ORDER BY examples""")
    found: dict[tuple[str, str], Cause] = {}
    for row in rows:
        key = row["status"], _without_particulars(row["reason"] or "", row["named_task"])
        cause = found.setdefault(key, Cause(row["status"], row["reason"]))
        cause.trials += row["trials"]
        cause.examples = [*cause.examples, *row["examples"]][:_MOST_EXAMPLES]
    return sorted(found.values(), key=lambda cause: (cause.status, -cause.trials))


def _without_particulars(reason: str, task: str | None) -> str:
    if task:
        reason = re.sub(rf"\b{re.escape(task)}\b", "", reason)
    return _IDENTIFIER.sub("", reason)


Tool = str | None  # the server's own name for it; None is no tool


@dataclass(frozen=True)
class ToolChoices:
    """Each list has a counter of checks for each of the group's variants."""

    choices: list[Counter[tuple[Tool, Tool]]]  # by the tool expected and the tool called
    wrong_arguments: list[Counter[tuple[str, str]]]  # by tool and argument
    uncovered: list[str]  # tools that no check expected and no passing trial called

    @property
    def tools(self) -> list[Tool]:
        """Those that were expected or called."""
        return sorted({tool for counts in self.choices for pair in counts for tool in pair}, key=_order)

    @property
    def confusions(self) -> list[tuple[Tool, Tool]]:
        """The most frequent first."""
        totals: Counter[tuple[Tool, Tool]] = sum(self.choices, Counter())
        return [(expected, called) for (expected, called), _ in totals.most_common() if expected != called]

    def recall(self, variant: int, tool: Tool) -> tuple[int, int]:
        """How often it was rightly called, and how often it was expected."""
        counts = self.choices[variant]
        return counts[tool, tool], sum(count for (expected, _), count in counts.items() if expected == tool)

    def precision(self, variant: int, tool: Tool) -> tuple[int, int]:
        """How often it was rightly called, and how often it was called."""
        counts = self.choices[variant]
        return counts[tool, tool], sum(count for (_, called), count in counts.items() if called == tool)


def _tool_choices(results: Results, group: Group) -> ToolChoices | None:
    """None where no check names a tool. A script chooses nothing, so it has only uncovered tools."""
    rows = results.rows(f"""
        SELECT variant, expected_tool, called_tool, wrong_arguments, count(*) AS checks
        FROM {group.agent.rows("tool_choices")} WHERE passed NOT NULL GROUP BY ALL ORDER BY ALL""")
    if not rows:
        return None
    found = ToolChoices(
        [Counter() for _ in group.variants],
        [Counter() for _ in group.variants],
        _uncovered(results, group, {row["expected_tool"] for row in rows}),
    )
    if group.agent.scripted:
        return found
    for row in rows:
        variant = group.variants.index(row["variant"])
        found.choices[variant][row["expected_tool"], row["called_tool"]] += row["checks"]
        for argument in row["wrong_arguments"] or ():
            found.wrong_arguments[variant][row["expected_tool"], argument] += row["checks"]
    return found


def _uncovered(results: Results, group: Group, expected: set[Tool]) -> list[str]:
    advertised = [Presentation.from_json(row["advertised"] or row["presentation"]) for row in group.definitions]
    unexpected = {tool["name"] for presentation in advertised for tool in presentation.tools} - expected
    if not unexpected:
        return []
    used = results.rows(f"""
        SELECT DISTINCT coalesce(server_tool, tool) AS tool FROM {group.agent.rows("calls")}
        WHERE trial_id IN (SELECT trial_id FROM trials WHERE passed)""")
    return sorted(unexpected - {row["tool"] for row in used})


def _order(tool: Tool) -> tuple[bool, str]:
    return tool is None, tool or ""


@dataclass(frozen=True)
class GroupReview:
    results: Results
    group: Group

    @cached_property
    def tools(self) -> ToolChoices | None:
        return _tool_choices(self.results, self.group)

    @cached_property
    def failures_by_kind(self) -> Counts:
        return _by_kind(self.results, self.group)

    @cached_property
    def failures_by_tag(self) -> Counts:
        return _by_tag(self.results, self.group) if self.failures_by_kind else {}

    @cached_property
    def failures_by_tool(self) -> Counts:
        """Empty for a server with one tool, where it would only repeat the totals."""
        has_several = any(presentation.tools[1:] for presentation in self._presentations.values())
        return _by_tool(self.results, self.group) if has_several and self.failures_by_kind else {}

    @cached_property
    def false_savings(self) -> dict[str, FalseSaving]:
        return false_savings(self.group)

    @cached_property
    def cuts(self) -> dict[str, list[Change]]:
        """By variant, what a real client kept from the model."""
        rows = self.results.rows(f"SELECT variant, sent FROM {self.group.agent.rows('sent')}")
        sent = {row["variant"]: json.loads(row["sent"]) for row in rows}
        found = {variant: cuts(shown, sent.get(variant)) for variant, shown in self._presentations.items()}
        return {variant: lost for variant, lost in found.items() if lost}

    @cached_property
    def changes(self) -> dict[str, list[Change]]:
        """By variant, against the baseline."""
        baseline, *others = self.group.definitions
        return {row["variant"]: changes(baseline, row) for row in others}

    @cached_property
    def unseen(self) -> set[str]:
        """The variants that differ from the baseline in wording alone, and reached the model just as it did."""
        baseline, alike = self.group.variants[0], findings.sent_alike(self.results, self.group.agent)
        twins = {variant for variants in alike if baseline in variants for variant in variants} - {baseline}
        return {twin for twin in twins if {change.kind for change in self.changes.get(twin, ())} == {"prose"}}

    @cached_property
    def _presentations(self) -> dict[str, Presentation]:
        return {row["variant"]: Presentation.from_json(row["presentation"]) for row in self.group.definitions}


@dataclass(frozen=True)
class Review:
    results: Results
    summary: Summary

    @cached_property
    def groups(self) -> list[GroupReview]:
        return [GroupReview(self.results, group) for group in self.summary.groups]

    @cached_property
    def causes(self) -> list[Cause]:
        return _causes(self.results) if self.summary.unfinished else []

    @cached_property
    def search(self) -> Search | None:
        return search_of(self.results)

    @property
    def is_tuning(self) -> bool:
        return self.search is not None and self.search.is_tuning


def review_study(results: Results, **criteria: Any) -> Review:
    """Takes the keywords of `summarize`."""
    return Review(results, summarize(results, **criteria))
