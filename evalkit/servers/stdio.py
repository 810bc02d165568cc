"""Any MCP server that a command starts. Each trial gets its own, in a sandbox."""

import copy
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import anyio

from evalkit.errors import EvalkitError, first_cause
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.redaction import FROM_VARIABLE, redact
from evalkit.sandbox.bubblewrap import Access
from evalkit.sandbox.confinement import (
    confined,
    fallback_note,
    grants,
    host_mounts,
    installation_of,
    prove,
    server_mounts,
    starting_in,
)
from evalkit.sandbox.workspace import scratch_folder
from evalkit.servers.backend import Backend, BackendReader
from evalkit.servers.base import Reader, Server, ServerFault
from evalkit.servers.local.checkouts import Checkout, repository_for
from evalkit.servers.local.code import code_state, task_files
from evalkit.servers.local.command import (
    Command,
    first_start_variables,
    install_folders,
    installs,
    one_at_a_time,
    trial_options,
    trial_variables,
)
from evalkit.servers.settings import LocalSettings, StdioSettings, variables
from evalkit.support.files import file_digest
from evalkit.support.placeholders import PORT, WORKSPACE, Values, fill, names_in, with_placeholders
from evalkit.tasks.inputs import Input, find_inputs
from evalkit.tasks.task import TaskServer
from evalkit.variants.presentation import Presentation

if TYPE_CHECKING:
    from mcp import Client


class StdioServer(Server):
    kind = "stdio"
    Settings: ClassVar[type[LocalSettings]] = StdioSettings
    starts_from_task_files = True  # an argument may name a file or folder that only a task supplies

    def __init__(self, settings: LocalSettings, privacy: Privacy, folder: Path) -> None:
        self._settings, self._privacy, self._folder = settings, privacy, folder
        written = settings.command_in(folder)
        self._variables(written)
        self._checkout = Checkout.built(repository_for(written), settings.ref, settings.build) if settings.ref else None
        command = self._command()
        if command.own_cwd and not command.own_cwd.is_dir():
            raise EvalkitError(f"server.cwd: {command.own_cwd} is not a folder.")
        self._program = command.program()
        self._sources = command.sources()
        if self._checkout and not any(path.is_relative_to(self._checkout.path) for path in self._sources):
            raise EvalkitError(
                f"server.ref={settings.ref} would have no effect: the command runs nothing from that checkout, "
                f"{self._checkout.path}. Name a script, module or program in it, or build one with server.build."
            )
        self._code = self._current_code()
        self._sandbox = _Sandbox(settings, command, self._checkout, privacy, folder) if settings.sandbox else None
        self._to_install = [command.name] if installs(command) else []  # a list, so that trials' copies share it
        self._values: Values = {}
        self._own = TaskServer()
        self._backend = Backend(
            settings.overlap,
            is_shared=bool(settings.writable),
            is_reachable=settings.network,
            is_named=bool(self._variables(written)) or _names_a_backend(written),
            placeholders=frozenset(names_in([written.words, written.env, written.cwd]) - {PORT, WORKSPACE}),
        )

    def for_trial(self, values: Values, own: TaskServer | None) -> Self:
        server = copy.copy(self)
        server._own = own or self._own
        used = self._backend.placeholders | names_in(server._own.model_dump())
        server._values = {name: values[name] for name in used & values.keys()}
        return server

    def backend(self) -> Backend:
        return self._backend

    def reader(self) -> Reader:
        return BackendReader(self._settings.errors, self._settings.outages)

    @cached_property
    def _inputs(self) -> dict[str, Input]:
        """The files that the command names, of which each workspace gets a copy."""
        command = self._command()
        for name in command.data_files():
            self._privacy.admit(command.folder / name, "server.command")
        return {name: find_inputs([name], command.folder)[0] for name in command.data_files()}

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator["Client"]:
        for file in self._inputs.values():
            if not (workspace / file.name).exists():  # the task's own comes first
                file.copy_into(workspace)
        if self._to_install:
            async with one_at_a_time(), self._started(workspace, to_install=True):
                self._to_install.clear()
        async with self._started(workspace, to_install=False) as client:
            yield client

    def transport(self, folder: Path) -> AbstractAsyncContextManager[Any]:
        from evalkit.servers.serving.links import plain_child

        return plain_child(*self._as_a_client_would_start_it({}))

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        """Take this trial's folder and values out of the server's texts, so that they are the same in every trial."""
        any_workspace = re.escape(str(scratch_folder("trials"))) + r"/[\w-]+/work\b"
        return Presentation.from_json(with_placeholders(re.sub(any_workspace, ".", advertised.to_json()), self._values))

    def parts(self) -> dict[str, str]:
        if self._checkout:  # the revision stands for its files
            return self._settings.parts(self._folder)
        command = self._command()
        files = {name: file_digest(path) for name, path in command.scripts().items()}
        files |= {name: file.digest for name, file in self._inputs.items()}
        files[command.words[0]] = file_digest(self._program)
        return self._settings.parts(self._folder) | {f"file {name}": value for name, value in files.items()}

    def runtimes(self) -> dict[str, str]:
        runtimes = {"sandbox": "on" if self._settings.sandbox else "off"}
        return runtimes | ({"code": self._code} if self._code else {})

    def notes(self) -> Iterator[str]:
        if not self._settings.sandbox:
            yield "server.sandbox=false: the server has your permissions, and can read the answers and your files."
            return
        if note := fallback_note():
            yield note
        if self._settings.writable:
            yield f"server.writable lets trials write to {', '.join(self._settings.writable)}, so they can share state."
        if self._program.name in ("docker", "podman"):
            yield "a container runs outside the sandbox: trials share whatever volumes it mounts."

    async def prove_isolation(self, limits: Limits, answers: Sequence[Path]) -> None:
        if self._sandbox:
            await self._sandbox.prove(answers)

    @asynccontextmanager
    async def _started(self, workspace: Path, *, to_install: bool) -> AsyncIterator["Client"]:
        async with AsyncExitStack() as stack:
            try:
                client = await stack.enter_async_context(self._connection(workspace, to_install))
            except Exception as error:
                if isinstance(cause := first_cause(error), EvalkitError):
                    raise cause from None
                await self._refuse_changed_code()
                raise ServerFault(f"{type(cause).__name__}: {cause}. {self._whereabouts()}") from error
            await self._refuse_changed_code()
            yield client

    async def _refuse_changed_code(self) -> None:
        """This follows the server's start, since an edit can come while the server is still reading its code."""
        if await anyio.to_thread.run_sync(self._current_code) != self._code:
            raise EvalkitError(
                "The server's code changed while the study ran. Restore it, or run the command again. "
                "With server.ref=working-tree a study runs on a copy, and you can go on editing."
            )

    @asynccontextmanager
    async def _connection(self, workspace: Path, to_install: bool) -> AsyncIterator["Client"]:
        from evalkit.servers.process import child_server  # it imports the mcp SDK, which is slow

        words, env = await anyio.to_thread.run_sync(self._in_sandbox, workspace, to_install, self._values)
        settings = self._settings
        async with child_server(
            words, workspace, env, sandboxed=settings.sandbox, revision=settings.protocol
        ) as client:
            yield client

    def _as_a_client_would_start_it(self, values: Values) -> tuple[list[str], dict[str, str], Path]:
        command = self._command()
        places = {name: str(command.base / name) for name in command.data_files()}
        return self._filled_in(command, [], command.variables(), places, {**values, WORKSPACE: str(Path.cwd())})

    def _in_sandbox(self, workspace: Path, to_install: bool, values: Values) -> tuple[list[str], dict[str, str]]:
        """The command line and the environment that start the server for a trial."""
        command = self._command()
        env = command.variables()
        options = []
        if installs(command):
            env = (first_start_variables() if to_install else trial_variables()) | env
            options = [] if to_install else trial_options(command)
        places = {name: file.name for name, file in self._inputs.items()}
        words, env, cwd = self._filled_in(command, options, env, places, {**values, WORKSPACE: str(workspace)})
        if self._sandbox and to_install:
            words = [*self._sandbox.for_install(command, workspace, cwd), *words]
        elif self._sandbox:
            words = [*self._sandbox.for_trial(workspace, cwd), *words]
        else:
            words = [*starting_in(cwd, workspace), *words]
        return words, env

    def _filled_in(
        self, command: Command, options: list[str], env: dict[str, str], places: dict[str, str], values: Values
    ) -> tuple[list[str], dict[str, str], Path]:
        """The command line, environment and folder, with placeholders filled. `places` locates the data files."""
        words = [str(self._program), *options]
        own = {name: fill(value, values) for name, value in self._own.set_env.items()}
        env = {name: fill(value, values) for name, value in env.items()} | self._variables(command) | own
        for word in command.arguments(places):
            is_variable = word.startswith(FROM_VARIABLE)
            words.append(env[word[len(FROM_VARIABLE) :]] if is_variable else fill(word, values))
        words += [fill(word, values) for word in self._own.args]
        return words, env, command.own_cwd or Path(fill(command.cwd, values) if command.cwd else values[WORKSPACE])

    def _command(self) -> Command:
        command = self._settings.command_in(self._folder)
        return self._checkout.moved(command) if self._checkout else command

    def _current_code(self) -> str:
        """A digest of the server's code. Empty for a published server or a checkout, which cannot change."""
        if self._checkout or not self._sources:
            return ""
        return code_state(self._sources, self._folder, self._command())[:12]

    def _variables(self, command: Command) -> dict[str, str]:
        named = [word.removeprefix(FROM_VARIABLE) for word in command.words[1:] if word.startswith(FROM_VARIABLE)]
        return variables(self._settings.env, "server.env") | variables(named, "server.command")

    def _whereabouts(self) -> str:
        if cwd := self._command().own_cwd:
            where = f"It was started in {cwd}"
        else:
            where = "It was started in a trial's workspace with only the task's files (server.cwd=. uses your project)"
        if self._checkout:
            where += ", from a fresh checkout, which lacks what Git ignores (see server.build)"
        if self._settings.sandbox:
            where += ", in a sandbox that hides answers and credentials (see server.readable)"
        return where


def _names_a_backend(command: Command) -> bool:
    """Whether the command's arguments or variables hold a URL or a secret."""
    return any("://" in text or redact(text) != text for text in (*command.words[1:], *command.env.values()))


class _Sandbox:
    """What one server may read and write."""

    def __init__(
        self, settings: LocalSettings, command: Command, checkout: Checkout | None, privacy: Privacy, folder: Path
    ) -> None:
        self._checkout, self._network = checkout, settings.network
        readable = grants(settings.readable, "server.readable", privacy, folder)
        writable = grants(settings.writable, "server.writable", privacy, folder)
        self._granted = dict.fromkeys(readable, Access.THROWAWAY) | dict.fromkeys(writable, Access.WRITABLE)
        code = [checkout.path if checkout else folder.resolve(), *command.sources(), *command.named_paths()]
        self._needed = [*code, *installation_of(command.program())]
        tasks = set(task_files(folder.resolve())) - set(self._needed)  # also those that this run does not use
        if checkout:
            tasks |= set(map(checkout.counterpart, tasks))
            privacy = replace(privacy, answers=privacy.answers | {checkout.path / ".git"})
            privacy = privacy.with_copies(checkout.counterpart)
        self._hidden = dict.fromkeys([*settings.files_with_secrets(folder), *tasks], Access.HIDDEN)
        self._privacy = privacy.showing([*code, *privacy.personal])

    def for_trial(self, workspace: Path, cwd: Path) -> list[str]:
        """The sandbox command to put before the server's own."""
        closed = [self._checkout.repository] if self._checkout else []  # its code must not stand in for the checkout's
        mounts = server_mounts(self._privacy, self._needed, self._hidden | self._granted, closed)
        return confined(mounts, workspace, cwd, network=self._network)

    def for_install(self, command: Command, workspace: Path, cwd: Path) -> list[str]:
        """The sandbox command for an install. No agent takes part, so it hides nothing and uses the real caches."""
        writable = dict.fromkeys(install_folders(command), Access.WRITABLE)
        return confined(host_mounts(self._needed) | self._granted | writable, workspace, cwd, network=True)

    async def prove(self, answers: Sequence[Path]) -> None:
        copies = map(self._checkout.counterpart, answers) if self._checkout else []
        await prove(lambda workspace: self.for_trial(workspace, workspace), [*answers, *copies])
