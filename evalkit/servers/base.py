"""What a session needs to know about a kind of server."""

from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from evalkit.calls import Call
from evalkit.variants.presentation import Json, Presentation

if TYPE_CHECKING:
    from mcp import Client


class ServerFault(Exception):
    """The server, not the agent, failed. The trial is an error."""


class Reader(Protocol):
    def read(self, call: Call, schema: Json) -> None:
        """Set a call's `outcome` and `printed` from its reply. Calls of one session arrive in order."""


class Server(Protocol):
    """A recipe for starting a server. It holds no process, so a plan can carry it to another host."""

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client"]:
        """A fresh connection. The workspace's parent is the trial's own too."""

    def reader(self) -> Reader: ...

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        """What the server advertises, without anything that only the harness makes differ between trials."""

    def parts(self) -> dict[str, str]:
        """What identifies the server, besides the version that it reports."""
