"""Any MCP server, over stdio or Streamable HTTP. These run outside Console's sandbox."""

import os
import shlex
import shutil
import sys
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.calls import Call, Outcome
from evalkit.config.servers import FROM_VARIABLE, HttpSettings, StdioSettings
from evalkit.errors import EvalkitError
from evalkit.files import file_digest
from evalkit.paths import user_path
from evalkit.servers.process import child_server, variables
from evalkit.tasks.inputs import find_inputs
from evalkit.variants.presentation import Json, Presentation
from evalkit.variants.schemas import schema_problem

if TYPE_CHECKING:
    from mcp import Client

_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".r", ".rb", ".pl", ".php", ".jar", ".dll"}


class PlainReader:
    def read(self, call: Call, schema: Json) -> None:
        call.printed = call.output
        if not call.is_error:
            call.outcome = Outcome.OK
        else:  # MCP reports bad arguments and a tool's own failure alike
            call.outcome = Outcome.INVALID if schema_problem(call.arguments, schema) else Outcome.EXCEPTION


class _PlainServer:
    def reader(self) -> PlainReader:
        return PlainReader()

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        return advertised


class StdioServer(_PlainServer):
    def __init__(self, settings: StdioSettings) -> None:
        self._settings = settings
        program, *arguments = settings.command
        # evalkit's own environment comes first, whether or not it is activated.
        search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        if not (found := shutil.which(user_path(program) if "/" in program else program, path=search)):
            found = shutil.which(Path(program).absolute())
        if not found:
            raise EvalkitError(f"server.command: cannot find the program {program!r}. Is it installed, and on PATH?")
        self._program = Path(found).absolute()
        # The server starts in the trial's workspace. Its script runs from where it lies, beside what it imports; any
        # other file of the project that it is given is copied there, so that trials share nothing.
        self._arguments = [os.path.expanduser(word) if word.startswith("~/") else word for word in arguments]  # noqa: PTH111
        files = [Path(word) for word in self._arguments if os.path.isfile(word)]  # noqa: PTH113 (takes any text)
        self._scripts = {str(path): path.absolute() for path in files if path.suffix.lower() in _SCRIPTS}
        data = [str(path) for path in files if str(path) not in self._scripts and not path.is_absolute()]
        self._inputs = dict(zip(data, (find_inputs([name], Path.cwd())[0] for name in data), strict=True))
        self._variables()

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client"]:
        for file in self._inputs.values():
            if not (workspace / file.name).exists():  # the task's own comes first
                file.copy_into(workspace)
        env = self._variables()
        places = self._scripts | {name: file.name for name, file in self._inputs.items()}
        arguments = [
            env[word.removeprefix(FROM_VARIABLE)]
            if word.startswith(FROM_VARIABLE)
            else str(places.get(str(Path(word)), word))
            for word in self._arguments
        ]
        return child_server([str(self._program), *arguments], workspace, env, sandboxed=False)

    def parts(self) -> dict[str, str]:
        files = {name: file_digest(path) for name, path in self._scripts.items()}
        files |= {name: file.digest for name, file in self._inputs.items()}
        files[self._settings.command[0]] = file_digest(self._program)
        return {"command": shlex.join(self._settings.command)} | {
            f"file {name}": value for name, value in files.items()
        }

    def _variables(self) -> dict[str, str]:
        named = [word.removeprefix(FROM_VARIABLE) for word in self._arguments if word.startswith(FROM_VARIABLE)]
        return variables(self._settings.env, "server.env") | variables(named, "server.command")


class HttpServer(_PlainServer):
    def __init__(self, settings: HttpSettings) -> None:
        self._settings = settings
        variables(settings.headers.values(), "server.headers")

    @asynccontextmanager
    async def connect(self, workspace: Path) -> AsyncIterator["Client"]:
        import httpx2
        from mcp import Client
        from mcp.client.streamable_http import streamable_http_client

        values = variables(self._settings.headers.values(), "server.headers")
        headers = {header: values[name].strip() for header, name in self._settings.headers.items()}
        async with (
            httpx2.AsyncClient(headers=headers, timeout=None) as http,  # the session sets the deadlines
            Client(streamable_http_client(self._settings.url, http_client=http), cache=None) as client,
        ):
            yield client

    def parts(self) -> dict[str, str]:
        return {"url": self._settings.url}
