"""What the agent did in each trial, as behaviours that a trial either shows or does not."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit.analysis.explain.activity import AgentActivity, Places
from evalkit.calls import UNKNOWN_TOOL
from evalkit.store.schema import CONSOLE_COUNTS
from evalkit.store.views import sql_text

_MOST_VALUES = 20  # a parameter with more holds data, and not a choice
_MOST_ORDERED_TOOLS = 64
_MOST_OF_A_KIND = 2000  # the commonest


class Kind(StrEnum):
    """The kinds of behaviour. If the same trials show several behaviours, the one whose kind comes first is named."""

    DECLARED = "declared"  # by the server
    OVERSIZED = "oversized"
    REJECTED = "rejected"
    ERROR = "error"
    ANY_ERROR = "any_error"
    NO_CALL = "no_call"
    CALLED = "called"
    VALUE = "value"
    PARAMETER = "parameter"
    REPEATED = "repeated"
    FIRST = "first"
    NEXT = "next"
    BEFORE = "before"
    GAVE_UP = "gave_up"
    ENDING = "ending"


ORDERS = (Kind.FIRST, Kind.NEXT, Kind.BEFORE)


@dataclass(frozen=True, eq=False)
class Behaviour:
    kind: Kind
    tool: str  # empty where none is involved
    detail: str  # an error's text, a parameter, `parameter=value`, the other tool, a server's name for it, or a failure
    trials: Places  # the trials that show it, sorted
    steps: NDArray[np.int64] | None = None  # the call at which each of them first shows it
    phrase: str = ""  # the server's own, such as "restarts the session"

    @property
    def name(self) -> str:
        """Such as `called:close_ticket` or `value:send:control=restart`."""
        return behaviour_name(self.kind, self.tool, self.detail)

    def is_like(self, other: "Behaviour") -> bool:
        """Whether it is about the same tool, and nearly the same trials show it."""
        if other.tool not in (self.tool, ""):
            return False
        both = len(np.intersect1d(self.trials, other.trials, assume_unique=True))
        return both >= 0.8 * max(len(self.trials), len(other.trials))


def behaviour_name(*parts: str | None) -> str:
    return ":".join(filter(None, parts))


def parts_of(name: str) -> tuple[str, str, str]:
    """The three parts of a behaviour's name. Those that it lacks are empty."""
    kind, second, third, *_ = [*name.split(":", 2), "", ""]
    return kind, second, third


_KNOWN = f"(FROM calls WHERE tool != '{UNKNOWN_TOOL}')"
_PARAMETERS = f"(SELECT trial, step, tool, unnest(parameters, recursive := true) FROM {_KNOWN})"
# For each kind, SQL for the calls that show it: `trial`, `step`, `tool` and `detail`.
_OF_CALLS = {
    Kind.OVERSIZED: "SELECT trial, step, tool, '' AS detail FROM calls WHERE oversized_chars NOT NULL",
    Kind.REJECTED: "SELECT trial, step, tool, '' AS detail FROM calls WHERE starts_with(outcome, 'rejected')",
    Kind.ERROR: "SELECT trial, step, tool, error AS detail FROM calls WHERE has_failed AND oversized_chars IS NULL",
    Kind.ANY_ERROR: f"SELECT trial, step, tool, '' AS detail FROM {_KNOWN} WHERE has_failed",
    Kind.CALLED: f"SELECT trial, step, tool, '' AS detail FROM {_KNOWN}",
    Kind.VALUE: f"""
        WITH given AS MATERIALIZED {_PARAMETERS}
        SELECT trial, step, tool, name || '=' || value AS detail FROM given SEMI JOIN (
            SELECT tool, name FROM given GROUP BY ALL
            HAVING count(DISTINCT value) <= {_MOST_VALUES} AND count(value) >= 0.9 * count(*)
                OR name IN ('command', 'cmd')
        ) USING (tool, name) WHERE value NOT NULL""",
    Kind.PARAMETER: f"SELECT trial, step, tool, name AS detail FROM {_PARAMETERS}",
    Kind.REPEATED: f"""
        SELECT trial, max(step) AS step, any_value(tool) AS tool, '' AS detail FROM {_KNOWN}
        GROUP BY trial, signature HAVING count(*) > 1""",
    Kind.FIRST: f"SELECT trial, step, tool, '' AS detail FROM {_KNOWN} WHERE step = 1",
    Kind.NEXT: f"""
        SELECT later.trial, later.step, later.tool, earlier.tool AS detail FROM {_KNOWN} AS later
        JOIN {_KNOWN} AS earlier ON later.trial = earlier.trial AND later.step = earlier.step + 1""",
    Kind.GAVE_UP: """
        SELECT trial, step, '' AS tool, '' AS detail FROM calls JOIN trials USING (trial)
        WHERE has_failed AND step = trials.calls AND status != 'limit'""",
}
ENDINGS = ("limit", "refused", "no_answer")


def find_behaviours(activity: AgentActivity) -> list[Behaviour]:
    """All the behaviours that some trial shows, in the order of their kinds."""
    found = [each for kind, query in _OF_CALLS.items() for each in _of_calls(activity, kind, query)]
    found += _orders([each for each in found if each.kind is Kind.CALLED], len(activity.arm))
    found += _of_trials(activity)
    return sorted(found, key=lambda each: list(Kind).index(each.kind))


def named_behaviour(activity: AgentActivity, name: str) -> Behaviour | None:
    """The behaviour with this name, if some trial shows it.

    `find_behaviours` leaves out what would explain nothing, such as one number among many. This leaves out nothing.
    """
    kind, tool, detail = parts_of(name)
    own, text = f"tool = {sql_text(tool)}", sql_text(detail)
    match kind:
        case Kind.ERROR:
            calls = f"FROM calls WHERE {own} AND (contains(error, {text}) OR contains(exact_error, {text}))"
        case Kind.VALUE:
            parameter, _, value = map(sql_text, detail.partition("="))
            given = "try_cast(try_cast(coalesce(server_arguments, arguments) AS JSON) AS MAP(VARCHAR, VARCHAR))"
            activity.join(
                "valued",
                f"""SELECT hash(trial_id) AS key, step FROM {activity.own("calls")}
                    WHERE coalesce(server_tool, tool) = {sql_text(tool)} AND {given}[{parameter}] = {value}""",
            )
            commands = f"SELECT trial, step FROM {_PARAMETERS} WHERE {own} AND name || '=' || value = {text}"
            calls = f"FROM (SELECT trial, step FROM valued UNION {commands})"
        case Kind.BEFORE:
            calls = f"""FROM (
                SELECT trial, min(step) FILTER ({own}) AS step FROM calls
                GROUP BY trial HAVING min(calls.step) FILTER ({own}) < min(calls.step) FILTER (tool = {text}))"""
        case _ if kind in _OF_CALLS:
            calls = f"FROM ({_OF_CALLS[Kind(kind)]}) WHERE {own} AND detail = {text}"
        case _:
            return next((each for each in _of_trials(activity) if each.name == name), None)
    query = f"SELECT trial, step, {sql_text(tool)} AS tool, {text} AS detail {calls}"
    return next(_of_calls(activity, Kind(kind), query), None)


def _of_calls(activity: AgentActivity, kind: Kind, query: str) -> Iterator[Behaviour]:
    groups = activity.arrow(f"""
        SELECT tool, detail, list(trial << 20 | step) AS places FROM ({query})
        GROUP BY ALL ORDER BY count(*) DESC, tool, detail LIMIT {_MOST_OF_A_KIND}""")
    if not groups.num_rows:
        return
    ends = np.cumsum(np.from_dlpack(pc.list_value_length(groups["places"]).combine_chunks()))
    places = np.from_dlpack(pc.list_flatten(groups["places"]).combine_chunks())
    for tool, detail, own in zip(groups["tool"], groups["detail"], np.split(places, ends), strict=False):
        own = np.sort(own)
        own = own[np.diff(own >> 20, prepend=-1) > 0]  # each trial's first
        yield Behaviour(kind, tool.as_py(), detail.as_py(), own >> 20, own & (1 << 20) - 1)


def _orders(called: list[Behaviour], trials: int) -> Iterator[Behaviour]:
    """The behaviours "calls A before B", for pairs of tools that some trials call in each order."""
    called = called[:_MOST_ORDERED_TOOLS]
    first = np.zeros((trials, len(called)), dtype=np.int32)
    for column, each in enumerate(called):
        first[each.trials, column] = np.asarray(each.steps)
    precedes = [first[each.trials] > first[each.trials, column][:, None] for column, each in enumerate(called)]
    occurs = np.array([each.any(axis=0) for each in precedes], dtype=bool).reshape(len(called), len(called))
    for one, other in zip(*np.nonzero(occurs & occurs.T), strict=True):
        each, shown = called[one], np.flatnonzero(precedes[one][:, other])
        yield Behaviour(
            Kind.BEFORE,
            each.tool,
            called[other].tool,
            each.trials[shown],
            first[each.trials[shown], one].astype(np.int64),
        )


def _of_trials(activity: AgentActivity) -> Iterator[Behaviour]:
    declared = dict.fromkeys(CONSOLE_COUNTS, "")  # a store of an older format has the counts, but not the phrases
    declared |= {"searches": "searches for tools", "decoy_calls": "calls a tool that is not the server's"}
    for definition in activity.definitions:
        declared |= definition["behaviours"]
    conditions = [(Kind.DECLARED, name, f"{activity.count_sql(name)} > 0") for name in declared]
    conditions += [(Kind.NO_CALL, "", "calls = 0"), *((Kind.ENDING, name, f"failure = '{name}'") for name in ENDINGS)]
    for kind, detail, condition in conditions:
        if (trials := np.flatnonzero(activity.column(condition) == 1)).size:
            yield Behaviour(kind, "", detail, trials, phrase=declared[detail] if kind is Kind.DECLARED else "")
