"""The comparison as Markdown, for a job summary or a pull request."""

import re
import textwrap
from collections.abc import Iterator, Sequence

from evalkit.analysis.review import GroupReview, Review
from evalkit.analysis.summary import Summary
from evalkit.analysis.words import details
from evalkit.report import content, failure_tables, grounds, headlines, terms, tool_tables
from evalkit.report.gate import Requirement
from evalkit.report.recommendation import Recommendation
from evalkit.support.terminal import plain

_MOST_FINDINGS = 40
_MOST_ROWS = 20


def as_markdown(review: Review, recommendation: Recommendation, requirements: Sequence[Requirement]) -> str:
    summary = review.summary
    blocks = [f"# Study {_text(summary.study)}", _text(summary.question or "")]
    blocks += _recommendation(review, recommendation)
    if failed := [f"{each.failure} ({each.where})" for each in requirements if each.failure]:
        blocks += ["## Requirements that were not met", _bullets(failed)]
    blocks += _recap(summary, headlines.across_agents(summary), "##")
    if not review.is_tuning:
        for part in review.groups:
            blocks += _group(summary, part)
    return "\n\n".join(filter(None, blocks)) + "\n"


def _recommendation(review: Review, recommendation: Recommendation) -> Iterator[str]:
    yield f"## {_text(recommendation.headline)}"
    yield "\n".join(f"- **{_text(label)}:** {_text(text)}" for label, text in recommendation.grounds.items())
    if review.causes:
        yield "Unfinished trials, by cause:"
        yield _bullets(failure_tables.unfinished(review))
    if step := recommendation.next_step:
        yield _text(step.purpose)
        yield textwrap.indent(plain(step.command), "    ")


def _recap(summary: Summary, recap: headlines.Recap | None, level: str) -> Iterator[str]:
    if recap:
        rows = [["", "verdict", *recap.headings], [":--", ":--", *["--:"] * len(recap.headings)]]
        rows += [[_text(name), headlines.verdict(summary, item), *figures] for name, item, figures in recap.rows]
        yield f"{level} {_text(recap.title)}"
        yield _table(rows)
        yield recap.note


def _group(summary: Summary, part: GroupReview) -> Iterator[str]:
    group = part.group
    yield f"## {_text(str(group.agent))}"
    yield from map(_text, content.notes(group) + failure_tables.cut_notes(part, group.variants))
    yield from _recap(summary, headlines.recap(group), "###")
    for heading, found in content.findings(group).items():
        yield f"### {heading}"
        lines = [f"{content.named(item)}, under {', '.join(item.variants)}: {item.text}" for item in found]
        if len(lines) > _MOST_FINDINGS:
            lines = [*lines[:_MOST_FINDINGS], "and more, which the report lists"]
        yield _bullets(lines)
    verdicts = {"Verdicts on these tasks": group.comparisons, "Effect of each setting": group.effects}
    for heading, items in verdicts.items():
        if items:
            yield f"### {heading}"
        for item in items:
            variant, baseline = _text(item.contrast.variant), _text(item.contrast.baseline)
            yield f"**{variant}: {headlines.verdict(summary, item)}**, against {baseline}"
            yield _bullets(details(item) + grounds.cautions(part, item))
    failures = failure_tables.sections(part, _MOST_ROWS) + tool_tables.sections(part.tools)
    if failures:
        yield "### Why it failed"
        yield from _sections(group.variants, failures)
    yield from map(_text, tool_tables.notes(part.tools))
    yield "### Side by side"
    yield from _sections(group.variants, content.side_by_side(group))


def _sections(variants: list[str], sections: list[content.Section]) -> Iterator[str]:
    rows = [["", *map(_text, variants)], [":--", *["--:"] * len(variants)]]
    for section in sections:
        rows.append([f"**{section.title}**", *[""] * len(variants)])
        rows += [[_text(label), *values] for label, values in section.rows.items()]
    yield _table(rows)
    yield _bullets([f"{term}: {meaning}" for term, meaning in terms.explained(sections).items()])


def _table(rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_text(line)}" for line in lines if line)


def _text(text: str) -> str:
    """One line that Markdown shows as it is. An underscore inside a word is never markup."""
    line = " ".join(plain(text).split())
    line = re.sub(r"[\\`*\[\]<>|&~#$@]|(?<![^\W_])_|_(?![^\W_])|^[-+]|:(?=[^\s\d])", r"\\\g<0>", line)
    return re.sub(r"^(\d+)([.)])", r"\1\\\2", line)
