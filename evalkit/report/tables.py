"""The tables of a report, as plain text: the variants side by side, why trials failed, and which tools were chosen."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from evalkit.analysis import commands
from evalkit.analysis.metrics import BEHAVIOUR, METRICS, Metric, number
from evalkit.analysis.review import Cause, Counts, GroupReview, Review, Tool, ToolChoices, kind_name
from evalkit.analysis.stats.cells import Reals, pass_k
from evalkit.analysis.summary import Group
from evalkit.analysis.trial_filters import NO_TOOL, NOT_PASSED
from evalkit.support.words import count, listing
from evalkit.variants.presentation import BYTES_PER_TOKEN

MOST_CAUSES = 5
_LONGEST_LINE = 300
_STATUSES = {
    "passed": ("passed", ""),
    "failed": ("failed", ""),
    "limit": ("hit a limit", "the agent ran out of turns, time or context"),
    "unsupported": ("unsupported", "the variant lacks what the task needs"),
    "error": ("in error", "a fault outside the agent; left out of the verdict"),
    "missing": ("missing", "planned, but not finished"),
}
_FAILURES = {
    "unread_answer": "the check could not read the answer; it may have been right",
    "no_answer": "the reply gave no answer, or took it back",
    "wrong_result": "a file, a count of calls, a function's check or a script's step was wrong",
    "no_call": "a tool was expected, and none was called",
    "refused": "the model or its provider declined",
    "unknown": "the store does not say why",
}
_PER_TRIAL = "total_tokens calls polls rejected_calls result_bytes changed_results unfit_results seconds cost_usd"
_PARTS = {
    "presentation": "whole",
    "instructions": "instructions",
    "description": "description",
    "parameters": "parameters",
}

_SHOWN_AT_ZERO = ("passed", "calls", "used_tool", "recovered")


@dataclass(frozen=True)
class Section:
    title: str
    rows: dict[str, list[str]] = field(default_factory=dict)  # a value for each variant
    filters: dict[str, dict[str, str]] = field(default_factory=dict)  # by row: which trials it counts
    meanings: dict[str, str] = field(default_factory=dict)  # of rows whose labels do not say it

    def add(self, label: str, values: list[str], meaning: str = "", **filters: str) -> None:
        self.rows[label] = values
        if filters:
            self.filters[label] = filters
        if meaning:
            self.meanings[label] = meaning


def side_by_side(group: Group, metric: Metric) -> list[Section]:
    statuses = Section("Trials")
    for status, (label, meaning) in _STATUSES.items():
        counts = [row[status] for row in group.counts.values()]
        if any(counts) or status in ("passed", "failed"):
            statuses.add(label, _numbers(counts), meaning, status=status)

    per_trial = Section(_per_trial(group))
    _add_means(per_trial, group, [METRICS["passed"]])
    if not group.agent.scripted and (ran := np.flatnonzero(group.cells.ran.any(axis=1)).tolist()):
        k, chances = pass_k(group.cells, ran)
        if k > 1:
            by_row = dict(zip(ran, chances, strict=True))
            values = [percent(by_row.get(row, np.nan)) for row in range(len(group.variants))]
            per_trial.add(f"pass^{k}", values, f"the chance that {k} tries of a task all pass")
    _add_means(per_trial, group, [metric, *(METRICS[name] for name in _PER_TRIAL.split())])

    sizes, tokens = Section("Presentation, in bytes"), Section("Presentation, in tokens")
    for part, label in _PARTS.items():
        if any(own := [row[f"{part}_bytes"] for row in group.definitions]):
            sizes.add(label, list(map(number, own)))
    estimates = [f"{row['presentation_bytes'] / BYTES_PER_TOKEN:,.0f}" for row in group.definitions]
    tokens.add("whole, estimated", estimates, "at four bytes a token")
    _add_means(tokens, group, [METRICS["first_input_tokens"]])
    return [section for section in (statuses, per_trial, sizes, tokens) if section.rows]


def behaviour(group: Group) -> list[Section]:
    _add_means(section := Section("How it went about the tasks, per trial"), group, BEHAVIOUR)
    return [section] if section.rows else []


def _per_trial(group: Group) -> str:
    """Totals would reward a variant for the tasks that it could not run."""
    shared, tasks = int(group.cells.shared.sum()), len(group.cells.tasks)
    which = count(tasks, "task") if shared == tasks else f"the {shared:,} of {tasks:,} tasks that every variant ran"
    return f"Per trial, on {which}, each weighing the same"


def _add_means(section: Section, group: Group, metrics: Iterable[Metric]) -> None:
    """What no trial did, such as polling a server that has no polls, gets no row."""
    cells = group.cells
    for metric in metrics:
        if metric.name not in cells.measures or np.isnan(values := cells.shared_means(metric.name)).all():
            continue
        if np.nan_to_num(values).any() or metric.name in _SHOWN_AT_ZERO:
            tasks = int(cells.shared_by(metric.name).sum())
            label = (metric.heading or metric.label) + (
                f" ({count(tasks, 'task')})" if tasks < cells.shared.sum() else ""
            )
            section.add(label, list(map(percent, values)) if metric.proportion else _aligned(values), metric.meaning)


def _aligned(values: Reals) -> list[str]:
    """The same decimals throughout: enough for two or three digits of the largest, or none for whole numbers."""
    known = values[~np.isnan(values)]
    decimals = 0
    if np.any(known != known.round()):
        power = int(np.floor(np.log10(np.abs(known).max())))
        decimals = 1 - power if power < 0 else max(0, 2 - power)
    return ["–" if np.isnan(value) else f"{value:,.{decimals}f}" for value in values]


def percent(value: float) -> str:
    return "–" if np.isnan(value) else f"{value:.1%}"


# Why trials failed or did not finish


def failures(part: GroupReview, most_rows: int) -> list[Section]:
    kinds = Section("Trials that did not pass, by kind")
    for kind, counts in part.failures_by_kind.items():
        kinds.add(kind_name(kind), _numbers(counts), _FAILURES.get(kind, ""), failure=kind)
    tools = _section("By the tool that was called or expected", "tool", part.failures_by_tool, most_rows)
    tags = _section("By the task's tag", "tag", part.failures_by_tag, most_rows)
    return [section for section in (kinds, tools, tags) if section.rows]


def _section(title: str, key: str, found: Counts, most_rows: int) -> Section:
    section = Section(f"{title}: the first {most_rows} of {len(found):,}" if len(found) > most_rows else title)
    for name, counts in list(found.items())[:most_rows]:
        section.add(name, _numbers(counts), status=NOT_PASSED, **{key: name})
    return section


def _numbers(counts: Sequence[int]) -> list[str]:
    return [f"{trials:,}" for trials in counts]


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


# Which tools were chosen


def tool_choices(found: ToolChoices | None) -> list[Section]:
    if found is None:
        return []
    confused = Section("Confused tools: expected → called")
    for expected, called in found.confusions:
        counts = [f"{choices[expected, called]:,}" for choices in found.choices]
        confused.add(f"{_name(expected)} → {_name(called)}", counts, expected=_name(expected), called=_name(called))

    recall = Section("Recall: how often a tool was called when it was expected")
    precision = Section("Precision: how often a tool was the expected one when it was called")
    for tool in _mistaken(found):
        recall.add(_name(tool), _shares(found, found.recall, tool), expected=_name(tool))
        precision.add(_name(tool), _shares(found, found.precision, tool), called=_name(tool))

    arguments = Section("Wrong arguments to the right tool")
    totals: Counter[tuple[str, str]] = sum(found.wrong_arguments, Counter())
    for (tool, argument), _ in totals.most_common():
        counts = [f"{wrong[tool, argument]:,}" for wrong in found.wrong_arguments]
        arguments.add(f"{tool}.{argument}", counts, expected=tool, argument=argument)
    return [section for section in (confused, recall, precision, arguments) if section.rows]


def tool_notes(found: ToolChoices | None) -> list[str]:
    if found is None:
        return []
    lines = []
    mistaken = _mistaken(found)
    sound = [_name(tool) for tool in found.tools if tool not in mistaken]
    if sound and (found.tools[1:] or found.uncovered):  # a server's only tool has none to be confused with
        lines.append(f"Never confused, so with 100% precision and recall: {listing(sound, 40)}.")
    if found.uncovered:
        lines.append(f"No task covers {count(len(found.uncovered), 'tool')}: {listing(found.uncovered, 40)}.")
    return lines


def _mistaken(found: ToolChoices) -> list[Tool]:
    involved = {tool for pair in found.confusions for tool in pair}
    return [tool for tool in found.tools if tool in involved]


def _shares(found: ToolChoices, measure: Callable[[int, Tool], tuple[int, int]], tool: Tool) -> list[str]:
    fractions = [measure(variant, tool) for variant in range(len(found.choices))]
    return [f"{right / total:.0%} ({right:,}/{total:,})" if total else "–" for right, total in fractions]


def _name(tool: Tool) -> str:
    return NO_TOOL if tool is None else tool
