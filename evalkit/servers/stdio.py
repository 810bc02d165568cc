"""Any MCP server, started by a command."""

import os
import shlex
import shutil
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.errors import EvalkitError
from evalkit.files import file_digest
from evalkit.paths import user_path
from evalkit.servers.base import Server
from evalkit.servers.process import child_server, variables
from evalkit.servers.settings import FROM_VARIABLE, StdioSettings
from evalkit.tasks.inputs import find_inputs

if TYPE_CHECKING:
    from mcp import Client

_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".r", ".rb", ".pl", ".php", ".jar", ".dll"}


class StdioServer(Server):
    kind = "stdio"
    Settings = StdioSettings

    def __init__(self, settings: StdioSettings, folder: Path) -> None:
        self._settings = settings
        program, *arguments = settings.command
        # evalkit's own environment comes first, whether or not it is activated.
        search = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
        if not (found := shutil.which(folder / user_path(program) if "/" in program else program, path=search)):
            found = shutil.which(folder / program)
        if not found:
            raise EvalkitError(f"server.command: cannot find the program {program!r}. Is it installed, and on PATH?")
        self._program = Path(found).absolute()
        # The server starts in the trial's workspace. Its script runs from where it lies, beside what it imports; any
        # other file of the project that it is given is copied there, so that trials share nothing.
        self._arguments = [os.path.expanduser(word) if word.startswith("~/") else word for word in arguments]  # noqa: PTH111
        files = [Path(word) for word in self._arguments if os.path.isfile(folder / word)]  # noqa: PTH113 (any text)
        self._scripts = {str(path): folder / path for path in files if path.suffix.lower() in _SCRIPTS}
        data = [str(path) for path in files if str(path) not in self._scripts and not path.is_absolute()]
        self._inputs = dict(zip(data, (find_inputs([name], folder)[0] for name in data), strict=True))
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
