"""The tables on tool choice, as plain text."""

from collections import Counter
from collections.abc import Callable

from evalkit.analysis.review import Tool, ToolChoices
from evalkit.analysis.trial_filters import NO_TOOL
from evalkit.analysis.words import count, listing
from evalkit.report.content import Section


def sections(found: ToolChoices | None) -> list[Section]:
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


def notes(found: ToolChoices | None) -> list[str]:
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
