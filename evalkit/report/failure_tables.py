"""Why trials failed or did not finish, as plain text."""

from collections.abc import Iterable

from evalkit.analysis.review import Cause, Counts, GroupReview, Review
from evalkit.analysis.trial_filters import NOT_PASSED
from evalkit.analysis.words import count
from evalkit.report import commands
from evalkit.report.content import Section
from evalkit.variants.cuts import describe_cuts

MOST_CAUSES = 5
_LONGEST_LINE = 300
_KIND_NAMES = {"limit": "hit a limit", "unknown": "kind not recorded"}


def kind_name(kind: str) -> str:
    return _KIND_NAMES.get(kind, kind.replace("_", " "))


def sections(part: GroupReview, most_rows: int) -> list[Section]:
    kinds = Section("Trials that did not pass, by kind")
    for kind, counts in part.failures_by_kind.items():
        kinds.add(kind_name(kind), _numbers(counts), failure=kind)
    tools = _section("By the tool that was called or expected", "tool", part.failures_by_tool, most_rows)
    tags = _section("By the task's tag", "tag", part.failures_by_tag, most_rows)
    return [section for section in (kinds, tools, tags) if section.rows]


def _section(title: str, key: str, found: Counts, most_rows: int) -> Section:
    section = Section(f"{title}: the first {most_rows} of {len(found):,}" if len(found) > most_rows else title)
    for name, counts in list(found.items())[:most_rows]:
        section.add(name, _numbers(counts), status=NOT_PASSED, **{key: name})
    return section


def _numbers(counts: list[int]) -> list[str]:
    return [f"{trials:,}" for trials in counts]


def cut_notes(part: GroupReview, variants: Iterable[str]) -> list[str]:
    client = part.group.agent.driver
    return [f"Of {name}, {client} {describe_cuts(part.cuts[name])}." for name in variants if name in part.cuts]


def cause_line(cause: Cause) -> str:
    if cause.status == "missing":
        return f"{count(cause.trials, 'trial')} did not run, or did not finish."
    return f"{count(cause.trials, 'trial')} ended in error: {gist(cause.reason or 'no reason was stored')}"


def examples(cause: Cause) -> list[str]:
    lines = []
    for trial in cause.examples:
        arm = ", ".join(filter(None, [trial["variant"], trial["model"], trial["client"]]))
        lines.append(f"{cause.status}: {trial['task']}, {arm}, repeat {trial['repeat']}")
    if more := cause.trials - len(lines):
        lines.append(f"and {more:,} more")
    return lines


def other_causes(review: Review) -> str:
    trials = sum(cause.trials for cause in review.causes[MOST_CAUSES:])
    listing = commands.on_study(review, "sql", "FROM unfinished")
    return f"{count(trials, 'more trial')} had other causes: {listing}" if trials else ""


def unfinished(review: Review) -> list[str]:
    """A line for each cause."""
    return list(filter(None, [*map(cause_line, review.causes[:MOST_CAUSES]), other_causes(review)]))


def gist(text: str) -> str:
    """Its start and its end, since a traceback names its fault in the last line."""
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    if len(lines) > 2:
        lines = [lines[0], "…", lines[-1]]
    half = _LONGEST_LINE // 2
    return " ".join(line if len(line) <= _LONGEST_LINE else f"{line[:half]} … {line[-half:]}" for line in lines)
