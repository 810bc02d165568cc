"""Which tools a model took for which, from the `first_call` and `called` checks."""

from collections import Counter
from collections.abc import Iterable

from evalkit.analysis.data import Group
from evalkit.analysis.trial_filters import NO_TOOL
from evalkit.report.tables import Section
from evalkit.store.results import Results
from evalkit.support.words import count, listing


def tool_choices(results: Results, group: Group) -> tuple[list[Section], list[str]]:
    """Tables and notes on the choice of tools. A script chooses nothing, so it gets no tables."""
    rows = results.rows(f"""
        SELECT variant, coalesce(expected_tool, '{NO_TOOL}') AS expected, coalesce(called_tool, '{NO_TOOL}') AS called,
            wrong_arguments, count(*) AS checks
        FROM {group.rows("tool_choices")} WHERE passed NOT NULL GROUP BY ALL ORDER BY ALL""")
    choices: dict[str, Counter[tuple[str, str]]] = {variant: Counter() for variant in group.variants}
    wrong: dict[str, Counter[tuple[str, str]]] = {variant: Counter() for variant in group.variants}
    for row in [] if group.scripted else rows:
        choices[row["variant"]][row["expected"], row["called"]] += row["checks"]
        wrong[row["variant"]].update({(row["expected"], name): row["checks"] for name in row["wrong_arguments"] or ()})

    confused = Section("Confused tools: expected → called")
    confusions = [(expected, called) for expected, called in _commonest(choices.values()) if expected != called]
    for expected, called in confusions:
        counts = [f"{own[expected, called]:,}" for own in choices.values()]
        confused.add(f"{expected} → {called}", counts, expected=expected, called=called)

    named = {tool for pair in _commonest(choices.values()) for tool in pair}
    tools = sorted(named, key=lambda tool: (tool == NO_TOOL, tool))
    mistaken = [tool for tool in tools if any(tool in pair for pair in confusions)]
    recall = Section("Recall: how often a tool was called when it was expected")
    precision = Section("Precision: how often a tool was the expected one when it was called")
    for tool in mistaken:
        recall.add(tool, [_share_right(own, tool, 0) for own in choices.values()], expected=tool)
        precision.add(tool, [_share_right(own, tool, 1) for own in choices.values()], called=tool)

    arguments = Section("Wrong arguments to the right tool")
    for tool, name in _commonest(wrong.values()):
        counts = [f"{own[tool, name]:,}" for own in wrong.values()]
        arguments.add(f"{tool}.{name}", counts, expected=tool, argument=name)

    notes, uncovered = [], _uncovered(results, group, {row["expected"] for row in rows}) if rows else []
    if (sound := [tool for tool in tools if tool not in mistaken]) and (tools[1:] or uncovered):
        notes.append(f"Never confused, so with 100% precision and recall: {listing(sound, 40)}.")
    if uncovered:
        notes.append(f"No task covers {count(len(uncovered), 'tool')}: {listing(uncovered, 40)}.")
    return [section for section in (confused, recall, precision, arguments) if section.rows], notes


def _commonest(counters: Iterable[Counter[tuple[str, str]]]) -> list[tuple[str, str]]:
    return [pair for pair, _ in sum(counters, Counter[tuple[str, str]]()).most_common()]


def _share_right(choices: Counter[tuple[str, str]], tool: str, place: int) -> str:
    """How often the choice was right, where this tool was the expected one (place 0) or the called one (place 1)."""
    right, total = choices[tool, tool], sum(checks for pair, checks in choices.items() if pair[place] == tool)
    return f"{right / total:.0%} ({right:,}/{total:,})" if total else "–"


def _uncovered(results: Results, group: Group, expected: set[str]) -> list[str]:
    """The tools that no check expected and no passing trial called."""
    if not (unexpected := {tool for facts in group.facts for tool in facts.tools} - expected):
        return []
    used = results.rows(f"""
        SELECT DISTINCT coalesce(server_tool, tool) AS tool FROM {group.rows("calls")}
        WHERE trial_id IN (SELECT trial_id FROM trials WHERE passed)""")
    return sorted(unexpected - {row["tool"] for row in used})
