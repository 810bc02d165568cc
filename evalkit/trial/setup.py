"""A task's `setup` and `teardown`: the user's own shell commands, run in the workspace and outside the sandbox."""

import os
import signal
import subprocess
import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import ExitStack, asynccontextmanager, suppress
from pathlib import Path

import anyio
import psutil
from anyio.abc import Process

from evalkit.blame import Event, Incident
from evalkit.sandbox.processes import MARK, killing_marked, last_words, logging_to

_SECONDS_ONCE_STOPPED = 10  # what is left to `teardown` when the run is stopped


@asynccontextmanager
async def set_up(
    setup: Sequence[str], teardown: Sequence[str], workspace: Path, seconds: float, remarks: list[str]
) -> AsyncIterator[None]:
    """Each command has `seconds`. What one leaves running, such as a database, lives until `teardown` has ended.

    A `teardown` may fail for what the agent did or left undone. So that only adds to `remarks`, and changes no result.
    """
    if not setup and not teardown:
        yield
        return
    with _Shell(workspace, seconds) as shell:
        try:
            for command in setup:
                if problem := await shell.run(command):
                    raise Incident(Event.SETUP_FAULT, f"setup: {problem}")
            yield
        finally:
            await _tear_down(shell, teardown, remarks)


async def _tear_down(shell: "_Shell", commands: Sequence[str], remarks: list[str]) -> None:
    """Runs every command, also when one fails or the trial has been cancelled."""
    shield, done = anyio.CancelScope(shield=True), anyio.Event()

    async def run_all() -> None:
        with shield:
            for command in commands:
                if problem := await shell.run(command):
                    remarks.append(f"Its teardown failed: {problem}")
        done.set()

    async with anyio.create_task_group() as group:
        group.start_soon(run_all)
        try:
            await done.wait()
        finally:
            shield.deadline = anyio.current_time() + _SECONDS_ONCE_STOPPED


class _Shell(ExitStack):
    """On leaving, it kills all that its commands started."""

    def __init__(self, workspace: Path, seconds: float) -> None:
        super().__init__()
        self._workspace, self._seconds = workspace, seconds
        (home := workspace.parent / "commands").mkdir()
        self._environment = {
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "HOME": str(home),
            "TMPDIR": str(home),
            "LANG": "C.UTF-8",
            MARK: str(home),
        }
        self.enter_context(killing_marked(str(home)))

    async def run(self, command: str) -> str | None:
        """What went wrong, if anything did."""
        log = self._workspace.parent / "command.log"
        log.unlink(missing_ok=True)
        # The pipe stays open for what the command leaves running.
        pipe = (output := self.enter_context(ExitStack())).enter_context(logging_to(log))
        with anyio.move_on_after(self._seconds) as deadline:
            process = await anyio.open_process(
                ["/bin/sh", "-ec", command],
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                cwd=self._workspace,
                env=self._environment,
                start_new_session=True,
            )
            output.callback(_kill_group, process)
            if await process.wait() == 0:
                return None
        output.close()
        if deadline.cancelled_caught:
            problem = f"`{command}` outlasted limits.call_seconds ({self._seconds:g} s)"
        else:
            problem = f"`{command}` exited with status {process.returncode}"
        said = last_words(log)
        return f"{problem}: {said}" if said else problem


def _kill_group(leader: Process) -> None:
    # Once the leader has ended, a process with its id is a stranger.
    if leader.returncode is None or not psutil.pid_exists(leader.pid):
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader.pid, signal.SIGKILL)
