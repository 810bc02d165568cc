"""A study's summary, with all that explains it to a reader."""

from dataclasses import dataclass
from typing import Any

from evalkit.analysis.findings import Agent
from evalkit.analysis.summary import Summary, summarize
from evalkit.analysis.tool_choices import ToolChoices, tool_choices
from evalkit.store.results import Results


@dataclass(frozen=True)
class Review:
    summary: Summary
    tools: dict[Agent, ToolChoices | None]


def review_study(results: Results, **criteria: Any) -> Review:
    """Takes the keywords of `summarize`."""
    summary = summarize(results, **criteria)
    return Review(summary, {group.agent: tool_choices(results, group) for group in summary.groups})
