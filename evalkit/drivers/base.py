"""What every driver is given, and how it ends a trial."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager
from dataclasses import dataclass, field
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

import anyio

from evalkit.blame import Event, Failure, Incident, Stop
from evalkit.calls import Call
from evalkit.servers.settings import USUAL_FEATURES
from evalkit.support.json_data import Json
from evalkit.variants.presentation import Presentation

if TYPE_CHECKING:
    from evalkit.privacy import Privacy
    from evalkit.servers.session import Session
    from evalkit.tasks import Task
    from evalkit.tasks.history import Turn


@dataclass(frozen=True)
class Answer:
    """The driver finished; the task's checks decide."""

    text: str  # a model's whole final message, in which the checks look for the answer
    printed: bool = False  # the text is a program's output instead, and all of it is the answer


@dataclass
class Usage:
    """What a model used, and which replies it gave. None is unknown, or not applicable to a script."""

    turns: int | None = None
    input_tokens: int | None = None  # all of them, cached ones included
    cached_tokens: int | None = None
    output_tokens: int | None = None
    cost_usd: float | None = None
    decoy_calls: int | None = None
    searches: int | None = None
    first_input_tokens: int | None = None  # of the first request: the presentation and the prompt
    served_model: str | None = None  # as the provider named it; several are joined by ", "
    replies_digest: str | None = None  # of the replies' ids and content; None unless each had an id
    redraw_causes: list[Failure] = field(default_factory=list)  # one for each request that was sent again
    # The input, cached and output tokens of each turn.
    requests: list[tuple[int | None, int | None, int | None]] = field(default_factory=list, compare=False)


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


@dataclass(frozen=True)
class Quote:
    """What a request may cost, in US dollars."""

    most_usd: float
    least_usd: float  # with the lowest limit on its reply that is worth sending
    ample_usd: float  # with a limit that hardly any reply reaches
    likely_usd: float  # a high estimate, which counts if no bill comes
    is_bounded: bool = True  # it can be kept to any amount between the least and the most

    @classmethod
    def of(cls, most_usd: "float | Quote", least_usd: float | None = None) -> "Quote":
        if isinstance(most_usd, Quote):
            return most_usd
        return cls(most_usd, most_usd if least_usd is None else least_usd, most_usd, most_usd)


@dataclass
class Bill:
    """What one request cost. If `usd` stays unknown, it counts as `likely_usd`, and at most as `allowed_usd`."""

    usd: float | None = None
    allowed_usd: float | None = None  # what was reserved, and may be spent; None without a budget
    likely_usd: float = 0.0


class OverBudget(Incident):
    """The money that is left does not cover a request."""

    def __init__(self, budget_usd: float, least_usd: float) -> None:
        reason = f"budget_usd={budget_usd:g} does not cover its next request, which can cost ${least_usd:.4f}"
        super().__init__(Event.OUT_OF_BUDGET, reason)
        self.never_fits = least_usd > budget_usd


class Meter(Protocol):
    """The study's budget. Every request that may cost money is sent inside `request`."""

    @property
    def is_capped(self) -> bool: ...

    def request(self, most_usd: float | Quote, least_usd: float | None = None) -> AbstractAsyncContextManager[Bill]:
        """Reserve the most that a request can cost; set the bill's `usd` once it is known.

        A request that can be made cheaper gives `least_usd`, and keeps to the bill's `allowed_usd`.
        It may wait for other requests to end, off the trial's clock. It raises OverBudget when the money has run out.
        """


class Unmetered:
    is_capped = False

    @asynccontextmanager
    async def request(self, most_usd: float | Quote, least_usd: float | None = None) -> AsyncIterator[Bill]:
        yield Bill()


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
    meter: Meter = field(default_factory=Unmetered)
    # Called once the deadline has passed. Returns a reason if the provider, not the agent, caused the delay.
    stalled: Callable[[], str | None] = lambda: None
    metrics: dict[str, float] = field(default_factory=dict)  # the driver's own measures, for `trials.metrics`
    workspace: Path | None = None  # the task's folder
    privacy: "Privacy | None" = None  # what a program that the driver starts may not read

    def opening(self) -> Iterator[tuple["Turn", Call | None]]:
        """The turns before the agent's first. A call comes with its result, both as this variant shows them."""
        made = iter(self.session.earlier)
        for turn in self.task.opening:
            if turn.call and turn.result is not None:
                yield turn, self.session.recalled(turn.call, turn.arguments, turn.result, is_error=turn.is_error)
            else:
                yield turn, next(made) if turn.call else None

    def record(self, role: str, text: str, **details: Any) -> Json:
        """Add a message to the transcript, without the details that are empty."""
        message = {"role": role, "text": text, **{name: value for name, value in details.items() if value}}
        self.transcript.append(message)
        return message


class Driver(Protocol):
    """Makes the calls of a trial. One instance serves many trials at once, so it must keep no per-trial state.

    A subclass needs only `drive`. Its constructor is given the options under `driver`, and whichever of these it names:
    `model`, `client`, `recordings`, and `folder`, where the project's relative paths start. Building one sends nothing
    and needs no key.
    """

    spends: bool = False  # its requests may cost money, and go through the trial's meter
    reads_prose: bool = True
    starts_programs: bool = False  # in every trial, as a real client's driver does
    uses_workspace: bool = True  # it may read `Trial.workspace` itself
    takes_history: bool = True  # otherwise it describes a task's history in the prompt
    is_remote: bool = False  # its trials mostly wait, so many can run at once
    output_limit: int | None = None  # tokens in one reply, where that is limited
    features: frozenset[str] = USUAL_FEATURES  # the capabilities that its client declares to a server

    async def drive(self, trial: Trial) -> Answer | Stop: ...

    def check_ready(self) -> None:
        """Raise EvalkitError if a key or a program is missing. A dry run skips this."""
        return None

    def sent(self, presentation: Presentation) -> Json | None:
        """The presentation as the model receives it, or None if there is no model."""
        return None

    def price(self, input_tokens: int, output_tokens: int) -> float | None:
        """US dollars for one request without caching; None when that is unknown."""
        return None

    def least_usd(self, input_bytes: int) -> float:
        """What must be left of a budget for a request of this size to be sent."""
        return self.price(input_bytes, 1) or 0

    def parts(self) -> dict[str, str]:
        """What a resumed study must still match, besides the driver's options, model and client."""
        return {}

    async def aclose(self) -> None:
        return None
