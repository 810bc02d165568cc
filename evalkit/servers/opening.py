"""Opening a session on a server."""

import logging
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from math import inf
from pathlib import Path

import anyio

from evalkit.blame import Incident
from evalkit.errors import EvalkitError, first_cause
from evalkit.limits import Limits
from evalkit.redaction import redact
from evalkit.sandbox.processes import last_words
from evalkit.sandbox.workspace import LOG
from evalkit.servers.base import TOOLS_CHANGED, Server, ServerFault
from evalkit.servers.client import ClientSide, Connection, client_side
from evalkit.servers.session import Session, describe
from evalkit.servers.waits import deadline_in
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant

# In MCP a server does not confirm that it has adopted a root, so an immediate call could come too early.
_SECONDS_TO_ADOPT_ROOT = 0.25


@asynccontextmanager
async def open_session(
    server: Server, variant: Variant, workspace: Path, limits: Limits, side: ClientSide | None = None
) -> AsyncIterator[Session]:
    """Start the server, and open a session that shows what it advertises."""
    with _as_one_fault(workspace):
        async with _connected(server, workspace, limits, side or ClientSide()) as (connection, advertised):
            session = Session(server, Overlay(advertised, variant), workspace, limits.call_seconds)
            session.connection = connection
            yield session


@asynccontextmanager
async def starting_session(
    server: Server, overlay: Overlay, version: str, workspace: Path, limits: Limits, side: ClientSide
) -> AsyncIterator[Session]:
    """Open a session at once, while its server starts. The server must advertise `overlay.advertised`.

    A failure to start is raised when the server is first needed, so that no paid request is broken off.
    """
    session, started, done = Session(server, overlay, workspace, limits.call_seconds), anyio.Event(), anyio.Event()
    faults: list[Exception] = []

    async def keep_server() -> None:
        try:
            async with _connected(server, workspace, limits, side) as (connection, advertised):
                if not advertised.matches(overlay.advertised) or connection.version != redact(version):
                    raise ServerFault(TOOLS_CHANGED)
                session.connection = connection
                started.set()
                await done.wait()
        except Exception as error:
            faults.append(error)
            if started.is_set():
                raise
            started.set()

    async def wait_for_start() -> None:
        if not started.is_set():
            with session.waiting():
                await started.wait()
        for fault in faults:
            cause = first_cause(fault)
            raise cause if isinstance(cause, EvalkitError | Incident) else ServerFault(describe(cause))

    session.started = wait_for_start
    with _as_one_fault(workspace):
        try:
            async with anyio.create_task_group() as group:
                group.start_soon(keep_server)
                yield session
                done.set()
        except Exception as error:
            # A call sees only that its connection closed. The transport knows why.
            raise faults[0] if faults and isinstance(first_cause(error), ServerFault) else error from None


@asynccontextmanager
async def _connected(
    server: Server, workspace: Path, limits: Limits, side: ClientSide
) -> AsyncIterator[tuple[Connection, Presentation]]:
    _silence_sdk()
    side.root = workspace
    client_side.set(side)
    with deadline_in(limits.startup_seconds) as startup:
        async with server.connect(workspace) as clients:
            connection = Connection(clients, side, server.keeps)
            advertised = server.steadied(await connection.advertised(), workspace)
            startup.deadline = inf
            if side.gave_root:
                await anyio.sleep(_SECONDS_TO_ADOPT_ROOT)
            yield connection, advertised
    if startup.cancelled_caught:
        raise ServerFault(f"the server did not start within limits.startup_seconds ({limits.startup_seconds:g} s)")


@contextmanager
def _as_one_fault(workspace: Path) -> Iterator[None]:
    """Whatever goes wrong comes out as one Incident or EvalkitError, not in the SDK's exception groups."""
    try:
        yield
    except Exception as error:
        cause = first_cause(error)
        if isinstance(cause, EvalkitError | Incident) and not isinstance(cause, ServerFault):
            raise cause from None
        message = describe(cause)
        said = last_words(workspace.parent / LOG)
        raise ServerFault(f"{message}. The server said: {said}" if said else message) from None


def _silence_sdk() -> None:
    """The SDK logs what it cannot parse, secrets included. What matters of that reaches a trial's reason."""
    for name in ("mcp.client", "mcp.shared", "client"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
