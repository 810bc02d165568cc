"""What went wrong under each variant. This needs no second variant to compare with."""

from dataclasses import dataclass
from typing import Literal

from evalkit.analysis.explain.activity import AgentActivity
from evalkit.analysis.explain.behaviours import behaviour_name

StepKind = Literal["wrong_tool", "wrong_arguments", "error", "oversized", "no_call", "clean"]


@dataclass(frozen=True)
class WrongStep:
    """The failed trials of a variant that first went wrong in the same way."""

    arm: int
    kind: StepKind  # `clean` if no call went wrong
    tool: str | None
    detail: str | None  # the tool that was expected, the wrong arguments, the error, or else the trial's `failure`
    trials: list[int]

    @property
    def name(self) -> str:
        """A name that `--behaviour` accepts."""
        return behaviour_name("first_wrong", self.kind, self.tool, self.detail)


@dataclass(frozen=True)
class ToolUse:
    arm: int
    tool: str
    calls: int
    errors: int  # rejected calls included
    oversized: int
    largest_chars: int | None  # of the oversized results


@dataclass(frozen=True)
class ErrorGroup:
    arm: int
    tool: str
    text: str
    calls: int
    trials: int
    failed: int  # those of them that did not pass


def wrong_steps(activity: AgentActivity) -> list[WrongStep]:
    """Group the failed trials by their first wrong step.

    A wrong choice that a check found counts before any error. An error that a retry got past does not count.
    """
    activity.join(
        "choices",
        f"""
        SELECT hash(trial_id) AS key, number, failure, expected_tool, called_tool, wrong_arguments
        FROM {activity.own("tool_choices")} WHERE NOT passed""",
    )
    rows = activity.rows("""
        WITH failed AS (FROM calls SEMI JOIN (FROM trials WHERE NOT passed) USING (trial)),
        steps AS (
            SELECT trial, [0, number] AS rank, called_tool AS tool,
                if(failure = 'wrong_arguments', 'wrong_arguments', 'wrong_tool') AS kind,
                if(failure = 'wrong_arguments', array_to_string(wrong_arguments, ', '), expected_tool) AS detail
            FROM choices
            UNION ALL BY NAME
            SELECT trial, [1, step] AS rank, tool, if(oversized_chars IS NULL, 'error', 'oversized') AS kind,
                if(oversized_chars IS NULL, error, NULL) AS detail
            FROM failed AS call WHERE oversized_chars NOT NULL OR has_failed AND NOT EXISTS (
                FROM failed
                WHERE trial = call.trial AND signature = call.signature AND step > call.step AND outcome = 'ok'
            )
            UNION ALL BY NAME
            SELECT trial, [2, 0] AS rank, if(calls = 0, 'no_call', 'clean') AS kind, failure AS detail
            FROM trials WHERE calls = 0 OR trial IN (SELECT trial FROM failed)
        )
        SELECT arm, kind, tool, detail, list(trial ORDER BY trial) AS trials
        FROM (SELECT DISTINCT ON (trial) * FROM steps ORDER BY trial, rank)
        JOIN (SELECT trial, arm FROM trials WHERE NOT passed) USING (trial)
        GROUP BY ALL ORDER BY count(*) DESC, arm, kind, tool, detail""")
    return [WrongStep(**row) for row in rows]


def tool_uses(activity: AgentActivity) -> list[ToolUse]:
    rows = activity.rows("""
        SELECT arm, tool, count(*) AS calls, count(error) AS errors, count(oversized_chars) AS oversized,
            max(oversized_chars) AS largest_chars
        FROM calls GROUP BY ALL ORDER BY errors DESC, calls DESC, tool, arm""")
    return [ToolUse(**row) for row in rows]


def error_groups(activity: AgentActivity) -> list[ErrorGroup]:
    rows = activity.rows("""
        SELECT calls.arm, tool, error AS text, count(*) AS calls, count(DISTINCT trial) AS trials,
            count(DISTINCT trial) FILTER (NOT passed) AS failed
        FROM calls JOIN trials USING (trial) WHERE has_failed AND oversized_chars IS NULL
        GROUP BY ALL ORDER BY failed DESC, count(*) DESC, tool, text, calls.arm""")
    return [ErrorGroup(**row) for row in rows]
