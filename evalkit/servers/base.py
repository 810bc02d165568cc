"""What a study and a session need from a kind of server."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from evalkit.blame import Event, Incident, Stop
from evalkit.calls import Call, Outcome
from evalkit.limits import Limits
from evalkit.servers.settings import ServerSettings
from evalkit.support.json_data import Json
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import schema_problem

if TYPE_CHECKING:
    from mcp import Client

    from evalkit.servers.session import Session

TOOLS_CHANGED = "the server's tool list or instructions changed during the study"
SERVER_GONE = "[the server has exited]"

# Opens another session like a trial's, in a new workspace with the task's files and setup.
Reopen = Callable[[], AbstractAsyncContextManager["Session"]]


class ServerFault(Incident):
    """The server, not the agent, failed."""

    def __init__(self, reason: str) -> None:
        super().__init__(Event.SERVER_FAULT, reason)


class Reader:
    """Makes sense of one session's replies. This one knows MCP and nothing more."""

    tells_of_exit = True  # a call may be what ended the server, so the agent is told of that and goes on

    def read(self, call: Call, schema: Json) -> None:
        """Set a call's `outcome` and `printed` from its reply. Calls arrive in order."""
        call.printed = call.output
        if not call.is_error:
            call.outcome = Outcome.OK
        elif call.output == SERVER_GONE:
            call.outcome = Outcome.DIED
        else:  # MCP reports bad arguments and a tool's own failure alike
            call.outcome = Outcome.INVALID if schema_problem(call.arguments, schema) else Outcome.EXCEPTION

    def deals_with_running_work(self, arguments: Json) -> bool:
        """Whether such a call waits for, feeds or stops work that an earlier one left running."""
        return False

    def awaits_same_input(self, call: Call) -> bool:
        """Whether the work still waits for the input that this call gave it."""
        return False


class Server(Protocol):
    """A recipe for starting a server. It holds no process and no secret, so a plan can carry it to another host.

    A subclass needs only `connect`. Its constructor is given whichever of these it names: `settings` (a `Settings`),
    `variant`, `privacy`, and `folder`, where the project's relative paths start.
    """

    Settings: ClassVar[type[ServerSettings]] = ServerSettings
    starts_from_task_files: bool = False  # so it is observed in a task's workspace, and not in an empty one

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client"]:
        """A fresh connection. The workspace's parent is the trial's own too."""
        ...

    def reader(self) -> Reader:
        return Reader()

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        """What the server advertises, without anything that only the harness makes differ between trials."""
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
        """By tool, those that the server has but does not list under this variant."""
        return {}

    async def prove_isolation(self, limits: Limits, answers: Sequence[Path]) -> None:
        """Before the first trial on a host. Raise EvalkitError if a trial could not run, or could read `answers`."""
        return None

    async def verify(self, session: "Session", result: Stop) -> None:
        """After each trial. Raise an Incident if the server, and not the agent, may have decided the result."""
        if not session.is_gone and not (await session.relist()).matches(session.overlay.advertised):
            raise ServerFault(TOOLS_CHANGED)

    async def verify_deaths(self, calls: Sequence[Call], seconds: float, reopen: Reopen) -> None:
        """After a trial of that length in which a call found it dead. Raise an Incident unless the agent did that."""
        async with reopen() as session:
            for call in calls:
                if isinstance(call.arguments, dict) and not call.outcome.rejected:
                    try:
                        await session.call(call.tool, call.arguments)
                    except Incident:  # a call that hangs this time must not be scored as a limit
                        break
                if session.is_gone:
                    return
        raise ServerFault("the server exited, and the same calls do not make it exit again")

    def behaviour(self, calls: Sequence[Call]) -> dict[str, int]:
        """The columns of `trials` that only this server can count."""
        return {}
