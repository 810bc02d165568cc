"""What a study and a session need from a kind of server."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

from evalkit.blame import Stop
from evalkit.calls import Call
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.servers.backend import Backend
from evalkit.servers.replies import SERVER_GONE, TOOLS_CHANGED, Reader, ServerFault
from evalkit.servers.settings import ServerSettings
from evalkit.support.placeholders import Values
from evalkit.tasks.task import TaskServer
from evalkit.variants.presentation import Presentation

if TYPE_CHECKING:
    from mcp import Client

    from evalkit.servers.session import Session

__all__ = ["SERVER_GONE", "TOOLS_CHANGED", "Reader", "Reopen", "Server", "ServerBehaviour", "ServerFault"]

# Opens another session like a trial's, in a new workspace with the task's files and setup.
Reopen = Callable[[], AbstractAsyncContextManager["Session"]]


@dataclass(frozen=True)
class ServerBehaviour:
    """Something that an agent may do with a server, and that only the server can recognise in a trial's calls."""

    name: str  # of the count, in `trials.metrics`
    phrase: str  # completes "The agent …", as in "restarts the session"
    count: Callable[[Sequence[Call]], float]


class Server(Protocol):
    """A recipe for starting a server. It holds no process and no secret, so a plan can carry it to another host.

    A subclass needs only `connect`. Its constructor may take any of `settings` (a `Settings`), `variant`, `privacy` and
    `folder` (where the project's relative paths start).
    """

    Settings: ClassVar[type[ServerSettings]] = ServerSettings
    behaviours: Sequence[ServerBehaviour] = ()  # counted in every trial, and weighed by `evalkit explain`
    starts_from_task_files: bool = False  # if so, its tools are listed in a task's workspace, not an empty one
    takes_turns: bool = False  # trials share its state, so those that use it run one at a time
    is_mocked: bool = False  # it only lists tools, so no call may be sent to it

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client | Mapping[str, Client]"]:
        """Open a fresh connection, or several by name. The trial also owns the workspace's parent folder."""
        ...

    def for_trial(self, values: Values, own: TaskServer | None) -> Self:
        """This server with one trial's values in its settings, and with what that trial's task adds to them."""
        if own:
            raise EvalkitError("A task's `server` settings need a server that a command starts, such as server=stdio.")
        return self

    def backend(self) -> Backend:
        return Backend(overlap=False if self.takes_turns else None)

    def check_ready(self) -> None:
        """Raise EvalkitError if a program that calls need is missing. A dry run skips this check."""
        return None

    def transport(self, folder: Path) -> AbstractAsyncContextManager[Any]:
        """For `evalkit serve`: the SDK's two streams to the server, started as a client would start it."""
        raise EvalkitError(f"evalkit serve needs a single server of a built-in kind, not {type(self).__name__}.")

    def keeps(self, member: str, tool: str) -> bool:
        """Whether the client's config lets a tool through. `member` names its server, if there are several."""
        return True

    def reader(self) -> Reader:
        return Reader()

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        """The advertised tools without text that the harness varies between trials, such as the workspace's path."""
        return advertised

    def parts(self) -> dict[str, str]:
        """What identifies the server, besides the version that it reports."""
        return {}

    def runtimes(self) -> dict[str, str]:
        """The versions of interpreters that only some of the server's variants use, by name."""
        return {}

    def notes(self) -> Iterable[str]:
        """What the user must know before a run, above all how trials are less isolated than they could be."""
        return ["this server runs outside the sandbox: it can read whatever you can, answers included."]

    def unadvertised_parameters(self) -> dict[str, set[str]]:
        """For each tool, the parameters that the server has but does not list under this variant."""
        return {}

    async def prove_isolation(self, limits: Limits, answers: Sequence[Path]) -> None:
        """Raise EvalkitError if a trial could not run, or could read `answers`. Called before a host's first trial."""
        return None

    async def verify(self, session: "Session", result: Stop) -> None:
        """Raise an Incident if the server, not the agent, may have decided the result. Called after each trial."""
        await session.check_server()
        if result.status == "limit":
            await session.connection.require_replies()

    async def verify_deaths(self, calls: Sequence[Call], seconds: float, reopen: Reopen) -> None:
        """Raise an Incident unless the agent's `calls` killed the server. `seconds` is how long the trial took."""
        return None

    def behaviour(self, calls: Sequence[Call]) -> Mapping[str, float]:
        """Count each of `behaviours` in a trial. A name that is not a column of `trials` is stored in `metrics`."""
        return {each.name: each.count(calls) for each in self.behaviours}
