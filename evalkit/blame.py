"""Whose fault an event is, and what it does to a trial. Nothing else decides that; docs/running.md has the table.

What the agent caused is scored, once. What anything else caused is an `error`, which a resume tries again. A fault may
be blamed wrongly, so every retry is counted, with a `Failure` as its cause.
"""

from dataclasses import dataclass
from enum import Enum, StrEnum
from typing import Literal

from evalkit.errors import EvalkitError

Status = Literal["passed", "failed", "limit", "unsupported", "error"]


class Failure(StrEnum):
    """Why a trial did not pass: the column `trials.failure`."""

    WRONG_ANSWER = "wrong_answer"
    UNREAD_ANSWER = "unread_answer"  # it may have been right
    NO_ANSWER = "no_answer"
    FORBIDDEN_CALL = "forbidden_call"
    WRONG_TOOL = "wrong_tool"
    WRONG_ARGUMENTS = "wrong_arguments"
    NO_CALL = "no_call"
    WRONG_RESULT = "wrong_result"  # a file, a count of calls or images, a function's check, a script's step
    REFUSED = "refused"
    LIMIT = "limit"
    UNSUPPORTED = "unsupported"
    NO_SITUATION = "no_situation"  # also unsupported, but no loss: the variant may have spared the agent the trouble
    RATE_LIMIT = "rate_limit"  # or an overload
    PROVIDER_ERROR = "provider_error"
    SERVER_ERROR = "server_error"
    HOST_ERROR = "host_error"
    CHECK_ERROR = "check_error"
    OUT_OF_BUDGET = "out_of_budget"
    INTERRUPTED = "interrupted"
    HARNESS_ERROR = "harness_error"


# The only causes of a retry that cannot depend on what the agent did. Any other may hide a failure of the agent's.
NEVER_THE_AGENTS = (Failure.RATE_LIMIT, Failure.OUT_OF_BUDGET, Failure.INTERRUPTED)


class Event(Enum):
    """What can end a trial before its checks have graded it. A bad call does not: the agent is told, and goes on."""

    REFUSAL = "The model, or the provider's filter, refuses"
    UNREADABLE_CALL = "The provider cannot read a call that the model wrote for a real client"
    BROKEN_SCRIPT = "A script's step or a replayed call fails"
    LIMIT = "The agent runs out of turns, time, output tokens or context, or one of its calls runs out of time"
    NO_SCRIPT = "No script fits the variant"
    NO_TOOL = "The variant lacks a tool or parameter that the task's check or `history` needs"
    NO_SITUATION = "The variant changes a call of the task's `history`, and the situation then does not arise"
    RATE_LIMIT = "A rate limit or an overload outlasts the retries"
    PROVIDER_FAULT = "The provider still fails after its retries, stalls, or ends a reply for an unknown reason"
    SERVER_FAULT = "The server does not start, dies, hangs, loses its session or sends what cannot be read"
    OUTAGE = "A call's result shows that the server's backend is down"
    HOST_FAULT = "The disk is full, or a process is killed from outside"
    SETUP_FAULT = "The task's `setup`, `history` or `state` fails, or its mocks or `elicitation` do not fit the server"
    CHECK_FAULT = "A check raises an exception or runs out of time, or its judge fails"
    OUT_OF_BUDGET = "The budget does not cover the next request"
    INTERRUPTION = "The run is stopped"
    UNKNOWN = "Anything else goes wrong"
    BAD_SETTINGS = "Every trial would fail alike: a wrong key, model or setting, no credit, a prompt that is cut"


@dataclass(frozen=True)
class Ruling:
    party: str
    status: Status
    failure: Failure
    stops_study: bool = False


RULES = {
    Event.REFUSAL: Ruling("agent", "failed", Failure.REFUSED),
    Event.UNREADABLE_CALL: Ruling("agent", "failed", Failure.NO_ANSWER),
    Event.BROKEN_SCRIPT: Ruling("variant", "failed", Failure.WRONG_RESULT),
    Event.LIMIT: Ruling("agent", "limit", Failure.LIMIT),
    Event.NO_SCRIPT: Ruling("variant", "unsupported", Failure.UNSUPPORTED),
    Event.NO_TOOL: Ruling("variant", "unsupported", Failure.UNSUPPORTED),
    Event.NO_SITUATION: Ruling("variant", "unsupported", Failure.NO_SITUATION),
    Event.RATE_LIMIT: Ruling("provider", "error", Failure.RATE_LIMIT),
    Event.PROVIDER_FAULT: Ruling("provider", "error", Failure.PROVIDER_ERROR),
    Event.SERVER_FAULT: Ruling("server", "error", Failure.SERVER_ERROR),
    Event.OUTAGE: Ruling("backend", "error", Failure.SERVER_ERROR),
    Event.HOST_FAULT: Ruling("host", "error", Failure.HOST_ERROR),
    Event.SETUP_FAULT: Ruling("task", "error", Failure.HOST_ERROR),
    Event.CHECK_FAULT: Ruling("check", "error", Failure.CHECK_ERROR),
    Event.OUT_OF_BUDGET: Ruling("harness", "error", Failure.OUT_OF_BUDGET),
    Event.INTERRUPTION: Ruling("harness", "error", Failure.INTERRUPTED),
    Event.UNKNOWN: Ruling("unknown", "error", Failure.HARNESS_ERROR),
    Event.BAD_SETTINGS: Ruling("settings", "error", Failure.HARNESS_ERROR, stops_study=True),
}


@dataclass(frozen=True)
class Stop:
    """How a trial ended."""

    status: Status
    reason: str
    failure: Failure | None = None


class Incident(Exception):
    """Raise this anywhere in a trial to end the trial as the event's rule says."""

    def __init__(self, event: Event, reason: str) -> None:
        super().__init__(reason)
        self.event = event


def blame(event: Event, reason: str) -> Stop:
    """How a trial ends after this event. Raises EvalkitError if the whole study must stop."""
    rule = RULES[event]
    if rule.stops_study:
        raise EvalkitError(reason) from None
    return Stop(rule.status, reason, rule.failure)
