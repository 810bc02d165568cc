"""What the rules ask of a group's trials besides their sums. Each answer is one query, made when it is first needed."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow.compute as pc

from evalkit.analysis.metrics import METRICS, OWN
from evalkit.analysis.stats.cells import Cells, Flags, Integers
from evalkit.store.schema import ATTEMPTS
from evalkit.store.views import sql_text

FORBIDDEN, CRITICAL, UNGRADED = "not_called", "(critical)", "(ungraded)"  # kinds of failed check
_FIRST_GLANCE = 5_000  # trials

# A row for each call, from the columns that hold a line for each.
_CALL = "regexp_extract(unnest(string_split(call_outcomes, chr(10))), '(.*): (\\w+)$', ['tool', 'outcome'])"
_FAILED, _WORKED = "('exception', 'worker_died')", "('ok', 'running', 'waiting_for_input')"


@dataclass(frozen=True)
class TrialRows:
    """How to query one group's trials. They have the columns of the store's `trials`."""

    query: Callable[[str], Any]  # runs SQL, and gives an Arrow table
    sql: str  # selects the rows
    measures: Mapping[str, str]  # SQL for the value of each metric that is summed

    @property
    def counted(self) -> str:
        """The rows without rechecks, whose tasks were chosen by their outcome."""
        return f"(FROM {self.sql} WHERE NOT recheck)"


class Tally(NamedTuple):
    """Trials and their passes, by variant and task."""

    trials: Integers
    passes: Integers


class ToolCalls(NamedTuple):
    """One tool's calls that reached the server, by variant and task."""

    trials: Integers  # that called it
    failing: Integers  # trials in which one of its calls failed
    calls: Integers
    failed: Integers


@dataclass
class Observed:
    rows: TrialRows
    cells: Cells

    @cached_property
    def tags(self) -> dict[str, Flags]:
        """The tasks of each tag."""
        found = self._ask(f"""
            SELECT tag, list(task) AS tasks FROM (
                SELECT task, unnest(tags) AS tag
                FROM (SELECT task, any_value(tags) AS tags FROM {self.rows.counted} GROUP BY task)
            ) GROUP BY tag ORDER BY tag""")
        return {row["tag"]: self.cells.flags(row["tasks"]) for row in found}

    @cached_property
    def failed_checks(self) -> dict[str, Integers]:
        """For each kind of check, how many trials failed it. Trials that hit a limit count too."""
        table = self.rows.query(f"""
            SELECT variant, task, kind, count(*) AS trials FROM (
                SELECT variant, task, unnest(list_distinct(list_concat(failed_checks, [
                    if(failure = 'forbidden_call', '{FORBIDDEN}', NULL),
                    if(critical_failure, '{CRITICAL}', NULL),
                    if(status = 'limit' OR failure = 'refused', '{UNGRADED}', NULL)
                ]))) AS kind
                FROM {self.rows.counted} WHERE status IN ('failed', 'limit')
            ) GROUP BY ALL""")
        return {kind: self.cells.counts(rows) for kind, rows in _split(table, "kind").items()}

    @cached_property
    def critical_tasks(self) -> Flags:
        """The tasks that have a critical check."""
        return np.asarray(self.count("has_critical_check OR critical_failure").any(axis=0))

    @cached_property
    def served(self) -> dict[str, dict[str, int]]:
        """How many of each variant's trials each model served, as the provider named it."""
        served: dict[str, dict[str, int]] = defaultdict(dict)
        for row in self._ask(f"""
            SELECT variant, served_model, count(*) AS trials FROM {self.rows.counted}
            WHERE served_model NOT NULL AND status != 'error' GROUP BY ALL"""):
            served[row["variant"]][row["served_model"]] = row["trials"]
        return served

    @cached_property
    def rechecked(self) -> Tally:
        return self.tally("true", f"(FROM {self.rows.sql} WHERE recheck)")

    @cached_property
    def tool_use(self) -> dict[str, ToolCalls]:
        """The calls of each tool that failed at least once."""
        if not self._has_errors:
            return {}
        table = self.rows.query(f"""
            SELECT variant, task, tool, count(*) AS trials, count(*) FILTER (failed > 0) AS failing,
                sum(calls)::BIGINT AS calls, sum(failed)::BIGINT AS failed
            FROM (
                SELECT variant, task, call.tool, count(*) AS calls,
                    count(*) FILTER (call.outcome IN {_FAILED}) AS failed
                FROM (SELECT trial_id, variant, task, {_CALL} AS call FROM {self._ran})
                WHERE call.outcome IN {_FAILED} OR call.outcome IN {_WORKED} GROUP BY trial_id, variant, task, call.tool
            ) GROUP BY variant, task, tool QUALIFY sum(sum(failed)) OVER (PARTITION BY tool) > 0""")
        return {
            tool: ToolCalls(*(self.cells.counts(rows, name) for name in ToolCalls._fields))
            for tool, rows in _split(table, "tool").items()
        }

    def failing_throughout(self, dead_tools: list[str]) -> Tally:
        """The trials in which no call worked, or one of these tools failed.

        Such a trial counts as a pass only if a check of its result passed.
        """
        if not self.tool_use:
            return Tally(*np.zeros((2, *self.cells.trials.shape), dtype=int))
        none_worked = "NOT regexp_matches(call_outcomes, '(?m): (ok|running|waiting_for_input)$')"
        dead = (f"contains(chr(10) || call_errors, {sql_text(f'{chr(10)}{tool}: ')})" for tool in dead_tools)
        return self.tally(f"cell_errors > 0 AND ({' OR '.join([none_worked, *dead])})", passed="has_result_check")

    def never_called(self, tools: set[str]) -> list[str]:
        """The given tools that no trial called. A large study is read whole only if its first trials leave some."""
        is_all_read = self.cells.trials.sum() <= _FIRST_GLANCE
        called = self._called_first if tools else set()
        if tools - called and not is_all_read:
            called = self._called
        made = self.cells.measures.get("calls")
        are_unknown = not called and (made is None or made.total.any())  # as in a DataFrame that lacks the column
        return [] if are_unknown else sorted(tools - called)

    @cached_property
    def _called_first(self) -> set[str]:
        return self._tools_called_in(f"(FROM {self.rows.counted} LIMIT {_FIRST_GLANCE})")

    @cached_property
    def _called(self) -> set[str]:
        return self._tools_called_in(self.rows.counted)

    def _tools_called_in(self, rows: str) -> set[str]:
        found = self._ask(f"SELECT DISTINCT call.tool FROM (SELECT {_CALL} AS call FROM {rows})")
        return {row["tool"] for row in found} - {""}

    def commonest(self, texts: str, variant: str, condition: str = "true") -> str:
        """The text that a variant's trials have most often. `texts` is SQL for the text of a trial."""
        own = f"(SELECT {texts} AS text FROM {self.rows.counted} WHERE variant = {sql_text(variant)})"
        found = self._ask(f"""
            SELECT text FROM {own} WHERE text != '' AND {condition}
            GROUP BY text ORDER BY count(*) DESC, text LIMIT 1""")
        return found[0]["text"] if found else ""

    def count(self, condition: str) -> Integers:
        """The trials that meet a condition in SQL, by variant and task."""
        return self.tally(condition).trials

    def tally(self, condition: str, rows: str | None = None, passed: str = "true") -> Tally:
        table = self.rows.query(f"""
            SELECT variant, task, count(*) AS trials, count(*) FILTER (status = 'passed' AND {passed}) AS passes
            FROM {rows or self.rows.counted}
            WHERE status NOT IN ('error', 'unsupported') AND ({condition}) GROUP BY ALL""")
        return Tally(self.cells.counts(table), self.cells.counts(table, "passes"))

    @property
    def _ran(self) -> str:
        return f"(FROM {self.rows.counted} WHERE status NOT IN ('error', 'unsupported'))"

    @property
    def _has_errors(self) -> bool:
        """Calls are slow to read, so they are read only where some failed."""
        return "cell_errors" in self.cells.measures and bool(self.cells.measures["cell_errors"].total.any())

    def _ask(self, query: str) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.rows.query(query).to_pylist()
        return rows


def _split(table: Any, column: str) -> dict[str, Any]:
    """The rows of an Arrow table that have each value of a column."""
    values = pc.unique(table[column]).sort()
    return {value.as_py(): table.filter(pc.equal(table[column], value)) for value in values}


def value_sql(metric: str) -> str:
    """SQL for a metric's value in a row of `trials`."""
    if metric in METRICS and metric in (*ATTEMPTS.names, "redraws"):
        return f'"{metric}"'
    return f"metrics[{sql_text(metric.removeprefix(OWN))}]"
