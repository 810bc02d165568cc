"""What the store says about a study besides its metrics: what is missing, unsupported, rejected or changed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from duckdb import ConstantExpression

from evalkit.analysis.metrics import number
from evalkit.analysis.stats.comparison import SCRIPTS
from evalkit.store.results import Results

STATUSES = ("passed", "failed", "limit", "unsupported", "error")
_MOST_UNFINISHED = 10
_MOST_NAMES = 100
_APART = timedelta(hours=1)
_ARM = ("variant", "driver", "model", "client")


@dataclass(frozen=True)
class Agent:
    """What makes the calls: a driver, with its model and client. Trials of different agents are never pooled."""

    driver: str
    model: str | None
    client: str | None

    @property
    def scripted(self) -> bool:
        return self.driver in SCRIPTS

    def rows(self, view: str) -> str:
        """SQL for the part of a view that belongs to this agent."""
        same = " AND ".join(
            f"{key} IS NOT DISTINCT FROM {ConstantExpression(value)}" for key, value in vars(self).items()
        )
        return f"(FROM {view} WHERE {same})"

    def __str__(self) -> str:
        return " ".join(f"{key}={value}" for key, value in vars(self).items() if value is not None)


@dataclass(frozen=True)
class Finding:
    """The same thing happened to these tasks, or calls, under these variants."""

    variants: list[str]
    text: str
    names: list[str]  # the first hundred
    total: int


def count_arms(results: Results) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
    """Trials by status for each variant and agent, in the order of the sweep; and the first unfinished trials."""
    by_status = ", ".join(f"count(*) FILTER (status = '{status}') AS {status}" for status in STATUSES)
    done = results.rows(f"""
        SELECT {", ".join(_ARM)}, {by_status}, list(DISTINCT run_id) AS runs,
            min(started_at) AS first, max(started_at) AS last,
            count(reused_from) AS reused, sum(cost_usd) FILTER (reused_from NOT NULL) AS saved_usd,
            list(DISTINCT reused_from) FILTER (reused_from NOT NULL) AS sources,
            list(DISTINCT judge) FILTER (judge IS NOT NULL) AS judges
        FROM trials GROUP BY ALL ORDER BY ALL""")
    short = results.rows(f"""
        SELECT {", ".join(_ARM)}, count(*) FILTER (status = 'missing') AS missing,
            min({{'task': task, 'repeat': repeat, 'status': status, 'reason': reason}}, {_MOST_UNFINISHED}) AS examples
        FROM unfinished GROUP BY ALL ORDER BY ALL""")
    unfinished = [{"variant": row["variant"], **example} for row in short for example in row.pop("examples")]

    planned = [arm for run in results.rows("SELECT arms FROM runs ORDER BY started_at") for arm in run["arms"] or ()]
    arms: dict[tuple[str, ...], dict[str, Any]] = {}
    for row in [*planned, *done, *short]:
        blank: dict[str, Any] = dict.fromkeys([*STATUSES, "missing"], 0) | {"runs": [], "judges": [], "reused": 0}
        arms.setdefault(tuple(row[key] for key in _ARM), blank).update(row)
    return [arm for arm in arms.values() if arm["runs"] or arm["missing"]], unfinished[:_MOST_UNFINISHED]


def count_error_attempts(results: Results, agent: Agent) -> dict[str, int]:
    """By variant, whether or not they were run again."""
    rows = results.rows(
        f"SELECT variant, count(*) AS n FROM {agent.rows('attempts')} WHERE status = 'error' GROUP BY 1"
    )
    return {row["variant"]: row["n"] for row in rows}


def unsupported(results: Results, agent: Agent, variants: Sequence[str]) -> list[Finding]:
    """Tasks that the baseline could run come first."""
    events = f"SELECT variant, task AS name, reason AS text FROM {agent.rows('trials')} WHERE status = 'unsupported'"
    return sorted(_gather(results, events, variants), key=lambda finding: variants[0] in finding.variants)


def rejected_calls(results: Results, agent: Agent, variants: Sequence[str]) -> list[Finding]:
    events = f"""
        SELECT variant, task || ' call ' || step AS name, left(trim(output), 300) AS text
        FROM {agent.rows("calls")} WHERE outcome LIKE 'rejected%'"""
    return _gather(results, events, variants)


def changed_outputs(results: Results, agent: Agent, variants: Sequence[str]) -> list[Finding]:
    events = f"""
        SELECT variant, task || ' call ' || step AS name,
            concat('was ', to_json(left(recorded_output, 100)), ', now ', to_json(left(output, 100))) AS text
        FROM {agent.rows("calls")} WHERE changed AND outcome NOT LIKE 'rejected%'"""
    return _gather(results, events, variants)


def _gather(results: Results, events: str, variants: Sequence[str]) -> list[Finding]:
    rows = results.rows(f"""
        SELECT variants, coalesce(text, '') AS text, min(name, {_MOST_NAMES}) AS names, count(*) AS total
        FROM (SELECT name, text, list_sort(list(DISTINCT variant)) AS variants FROM ({events}) GROUP BY name, text)
        GROUP BY 1, 2 ORDER BY names, variants, text""")
    return [Finding(sorted(row.pop("variants"), key=variants.index), **row) for row in rows]


def when_each_ran(counts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    ran = {label: row for label, row in counts.items() if row["runs"] and row["first"]}
    if not ran or max(row["first"] for row in ran.values()) - min(row["last"] for row in ran.values()) < _APART:
        return []
    times = [
        f"{label} " + " to ".join(dict.fromkeys(f"{row[end]:%Y-%m-%d %H:%M}" for end in ("first", "last")))
        for label, row in ran.items()
    ]
    return [f"The variants ran at different times, and the model or server may have changed: {'; '.join(times)} (UTC)."]


def reused(counts: Mapping[str, Mapping[str, Any]]) -> list[str]:
    return [
        f"{row['reused']:,} trials of {label} are reused from {', '.join(sorted(row['sources']))}, after fresh ones "
        "agreed with them" + (f". That saved ${number(row['saved_usd'])}." if row["saved_usd"] else ".")
        for label, row in counts.items()
        if row["reused"]
    ]


def changed_results(results: Results) -> dict[str, dict[str, str]]:
    """By variant, one result that it changed: the `tool`, and the start of its `output` and of what was `given`."""
    if not results.rows("FROM variants WHERE presentation LIKE '%\"extras\":%' LIMIT 1"):
        return {}
    rows = results.rows("""
        SELECT variant, min({'place': [task, repeat::TEXT, step::TEXT], 'tool': tool, 'output': left(output, 2000),
            'given': left(given, 2000)}) AS example
        FROM calls WHERE given NOT NULL GROUP BY variant""")
    return {row["variant"]: row["example"] for row in rows}


def edited(variants: Sequence[Mapping[str, Any]], replaced: set[str]) -> list[str]:
    current = {row["name"]: row["variant"] for row in variants if row["variant"] not in replaced}
    return [
        f"{row['variant']} is an earlier wording, edited since"
        + (f" into {current[row['name']]}." if row["name"] in current else ".")
        for row in variants
        if row["variant"] in replaced
    ]


def sent_identical(results: Results, agent: Agent) -> list[str]:
    return [
        f"{' and '.join(alike)} reached the model identical: it read the same text."
        for alike in sent_alike(results, agent)
    ]


def sent_alike(results: Results, agent: Agent) -> list[list[str]]:
    rows = results.rows(
        """SELECT list_sort(list(DISTINCT variant)) AS variants FROM sent
           WHERE model IS NOT DISTINCT FROM ? AND client IS NOT DISTINCT FROM ? AND coalesce(driver = ?, true)
           GROUP BY sent HAVING count(DISTINCT variant) > 1 ORDER BY 1""",
        [agent.model, agent.client, agent.driver],
    )
    return [row["variants"] for row in rows]
