"""Running a task's own shell commands: in the workspace, and outside the sandbox."""

import os
import signal
import sys
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

import anyio
import psutil
from anyio.abc import Process

from evalkit.sandbox.processes import MARK, killing_marked, last_words, logging_to
from evalkit.support.files import MAX_TEXT_BYTES, MB
from evalkit.tasks.commands import FOLDER_VARIABLE, VALUE_PREFIX, TaskFolder, with_values


@dataclass(frozen=True)
class Finished:
    """How a command ended."""

    status: int | None  # None if it did not run to its end
    problem: str | None  # None if its status is 0
    output: str = ""  # its standard output, if that was asked for
    said: str = ""  # the end of whatever else it printed


class Shell(ExitStack):
    """Runs one attempt's commands. Leaving the context kills everything that they started."""

    def __init__(self, workspace: Path, folder: TaskFolder, seconds: float, credentials: Mapping[str, str]) -> None:
        super().__init__()
        self.values: dict[str, str] = {}  # for the commands' placeholders
        self.home = workspace.parent / "commands"
        self._workspace, self.folder, self._seconds, self._credentials = workspace, folder, seconds, credentials
        self._is_started = False

    def file(self, name: str) -> Path:
        """A place for a command's input or output, which the agent cannot see."""
        if not self._is_started:
            self._is_started = True
            self.home.mkdir()
            self.enter_context(killing_marked(str(self.home)))
        return self.home / name

    async def run(
        self,
        command: str,
        *,
        reads: str | None = None,
        variables: Mapping[str, str] = {},
        prefix: Sequence[str] = (),
    ) -> Finished:
        """Run a command. With `reads` as its standard input, its output is kept. `prefix` wraps the shell."""
        try:
            line = with_values(self.folder.located(command), self.values)
        except ValueError as error:
            return Finished(None, str(error))
        (log := self.file("command.log")).unlink(missing_ok=True)
        # The pipe stays open for what the command leaves running.
        pipe = (running := self.enter_context(ExitStack())).enter_context(logging_to(log))
        with tempfile.TemporaryFile(dir=self.home) as given, tempfile.TemporaryFile(dir=self.home) as printed:
            given.write((reads or "").encode(errors="replace"))
            given.seek(0)
            with anyio.move_on_after(self._seconds) as deadline:
                process = await anyio.open_process(
                    [*prefix, "/bin/sh", "-ec", line],
                    stdin=given,
                    stdout=pipe if reads is None else printed,
                    stderr=pipe,
                    cwd=self._workspace,
                    env=self._environment() | dict(variables),
                    start_new_session=True,
                )
                running.callback(_kill_group, process)
                await process.wait()
            printed.seek(0)
            output = printed.read(MAX_TEXT_BYTES + 1)
        status, problem = process.returncode, None
        if deadline.cancelled_caught:
            status, problem = None, f"outlasted limits.call_seconds ({self._seconds:g} s)"
        elif len(output) > MAX_TEXT_BYTES:
            status, problem = None, f"printed more than {MAX_TEXT_BYTES // MB} MB"
        elif status:
            problem = f"exited with status {status}"
        if problem or reads is not None:
            running.close()
        said = last_words(log)
        problem = problem and f"`{command}` {problem}{': ' * bool(said)}{said}"
        return Finished(status, problem, output.decode("utf-8-sig", errors="replace"), said)

    def _environment(self) -> dict[str, str]:
        return {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "HOME": str(self.home),
            "TMPDIR": str(self.home),
            "LANG": "C.UTF-8",
            "R_PROFILE_USER": os.devnull,  # R would run an .Rprofile that the agent left in the workspace
            "R_ENVIRON_USER": os.devnull,
            **self._credentials,
            **{VALUE_PREFIX + name: value for name, value in self.values.items()},
            FOLDER_VARIABLE: str(self.folder.path),
            MARK: str(self.home),
        }


def _kill_group(leader: Process) -> None:
    # Once the leader has ended, a live process with its id is an unrelated one.
    if leader.returncode is None or not psutil.pid_exists(leader.pid):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGKILL)
