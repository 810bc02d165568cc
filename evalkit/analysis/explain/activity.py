"""One agent's scored trials and their calls, read from the store once and reduced to what an explanation needs."""

import json
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from duckdb import ConstantExpression
from numpy.typing import NDArray

from evalkit.store.results import Results
from evalkit.store.schema import CONSOLE_COUNTS, IMPORTED
from evalkit.store.views import sql_text

Places = NDArray[np.int64]  # of trials, in `AgentActivity.trials`

OVERSIZED_CHARS = 40_000  # about where Codex cuts a result, and Claude Code warns of its size
_TRIAL_COLUMNS = """trial_id, variant, task, repeat, status, passed, failure, calls, turns, searches, cost_usd,
    total_tokens, input_tokens, cached_tokens, output_tokens, first_input_tokens, subagent_tokens, decoy_calls,
    used_tool::INT AS used_tool, metrics"""
# As in a comparison, trials that a cache answered alike count once.
_IS_NO_COPY = (
    "replies_digest IS NULL OR row_number() OVER (PARTITION BY variant, task, replies_digest ORDER BY repeat) = 1"
)

# Errors that are alike get one text: their own if it is always the same, or else the masked one.
_NAME_ERRORS = """
    UPDATE calls SET error = calls.error_kind FROM (
        SELECT tool, error_kind FROM calls WHERE has_failed GROUP BY ALL HAVING min(error) != max(error)
    ) AS varied WHERE calls.tool = varied.tool AND calls.error_kind = varied.error_kind"""


class AgentActivity:
    """A database with the tables `trials` and `calls`. In both, the column `trial` numbers the trials from 0."""

    def __init__(self, results: Results, agent: Mapping[str, str | None], variants: Sequence[str]) -> None:
        """`agent` has the driver, model and client. The baseline is the first of `variants`."""
        self.results, self.agent, self.variants = results, dict(agent), list(variants)
        same = [f"{name} IS NOT DISTINCT FROM {ConstantExpression(value)}" for name, value in agent.items()]
        named = ", ".join(map(sql_text, variants))
        self._condition = " AND ".join([*same, f"variant IN ({named})", "NOT recheck"])
        self._database = results.workspace()
        self._columns: dict[str, NDArray[np.float64]] = {}
        trials = f"""
            SELECT {_TRIAL_COLUMNS}, {", ".join(CONSOLE_COUNTS)}, list_position([{named}], variant) - 1 AS arm,
                row_number() OVER (ORDER BY task, arm, repeat) - 1 AS trial,
                dense_rank() OVER (ORDER BY task) - 1 AS task_number, hash(trial_id) AS key
            FROM (FROM {self.own("trials")} WHERE passed NOT NULL QUALIFY {_IS_NO_COPY}) ORDER BY trial"""
        self._copy(trials, "CREATE TEMP TABLE trials AS FROM _rows")
        script = Path(__file__).with_name("calls.sql").read_text()
        self.join("calls", script.replace("{calls}", self.own("calls")).replace("{oversized}", str(OVERSIZED_CHARS)))
        self._database.execute(_NAME_ERRORS)
        self.arm, self.task = (self.column(name).astype(np.int64) for name in ("arm", "task_number"))

    def own(self, view: str) -> str:
        """SQL for the rows of one of the store's views that belong here."""
        return f"(FROM {view} WHERE {self._condition})"

    def join(self, name: str, query: str) -> None:
        """Run a query on the store, and keep its rows as a table here. It must give `key`, the hash of `trial_id`."""
        rows = (
            "SELECT trial, arm, _rows.* EXCLUDE (key) FROM _rows JOIN (SELECT key, trial, arm FROM trials) USING (key)"
        )
        self._copy(query, f"CREATE OR REPLACE TEMP TABLE {name} AS {rows}")

    def _copy(self, query: str, statement: str) -> None:
        """Run a statement here, in which `_rows` is what the store gives for the query."""
        # Given an Arrow table rather than its stream, DuckDB would import pandas.
        self._database.register("_rows", self.results.arrow(query).__arrow_c_stream__())
        self._database.execute(statement)
        self._database.unregister("_rows")

    def execute(self, script: str) -> None:
        self._database.execute(script)

    def arrow(self, query: str, parameters: Sequence[object] = ()) -> pa.Table:
        return self._database.sql(query, params=parameters or None).to_arrow_table()

    def rows(self, query: str, parameters: Sequence[object] = ()) -> list[dict[str, Any]]:
        rows: list[dict[str, Any]] = self.arrow(query, parameters).to_pylist()
        return rows

    def column(self, expression: str) -> NDArray[np.float64]:
        """A number for each trial; NaN where it is unknown."""
        if expression not in self._columns:
            query = f"SELECT coalesce(({expression})::DOUBLE, 'nan') AS value FROM trials ORDER BY trial"
            self._columns[expression] = np.asarray(self._database.execute(query).fetchnumpy()["value"], np.float64)
        return self._columns[expression]

    def ids(self, places: Sequence[int] | Places) -> list[str]:
        return [self._ids[place] for place in places]

    @cached_property
    def sizes(self) -> list[int]:
        """For each variant, how many trials have their calls on record."""
        return [int(size) for size in np.bincount(self.arm[self.has_calls], minlength=len(self.variants))]

    @cached_property
    def has_calls(self) -> NDArray[np.bool_]:
        """Which trials have their calls on record. A run that was imported without its log has none."""
        is_imported = self.agent["driver"] == IMPORTED
        return self.column("calls = 0 OR trial IN (SELECT trial FROM calls)" if is_imported else "true") > 0

    @cached_property
    def definitions(self) -> list[dict[str, Any]]:
        """Each variant's `presentation`, and the `behaviours` that its server declares."""
        rows = {
            row["variant"]: row for row in self.results.rows("SELECT variant, presentation, behaviours FROM variants")
        }
        return [
            {name: json.loads(rows.get(variant, {}).get(name) or "{}") for name in ("presentation", "behaviours")}
            for variant in self.variants
        ]

    @cached_property
    def tools_called(self) -> list[dict[str, Any]]:
        return self.rows("SELECT DISTINCT tool, shown_tool, is_servers, arm FROM calls")

    @cached_property
    def tools_expected(self) -> set[str]:
        """The tools that some check expects."""
        query = f"SELECT DISTINCT expected_tool FROM {self.own('tool_choices')} WHERE expected_tool NOT NULL"
        return {row["expected_tool"] for row in self.results.rows(query)}

    @cached_property
    def tools_in_histories(self) -> set[str]:
        """The tools that only the tasks' histories call. Those calls are in the transcripts, but not in `calls`."""
        with_history = "SELECT name FROM definitions WHERE kind = 'task' AND json_exists(parts, 'history')"
        if not self.results.rows(f"{with_history} LIMIT 1"):  # transcripts are slow to read
            return set()
        rows = self.results.rows(f"""
            SELECT DISTINCT unnest(json_extract_string(transcript, '$[*].calls[*].tool')) AS tool
            FROM {self.own("transcripts")}
            WHERE repeat = 0 AND variant = {sql_text(self.variants[0])} AND task IN ({with_history})""")
        listed = {tool["name"] for tool in self.definitions[0]["presentation"].get("tools", [])}
        return ({row["tool"] for row in rows} & listed) - {call["shown_tool"] for call in self.tools_called}

    def count_sql(self, name: str) -> str:
        """SQL for something that a server counts of each trial."""
        is_column = name in (*CONSOLE_COUNTS, "searches", "decoy_calls", "used_tool")
        return name if is_column else f"metrics[{sql_text(name)}]"

    @cached_property
    def _ids(self) -> list[str]:
        ids: list[str] = self.arrow("SELECT trial_id FROM trials ORDER BY trial")["trial_id"].to_pylist()
        return ids
