"""Setups other than one server: none at all, several side by side, and a shell."""

import os
import re
import sys
from collections.abc import AsyncIterator, Iterator, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from itertools import chain, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import Field

from evalkit.calls import Call
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.sandbox.confinement import agent_mounts, confined, grants, installation_of, prove
from evalkit.servers.backend import Backend
from evalkit.servers.base import Reader, Server
from evalkit.servers.settings import ProcessSettings, variables
from evalkit.support.files import file_digest
from evalkit.support.placeholders import Values
from evalkit.support.strict import Names
from evalkit.tasks.task import TaskServer
from evalkit.variants.presentation import Presentation

if TYPE_CHECKING:
    from mcp import Client

_SHELL = Path(__file__).with_name("shell.py")


class NoServer(Server):
    kind = "none"

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator[Mapping[str, "Client"]]:
        yield {}

    def for_trial(self, values: Values, own: TaskServer | None) -> Self:
        return self

    def notes(self) -> list[str]:
        return []


class SeveralServers(Server):
    """Several servers, shown to the agent as one. The first is the one under test."""

    starts_from_task_files = True

    def __init__(self, members: dict[str, Server]) -> None:
        self._members = members

    def for_trial(self, values: Values, own: TaskServer | None) -> Self:
        owns = chain([own], repeat(None))  # a task's settings are for the server under test
        return type(self)({name: member.for_trial(values, next(owns)) for name, member in self._members.items()})

    def backend(self) -> Backend:
        """The members' backends as one. A member with no placeholder takes priority, since all trials share it."""
        backends = [member.backend() for member in self._members.values()]
        unparted = [each for each in backends if (each.is_shared or each.is_named) and not each.placeholders]
        return Backend(
            overlap=backends[0].overlap,
            is_shared=any(each.is_shared for each in backends),
            is_reachable=any(each.is_reachable for each in backends),
            is_named=any(each.is_named for each in backends),
            placeholders=frozenset().union(*(each.placeholders for each in unparted or backends)),
        )

    def reader(self) -> Reader:
        return next(iter(self._members.values())).reader()

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator[Mapping[str, "Client"]]:
        async with AsyncExitStack() as stack:
            clients: dict[str, Any] = {}
            for name, member in self._members.items():
                clients[name] = await stack.enter_async_context(member.connect(workspace))
            yield clients

    def keeps(self, member: str, tool: str) -> bool:
        return self._members[member].keeps("", tool)

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        for member in self._members.values():
            advertised = member.steadied(advertised, workspace)
        return advertised

    def parts(self) -> dict[str, str]:
        return {
            f"{name} {key}": value
            for name, member in self._members.items()
            for key, value in (member.parts() | member.runtimes()).items()
        }

    def notes(self) -> list[str]:
        return [f"{name}: {note}" for name, member in self._members.items() for note in member.notes()]

    async def prove_isolation(self, limits: Limits, answers: Sequence[Path]) -> None:
        for member in self._members.values():
            await member.prove_isolation(limits, answers)


class ShellSettings(ProcessSettings):
    path: Names = Field(default_factory=list)  # your programs. Their folders come first on PATH.
    readable: Names = Field(default_factory=list)
    network: bool = False
    overlap: bool | None = None  # whether trials run side by side; by default, unless they may share a backend


class ShellServer(Server):
    """One tool, which runs a command in the workspace. It sees what a real client's shell would."""

    kind = "shell"
    Settings = ShellSettings

    def __init__(self, settings: ShellSettings, privacy: Privacy, folder: Path) -> None:
        self._settings = settings
        variables(settings.env, "server.env")
        grants(settings.path, "server.path", privacy, folder)
        self._programs = [(folder / Path(each).expanduser()).absolute() for each in settings.path]
        self._readable = grants(settings.readable, "server.readable", privacy, folder)
        self._privacy = privacy.showing(self._readable)

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client"]:
        from evalkit.servers.process import child_server  # it imports the mcp SDK, which is slow

        folders = [*(program.parent for program in self._programs), Path(sys.executable).parent]
        env = {"PATH": os.pathsep.join([*map(str, folders), "/usr/local/bin:/usr/bin:/bin"]), "HOME": str(workspace)}
        command = [*self._sandbox(workspace), sys.executable, "-I", "-S", "-c", _SHELL.read_text()]
        env |= {"LANG": "C.UTF-8"} | variables(self._settings.env, "server.env")
        return child_server(command, workspace, env, sandboxed=True, revision="handshake")

    def backend(self) -> Backend:
        return Backend(self._settings.overlap, is_reachable=self._settings.network, is_named=bool(self._settings.env))

    def parts(self) -> dict[str, str]:
        programs = {f"file {each.name}": file_digest(each) for each in self._programs if each.is_file()}
        return programs | {"network": str(self._settings.network)}

    def notes(self) -> Iterator[str]:
        if self._settings.network:
            yield "server.network=true lets the agent's commands use the network."

    def behaviour(self, calls: Sequence[Call]) -> dict[str, int]:
        """Report whether the agent used a program from `server.path`. Those are the tool under test, not the shell."""
        if not self._programs:
            return {}
        words = {word for call in calls for word in re.findall(r"[\w.-]+", str(call.arguments))}
        return {"used_tool": any(program.name in words for program in self._programs)}

    async def prove_isolation(self, limits: Limits, answers: Sequence[Path]) -> None:
        await prove(self._sandbox, answers)

    def _sandbox(self, workspace: Path) -> list[str]:
        programs = [Path(sys.executable), *self._programs]
        needed = [Path(sys.base_prefix).resolve(), *(path for each in programs for path in installation_of(each))]
        mounts = agent_mounts(self._privacy, needed, [workspace], self._readable)
        return confined(mounts, workspace, workspace, network=self._settings.network)
