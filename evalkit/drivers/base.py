"""What every driver is given, and how it ends a trial."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from typing import TYPE_CHECKING, Any, Literal, Protocol

import anyio

if TYPE_CHECKING:
    from evalkit.servers.session import Session
    from evalkit.tasks import Task


@dataclass(frozen=True)
class Answer:
    """The driver finished; the task's check decides."""

    text: str


@dataclass(frozen=True)
class Stop:
    """The trial ends without its check."""

    status: Literal["passed", "failed", "limit", "unsupported", "error"]
    reason: str


@dataclass
class Usage:
    """What a model used. None is unknown, or not applicable to a script."""

    turns: int | None = None
    input_tokens: int | None = None  # all of them, cached ones included
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    decoy_calls: int | None = None
    searches: int | None = None


class Clock:
    """A trial's time and deadline. Neither runs while it is paused."""

    def __init__(self, limit: float) -> None:
        self._started = anyio.current_time()
        self.deadline = anyio.CancelScope(deadline=self._started + limit)
        self.waited = 0.0

    @property
    def seconds(self) -> float:
        return anyio.current_time() - self._started - self.waited

    @contextmanager
    def paused(self) -> Iterator[None]:
        began, due = anyio.current_time(), self.deadline.deadline
        self.deadline.deadline = inf
        try:
            yield
        finally:
            self.refund(anyio.current_time() - began)
            self.deadline.deadline = due + anyio.current_time() - began

    def refund(self, seconds: float) -> None:
        """Take back time already spent, such as that of a request that failed."""
        self.waited += seconds
        self.deadline.deadline += seconds


@dataclass
class Trial:
    """A trial in progress. It is stored as it stands when a deadline or a signal cancels the driver."""

    task: "Task"
    session: "Session"
    clock: Clock
    max_turns: int
    repeat: int = 0
    usage: Usage = field(default_factory=Usage)
    transcript: list[dict[str, Any]] = field(default_factory=list)  # messages, as in docs/store.md
    charge: Callable[[float], None] = lambda usd: None  # tells the study's budget of each paid request


class Driver(Protocol):
    async def drive(self, trial: Trial) -> Answer | Stop: ...
