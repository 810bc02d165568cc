"""A study's summary, with what explains it to a reader: the failures, the tools chosen and the texts cut.

Each part is read from the store when first needed.
"""

import json
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import timedelta
from functools import cached_property
from typing import Any

from evalkit.analysis import findings
from evalkit.analysis.breakdown import Breakdown
from evalkit.analysis.objections import Objection, Scrutiny
from evalkit.analysis.precedents import Precedents
from evalkit.analysis.searches import Search, search_of
from evalkit.analysis.standings import Case, false_saving
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.summary import Group, Row, Summary, changes, summarize
from evalkit.analysis.trial_filters import DID_NOT_PASS, TRIAL_TOOLS
from evalkit.analysis.words import verdict_word
from evalkit.store.results import Results
from evalkit.support.json_data import leaves
from evalkit.support.words import count
from evalkit.variants.cuts import cuts, describe_cuts
from evalkit.variants.diff import Change
from evalkit.variants.presentation import Presentation

Counts = dict[str, list[int]]  # a count for each variant, under keys that come most frequent first

_MOST_EXAMPLES = 3
_OLDEST = timedelta(days=7)
_KIND_NAMES = {"limit": "hit a limit", "unknown": "kind not recorded"}
_IDENTIFIER = re.compile(r"(?=\S*\d)\S{6,}|\d+\.\d+")  # a request's id, a path, a time; not a status such as 429


@dataclass
class Cause:
    status: str  # `error` or `missing`
    reason: str | None  # of one of its trials
    trials: int = 0
    examples: list[dict[str, Any]] = field(default_factory=list)  # rows of the view `unfinished`


def kind_name(kind: str) -> str:
    """A kind of failure, in words."""
    return _KIND_NAMES.get(kind, kind.replace("_", " "))


def _by_kind(results: Results, group: Group) -> Counts:
    return _count(results, group, f"SELECT variant, failure AS key FROM {_failed(group)}")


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


def _behind_the_presentation(variant: Row) -> list[Any]:
    """A variant's server, and the settings that change its calls without showing."""
    settings = leaves(json.loads(variant["settings"] or "{}"))
    hidden = {key: value for key, value in settings.items() if re.search(r"\.(value|response_target)\b", key)}
    return [variant["server"], variant["server_version"], hidden]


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
    def cuts(self) -> dict[str, list[Change]]:
        """By variant, what a real client kept from the model."""
        rows = self.results.rows(f"SELECT variant, sent FROM {self.group.agent.rows('sent')}")
        sent = {row["variant"]: json.loads(row["sent"]) for row in rows}
        found = {variant: cuts(shown, sent.get(variant)) for variant, shown in self._presentations.items()}
        return {variant: lost for variant, lost in found.items() if lost}

    def cut_notes(self, variants: Iterable[str]) -> list[str]:
        client = self.group.agent.driver
        return [f"Of {name}, {client} {describe_cuts(self.cuts[name])}." for name in variants if name in self.cuts]

    def result_notes(self, variants: Iterable[str]) -> list[str]:
        """For those whose `output` changed nothing, or did not fit every result."""
        notes = []
        for name in (name for name in variants if "output" in self._presentations[name].extras):
            changed, unfit = (self._total(metric, name) for metric in ("changed_results", "unfit_results"))
            if unfit or not changed:
                passed_on = f" {unfit:,} did not fit its format or selection, and kept their form." if unfit else ""
                notes.append(f"{name} changed {count(changed, 'result')}.{passed_on}")
        return notes

    def changes_no_result(self, variant: str) -> bool:
        only_results = {change.kind for change in self.changes[variant]} == {"results"}
        return only_results and not any(
            self._total("changed_results", name) for name in (variant, self.group.variants[0])
        )

    def _total(self, metric: str, variant: str) -> int:
        return int(self.group.cells.measures[metric].total[self.group.variants.index(variant)].sum())

    def cautions(self, item: Comparison) -> list[str]:
        """What a variant's comparison cannot know by itself. An axis's effect has none."""
        is_variant = any(item is each for each in self.group.comparisons)
        return [text] if is_variant and (text := false_saving(item, self.group.cells)) else []

    @cached_property
    def changes(self) -> dict[str, list[Change]]:
        """By variant, against the baseline."""
        baseline, *others = self.group.definitions
        return {row["variant"]: changes(baseline, row) for row in others}

    @cached_property
    def unseen(self) -> set[str]:
        """The variants that reached the model just as the baseline did, and whose calls go the same way."""
        baseline, alike = self.group.variants[0], findings.sent_alike(self.results, self.group.agent)
        twins = {variant for variants in alike if baseline in variants for variant in variants} - {baseline}
        behind = {row["variant"]: _behind_the_presentation(row) for row in self.group.definitions}
        return {twin for twin in twins if behind.get(twin) == behind[baseline]}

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
    def cases(self) -> list[Case]:
        """What the decision weighs. A wording that was edited away will not be shipped, so it has none."""
        summary = self.summary
        return [
            Case(
                item,
                part.group.cells,
                summary.agent_name(part.group) if self.groups[1:] else "",
                changes_presentation=item.contrast.scripted and bool(part.changes[variant]),
                unseen=variant in part.unseen,
                objections=self.objections(part.group, item),
                notes=[*part.cut_notes([variant]), *part.result_notes([variant])],
                changes_nothing=part.changes_no_result(variant),
            )
            for part in self.groups
            for item in part.group.comparisons
            if summary.baseline in (None, item.contrast.baseline)
            and (variant := item.contrast.variant) not in summary.replaced
        ]

    def objections(self, group: Group, item: Comparison) -> list[Objection]:
        return self._objections[group.agent, item.contrast.variant]

    @cached_property
    def _objections(self) -> dict[tuple[findings.Agent, str], list[Objection]]:
        results, groups = self.results, self.summary.groups
        precedents, found = Precedents(results.root, self.summary.study), {}
        comparisons = sum(len(group.comparisons) for group in groups)
        for group in groups:
            scrutiny = Scrutiny(results.arrow, group.agent.rows("trials"), group.cells, comparisons)
            for item in group.comparisons:
                own = [*scrutiny.objections(item), *precedents.objections(group, item), *_aged(group, item)]
                found[group.agent, item.contrast.variant] = own
        return found

    @cached_property
    def breakdown(self) -> Breakdown:
        return Breakdown(self.results, self.summary)

    def verdict(self, item: Comparison) -> str:
        """On the study's own tasks."""
        word = verdict_word(item.suite.verdict)
        if item.mixed_graders or item.if_not_redrawn:
            word = "withheld"
        elif item.contrast.unreadable and not item.lost:
            word = "not measured"
        elif item.estimate.exact and word == "inconclusive" and item.script_gains and item.script_losses:
            word = "mixed"
        elif item.estimate.exact and word == "no worse" and not (item.estimate.difference or item.script_gains):
            word = "same"
        if item.passes_less and item.suite.verdict in ("better", "no_worse"):
            word += ", but passes less"
        return word if self.summary.complete else f"{word} (provisional)"

    @property
    def shortfall(self) -> str:
        """The rest of a sentence that starts: The study is."""
        if self.summary.is_running:
            return "still running"
        if not self.summary.groups:
            return "incomplete, with no trials"
        amounts = {"missing": self.summary.missing, "in error": self.summary.errors}
        return "incomplete, with " + " and ".join(
            f"{count(trials, 'trial')} {state}" for state, trials in amounts.items() if trials
        )

    @cached_property
    def causes(self) -> list[Cause]:
        return _causes(self.results) if self.summary.unfinished else []

    @cached_property
    def search(self) -> Search | None:
        return search_of(self.results)

    @property
    def is_tuning(self) -> bool:
        return self.search is not None and self.search.is_tuning


def _aged(group: Group, item: Comparison) -> list[Objection]:
    """A fresh round checks the baseline's earlier trials only roughly, so they serve for a week."""
    old, new = (group.counts[label] for label in (item.contrast.baseline, item.contrast.variant))
    if item.contrast.scripted or old["reused"] or not (old.get("first") and new.get("first")):
        return []
    if (age := new["first"] - old["first"]) <= _OLDEST:
        return []
    detail = f"{item.contrast.baseline} began {age.days} days before it. Run both again, in a new study."
    return [Objection("doubt", "the baseline's trials are old", detail)]


def review_study(results: Results, **criteria: Any) -> Review:
    """Takes the keywords of `summarize`."""
    return Review(results, summarize(results, **criteria))
