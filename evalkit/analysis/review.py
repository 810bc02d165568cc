"""A study's summary, with all that explains it to a reader. Each part is read from the store when first needed."""

import json
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from evalkit.analysis import failures, findings
from evalkit.analysis.giving_up import FalseSaving, false_savings
from evalkit.analysis.searches import Search, search_of
from evalkit.analysis.summary import Group, Summary, changes, summarize
from evalkit.analysis.tool_choices import ToolChoices, tool_choices
from evalkit.store.results import Results
from evalkit.variants.cuts import cuts
from evalkit.variants.diff import Change
from evalkit.variants.presentation import Presentation


@dataclass(frozen=True)
class GroupReview:
    results: Results
    group: Group

    @cached_property
    def tools(self) -> ToolChoices | None:
        return tool_choices(self.results, self.group)

    @cached_property
    def failures_by_kind(self) -> failures.Counts:
        return failures.by_kind(self.results, self.group)

    @cached_property
    def failures_by_tag(self) -> failures.Counts:
        return failures.by_tag(self.results, self.group) if self.failures_by_kind else {}

    @cached_property
    def failures_by_tool(self) -> failures.Counts:
        """Empty for a server with one tool, where it would only repeat the totals."""
        has_several = any(presentation.tools[1:] for presentation in self._presentations.values())
        return failures.by_tool(self.results, self.group) if has_several and self.failures_by_kind else {}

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
    def causes(self) -> list[failures.Cause]:
        return failures.causes(self.results) if self.summary.unfinished else []

    @cached_property
    def search(self) -> Search | None:
        return search_of(self.results)

    @property
    def is_tuning(self) -> bool:
        return self.search is not None and self.search.is_tuning


def review_study(results: Results, **criteria: Any) -> Review:
    """Takes the keywords of `summarize`."""
    return Review(results, summarize(results, **criteria))
