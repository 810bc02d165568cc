"""Running a real client: its executable, in a sandbox with no network and no sight of the user's files."""

import json
import shutil
import socket
import subprocess
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from secrets import token_hex

import anyio
from anyio.abc import Process
from anyio.streams.buffered import BufferedByteReceiveStream

from evalkit.blame import Event, Incident
from evalkit.drivers.clients.base import PORT, Launch, RealClient
from evalkit.drivers.clients.gateway import Counterpart, Gateway
from evalkit.errors import EvalkitError, first_cause
from evalkit.privacy import Privacy
from evalkit.redaction import redact
from evalkit.sandbox import bubblewrap
from evalkit.sandbox.confinement import agent_mounts, installation_of
from evalkit.sandbox.processes import last_words, logging_to
from evalkit.sandbox.workspace import new_workspace
from evalkit.support.json_data import Json
from evalkit.support.paths import project_path

# Runs first in the sandbox. It opens a port on the sandbox's own loopback, hands that to evalkit, and becomes the
# client. So the client can reach evalkit and nothing else, and nothing else can reach that port.
_HAND_OVER_PORT = f"""
import os, socket, sys
with socket.socket(fileno=int(sys.argv[1])) as evalkit, socket.create_server(("127.0.0.1", {PORT})) as port:
    socket.send_fds(evalkit, [b"."], [port.fileno()])
os.execv(sys.argv[2], sys.argv[2:])
"""
START_SECONDS = 120
_LONGEST_EVENT = 2**30
_KILLED = (-9, 128 + 9)  # the sandbox itself, or the client in it


@dataclass(frozen=True)
class Confinement:
    """The folders that one trial's client may write to, and what it may not read."""

    workspace: Path
    home: Path
    privacy: Privacy

    @property
    def log(self) -> Path:
        return self.home.parent / "client.log"


@dataclass(frozen=True)
class Program:
    """An installed client."""

    words: tuple[Path, ...]  # the executable, after Node if it is a script

    @classmethod
    def of(cls, client: RealClient, folder: Path) -> "Program":
        if sys.platform != "linux":
            raise EvalkitError(f"{client.title} is run in a sandbox that needs Linux.")
        named = client.options.executable or client.command
        found = shutil.which(project_path(named, folder).absolute() if "/" in named else named)
        if found is None:
            raise EvalkitError(f"{client.title} was not found as {named}. {how_to_get(type(client))}")
        path = Path(found).resolve()
        if path.suffix != ".js":
            return cls((path,))
        if not (node := shutil.which("node")):
            raise EvalkitError(f"{path} needs Node, which is not on PATH.")
        return cls((Path(node).resolve(), path))

    def version(self) -> str:
        """The client's version. It is cached until the executable changes, as in an update."""
        status = self.words[-1].stat()
        return _version(self, (status.st_ino, status.st_mtime_ns))

    @asynccontextmanager
    async def started(self, launch: Launch, confinement: Confinement) -> AsyncIterator[tuple[Process, socket.socket]]:
        """Start the client. Yields its process and the one port that it can reach, and kills it on leaving."""
        sandbox = await anyio.to_thread.run_sync(self._sandbox, confinement)
        ours, theirs = socket.socketpair()
        with ours, theirs, logging_to(confinement.log) as log:
            hand_over = [str(_python()), "-I", "-S", "-c", _HAND_OVER_PORT, str(theirs.fileno())]
            command = [*sandbox, *hand_over, *map(str, self.words), *launch.arguments]
            process = await anyio.open_process(
                command,
                stderr=log,
                env=_variables(confinement) | launch.variables,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for evalkit to handle
            )
            try:
                theirs.close()
                await anyio.wait_readable(ours)
                if ports := socket.recv_fds(ours, 1, 1)[1]:
                    with socket.socket(fileno=ports[0]) as port:
                        yield process, port
                    return
            finally:
                with anyio.CancelScope(shield=True), suppress(ProcessLookupError):
                    if process.returncode is None:
                        process.kill()
                    await process.aclose()
        raise Incident(Event.HOST_FAULT, f"the client's sandbox did not start: {last_words(confinement.log)}")

    def _sandbox(self, confinement: Confinement) -> list[str]:
        needed = [_python(), Path(sys.base_prefix).resolve()]
        needed += [folder for word in self.words for folder in installation_of(word)]
        if ((package := self.words[-1].parent.parent) / "codex-package.json").exists():  # its helpers are there
            needed.append(package)
        mounts = agent_mounts(confinement.privacy, needed, [confinement.workspace, confinement.home])
        return bubblewrap.command(mounts, confinement.workspace, network=False)


def how_to_get(client: type[RealClient]) -> str:
    return f"Install it with `npm install --global {client.package}`, or give its path as driver.executable=PATH."


async def run_client(
    client: RealClient,
    program: Program,
    confinement: Confinement,
    counterpart: Counterpart,
    *,
    system: str,
    prompt: str,
    resumes: bool = False,
) -> None:
    """Run the client on one prompt. `resumes` goes on from its last run.

    Raises what the counterpart raises, or an Incident if the client fails.
    """
    key = token_hex(16)
    launch = client.launch(confinement.home, key, system, resumes=resumes)
    try:
        async with anyio.create_task_group() as tasks:
            gateway = Gateway(client, counterpart, key, tasks)
            tasks.start_soon(_expect_request, client, gateway)
            async with program.started(launch, confinement) as (process, port), gateway.serving(port):
                tasks.start_soon(_write_prompt, process, client.typed(prompt))
                events = await _read_events(process, counterpart)
                status = await process.wait()
            tasks.cancel_scope.cancel()
    except ExceptionGroup as errors:
        raise first_cause(errors) from None
    if status in _KILLED:
        raise Incident(Event.HOST_FAULT, f"{client.title} was killed from outside")
    event, problem = client.failure(events) or (Event.UNKNOWN, "")
    if problem or status:
        said = "; ".join(filter(None, [redact(problem)[:600], last_words(confinement.log)]))
        raise Incident(event, f"{client.title} failed with exit status {status}: {said}")


async def _expect_request(client: RealClient, gateway: Gateway) -> None:
    with anyio.move_on_after(START_SECONDS):
        await gateway.was_asked.wait()
        return
    raise Incident(Event.HOST_FAULT, f"{client.title} sent no request within {START_SECONDS} s of its start")


async def _write_prompt(process: Process, prompt: str) -> None:
    assert process.stdin
    # Its exit status will say more.
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
        await process.stdin.send(prompt.encode())
        await process.stdin.aclose()


async def _read_events(process: Process, counterpart: Counterpart) -> list[Json]:
    assert process.stdout
    lines, events = BufferedByteReceiveStream(process.stdout), list[Json]()
    while True:
        try:
            event = json.loads(await lines.receive_until(b"\n", _LONGEST_EVENT))
        except anyio.IncompleteRead:
            return events
        except ValueError:  # a warning
            continue
        if isinstance(event, dict):
            events.append(event)
            counterpart.hear(event)


@cache
def _version(program: Program, _state: object) -> str:
    with new_workspace() as folder:
        confinement = Confinement(folder, folder, Privacy.of((), Path.cwd()))
        command = [*program._sandbox(confinement), *map(str, program.words), "--version"]
        done = subprocess.run(
            command, env=_variables(confinement), stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
    numbers = [word for word in done.stdout.split() if word[0].isdigit()]
    if done.returncode or not numbers:
        raise EvalkitError(f"{program.words[-1]} does not start in the sandbox: {done.stderr.strip()[-600:]}")
    return numbers[0]


def _variables(confinement: Confinement) -> dict[str, str]:
    # Codex refuses a home inside TMPDIR, so TMPDIR points elsewhere.
    fixed = {"PATH": "/usr/local/bin:/usr/bin:/bin", "TMPDIR": "/dev/shm", "LANG": "C.UTF-8", "TZ": "UTC"}
    return fixed | {"HOME": str(confinement.home), "SHELL": "/bin/bash"}


def _python() -> Path:
    return Path(sys.executable).resolve()
