"""Before and after a trial: making its workspace, and running the task's `setup` and `teardown`."""

import os
import random
import re
import string
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident
from evalkit.limits import Limits
from evalkit.redaction import keep_secret, redact
from evalkit.redaction.names import secrets_in
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.base import Server
from evalkit.support.placeholders import PORT, TRIAL, WORKSPACE, Values
from evalkit.tasks import Task
from evalkit.trial.arm import Subject
from evalkit.trial.shell import Shell
from evalkit.variants.companions import write_files
from evalkit.variants.presentation import Presentation

_SECONDS_ONCE_STOPPED = 10  # what is left to `teardown` when the run is stopped
_NO_WORKSPACE = Path(os.devnull, "work")  # a path that cannot exist
_VALUE = re.compile(r"([A-Za-z_]\w*)=([^\0]*)", re.ASCII)


@dataclass(frozen=True)
class Place:
    """Where one attempt runs."""

    workspace: Path
    server: Server  # with the task's own settings, and this attempt's values
    shell: Shell

    @property
    def values(self) -> Values:
        return self.shell.values

    def filled(self, task: Task, advertised: Presentation) -> Task:
        try:
            return task.filled(self.values, {tool["name"]: tool["inputSchema"] for tool in advertised.tools})
        except ValueError as error:
            raise Incident(Event.SETUP_FAULT, f"with the values that setup gave, {redact(str(error))}") from None


@asynccontextmanager
async def set_up(
    task: Task, subject: Subject, limits: Limits, remarks: list[str], *, needs_folder: bool = True
) -> AsyncIterator[Place]:
    """A new workspace with the task's and the variant's files, between the task's `setup` and its `teardown`.

    What a command leaves running, such as a database, lives until `teardown` has ended. The agent may have caused a
    failure of `teardown`, so that only adds to `remarks`, and changes no result.

    Without `needs_folder`, the workspace is made only if there are files or commands for it.
    """
    needs_folder = needs_folder or task.has_commands or bool(task.inputs or subject.variant.files)
    with new_workspace() if needs_folder else nullcontext(_NO_WORKSPACE) as workspace:
        if task.inputs:
            await anyio.to_thread.run_sync(task.populate, workspace)
        write_files(subject.variant.files, workspace)
        credentials = subject.credentials() if task.has_commands else {}
        with Shell(workspace, task.folder, limits.call_seconds, credentials) as shell:
            shell.values[TRIAL] = _new_id()
            try:
                for command in task.setup:
                    await _run_setup(shell, command)
                yield Place(workspace, subject.server.for_trial(shell.values, task.server), shell)
            finally:
                if task.teardown:
                    await _tear_down(shell, task.teardown, remarks)


def _new_id() -> str:
    """A value for `{trial}` that can name a database, bucket or host: a letter, then letters and digits."""
    chance = random.SystemRandom()
    return "".join(["t", chance.choice(string.digits), *chance.choices(string.ascii_lowercase + string.digits, k=8)])


async def _run_setup(shell: Shell, command: str) -> None:
    """Run a setup command and keep the values that it gives. `teardown` gets them even if the command fails."""
    (file := shell.file("values")).write_text("")
    finished = await shell.run(command, variables={"EVALKIT_VALUES": str(file)})
    lines = file.read_text(encoding="utf-8-sig", errors="replace").split("\n")
    file.unlink()
    problem = finished.problem
    for number, line in enumerate(lines, 1):
        if (found := _VALUE.fullmatch(line)) and found[1] not in (TRIAL, PORT, WORKSPACE):
            shell.values[found[1]] = found[2]
            for secret in secrets_in(found[1], found[2]):  # a value with a name like `api_token`, or a URL's password
                keep_secret(secret, "secret")
        elif line.strip():  # not quoted: it may be part of a secret
            wrong = f"gives {found[1]}, a name that evalkit fills itself" if found else "is not NAME=value"
            problem = problem or f"line {number} that `{command}` wrote to $EVALKIT_VALUES {wrong}"
    if problem:
        raise Incident(Event.SETUP_FAULT, f"setup: {redact(problem)}")


async def _tear_down(shell: Shell, commands: Sequence[str], remarks: list[str]) -> None:
    """Runs every command, also when one fails or the trial has been cancelled."""
    shield, done = anyio.CancelScope(shield=True), anyio.Event()

    async def run_all() -> None:
        with shield:
            for command in commands:
                if problem := (await shell.run(command)).problem:
                    remarks.append(f"Its teardown failed: {problem}")
        done.set()

    async with anyio.create_task_group() as group:
        group.start_soon(run_all)
        try:
            await done.wait()
        finally:
            shield.deadline = anyio.current_time() + _SECONDS_ONCE_STOPPED
