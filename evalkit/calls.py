"""One tool call and what came of it: the record that sessions write, and drivers, checks and the store read."""

from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any

ACKNOWLEDGEMENT = "The result was displayed to the user."
UNKNOWN_TOOL = "(not in the log)"  # names a call of an imported run whose own line is damaged
# The kinds of check that read which calls were made, and not what came of them.
CHECKS_ON_CALLS = ("called", "not_called", "in_order", "first_call", "max_calls")


class Outcome(StrEnum):
    OK = "ok"
    EXCEPTION = "exception"  # the cell raised, or another server's tool reported a failure
    HIDDEN = "rejected_hidden"
    INVALID = "rejected_invalid"
    RUNNING = "running"
    WAITING = "waiting_for_input"
    DIED = "worker_died"
    UNANSWERED = "unanswered"  # the trial ended first
    NOT_EXECUTED = "not_executed"  # a valid call that a `first_call` check kept from the server

    @property
    def rejected(self) -> bool:
        return self in (Outcome.HIDDEN, Outcome.INVALID)


@dataclass(frozen=True)
class Image:
    media_type: str
    data: bytes


@dataclass
class Call:
    tool: str  # the name as the caller wrote it
    arguments: dict[str, Any] | str  # text when the caller wrote something other than a JSON object
    outcome: Outcome = Outcome.UNANSWERED
    server_tool: str | None = None  # the server's own name for the tool; None if it has no such tool
    output: str = ""  # the reply as text for a model, whole
    printed: str = ""  # `output` without the server's notices of state
    images: list[Image] = field(default_factory=list)
    is_error: bool = False  # MCP's isError
    seconds: float = 0.0
    acknowledgement: str | None = None  # under `response_target: display`, all that a model is given
    recorded_output: str | None = None  # in a replay, what the same call returned when it was recorded
    changed: bool | None = None  # whether `output` differs from that, times and paths aside
    structured: Any = None  # MCP's structuredContent
    content: list[dict[str, Any]] | None = None  # MCP's blocks, if they hold more than `output` and `images`
    given: str | None = None  # what the variant's `output` made of the text, if that differs
    is_unfit: bool = False  # the text was not of the kind that `output.format` or `output.select` needs
    questions: list[dict[str, Any]] = field(default_factory=list)  # what the server asked the user, with the answers
    mocked: bool = False  # a task's mock answered, and not the server
    unmocked: bool = False  # under `server=mocked`, no mock answered
    server_arguments: dict[str, Any] | None = None  # as the server gets them, if a variant makes them differ

    @property
    def as_sent(self) -> "Call":
        """The call with the arguments that the server gets."""
        return self if self.server_arguments is None else replace(self, arguments=self.server_arguments)

    @property
    def failed(self) -> bool:
        """Whether it ended in an error of any kind."""
        return self.is_error or self.outcome in (Outcome.EXCEPTION, Outcome.DIED)

    @property
    def for_model(self) -> str:
        return self.acknowledgement or (self.output if self.given is None else self.given)


@dataclass(frozen=True)
class RecordedCall:
    tool: str
    arguments: dict[str, Any] | str
    output: str | None  # None if the call was never answered
    outcome: Outcome

    def parts(self) -> dict[str, Any]:
        """What a resumed replay must still match."""
        return dict(tool=self.tool, arguments=self.arguments, output=self.output, rejected=self.outcome.rejected)


Recording = list[RecordedCall]


def step_among(calls: list[Call], call: Call) -> int | None:
    """The call's number, from 1. None for a search for tools, which is not among a trial's calls."""
    return next((step for step, each in enumerate(calls, 1) if each is call), None)


def is_for_model(block: dict[str, Any]) -> bool:
    """Whether a block of MCP content is meant for the model, and not for the user alone."""
    return "assistant" in (block.get("annotations", {}).get("audience") or ["assistant"])


def reply_text(blocks: list[str]) -> str:
    """A reply's text blocks as one text, each starting on a line of its own."""
    return "".join(block if block.endswith("\n") else f"{block}\n" for block in blocks[:-1]) + "".join(blocks[-1:])
