"""Which tool is taken for which, according to the `first_call` and `called` checks."""

from collections import Counter
from dataclasses import dataclass

from evalkit.analysis.summary import Group
from evalkit.store.results import Results
from evalkit.variants.presentation import Presentation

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


def tool_choices(results: Results, group: Group) -> ToolChoices | None:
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
