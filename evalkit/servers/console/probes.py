"""Cells that evalkit runs for itself: to prove the sandbox before any trial, and to learn who killed a worker."""

import json
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Outcome
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.redaction import redact
from evalkit.sandbox.workspace import new_workspace
from evalkit.servers.base import Reopen, Server, ServerFault
from evalkit.servers.console.replies import TOOL, crashed, language_of
from evalkit.servers.opening import open_session
from evalkit.servers.session import CallTimeout, Session
from evalkit.variants.variant import Variant

_SPARE_SECONDS = 5
_MEND = (
    "`evalkit doctor` tells more. If the interpreter needs a folder that trials are denied, add server.readable=PATH. "
    "Where no sandbox can start, server.sandbox=false runs trials without one."
)


async def probe(server: Server, variant: Variant, limits: Limits, answers: Sequence[Path], *, sandboxed: bool) -> None:
    """Raise unless each language runs, and can read neither `answers` nor a file in another trial's workspace."""
    limits = limits.model_copy(update={"call_seconds": limits.startup_seconds})
    with new_workspace() as workspace, new_workspace() as neighbour:
        word = uuid.uuid4().hex[:12]
        (workspace / "probe.txt").write_text(word)
        (planted := neighbour / "answer.txt").write_text(word)
        try:
            async with open_session(server, variant, workspace, limits) as session:
                for language in variant.languages:
                    if word not in (call := await _read(session, language, "probe.txt")).output:
                        raise EvalkitError(f"A {language} cell does not run in Console: {call.output.strip()}\n{_MEND}")
                    for path in [planted, *answers] if sandboxed else []:
                        if _was_read(await _read(session, language, str(path))):
                            raise EvalkitError(f"A {language} cell can read {path}, so results could not be trusted.")
        except (ServerFault, CallTimeout) as fault:
            raise EvalkitError(f"Console does not start: {fault}\n{_MEND}") from fault


async def _read(session: Session, language: str, path: str) -> Call:
    quoted = json.dumps(path, ensure_ascii=False)
    cells = {
        "python": f"print('read:', open({quoted}, 'rb').read(64))",
        "r": f"cat('read:', readChar({quoted}, 64, useBytes = TRUE))",
        "sql": "SELECT 'read:' AS a, left(content::VARCHAR, 64) AS b FROM read_blob('{}')".format(
            path.replace("'", "''")
        ),
    }
    call = await session.call(TOOL, {language: cells[language]})
    while call.outcome is Outcome.RUNNING:
        call = await session.call(TOOL, {})
    return call


def _was_read(call: Call) -> bool:
    return call.outcome is Outcome.OK and "read:" in call.output


async def verify_deaths(
    calls: Sequence[Call], seconds: float, languages: Sequence[str], reopen: Reopen, *, may_repeat: bool
) -> None:
    """Raise unless the agent's calls killed the worker.

    A SIGKILL from the host looks the same as one from a cell, so the calls are repeated to see if it happens again.
    """
    deaths = [call for call in calls if call.outcome is Outcome.DIED]
    if any_cell_ran(calls) and all(crashed(call.output) for call in deaths):
        return
    async with reopen() as session:
        await require_worker(session, languages)
        if not may_repeat:
            if all(crashed(call.output) for call in deaths):
                return
            reason = "Console was killed, and calls that can reach outside the sandbox are not made again to learn why"
            raise Incident(Event.HOST_FAULT, reason)
        with anyio.move_on_after(2 * seconds + _SPARE_SECONDS):
            await _repeat(calls, seconds, session)
    # If the worker was killed, the repeat must be killed too. An exit or a crash is not the same death.
    killed = any(not crashed(call.output) for call in deaths)
    if not any(call.outcome is Outcome.DIED and not (killed and crashed(call.output)) for call in session.calls):
        said = " ".join(redact(deaths[0].output).split())[-300:]
        raise Incident(Event.HOST_FAULT, f"Console was killed from outside, and not by these calls: {said}")


def any_cell_ran(calls: Sequence[Call]) -> bool:
    ran = (Outcome.OK, Outcome.EXCEPTION, Outcome.WAITING)
    return any(language_of(call.as_sent.arguments) and call.outcome in ran for call in calls)


async def require_worker(session: Session, languages: Sequence[str], *, restart: bool = False) -> None:
    """Raise a ServerFault unless the simplest cell runs. The call is not recorded in the trial."""

    def fits(cell: dict[str, str]) -> bool:
        return not session.misfit(*session.overlay.as_shown(TOOL, cell))

    cells = ({name: "SELECT 1" if name == "sql" else "1"} for name in languages)
    if (cell := next(filter(fits, cells), None)) is None:
        return
    if restart and fits(cell | {"control": "restart"}):
        cell["control"] = "restart"
    elif restart and fits({"control": "restart"}):  # a variant has split restart into a tool of its own
        await session.call_own(TOOL, {"control": "restart"})
        session.calls.pop()
    call = await session.call_own(TOOL, cell)
    session.calls.pop()
    if call.is_error and "already evaluating" not in call.output:
        raise ServerFault(f"Console's worker does not start: {call.output.strip()}")


async def _repeat(calls: Sequence[Call], seconds: float, session: Session) -> None:
    started = anyio.current_time()
    with suppress(CallTimeout):
        for call in calls:
            if call.outcome.rejected or not isinstance(call.arguments, dict):
                continue
            again = await session.call(call.tool, call.arguments)
            while again.outcome is Outcome.RUNNING and call.outcome is not Outcome.RUNNING:
                again = await session.call_own(TOOL, {})
            if again.outcome is Outcome.DIED and not crashed(again.output):
                return
        await anyio.sleep_until(started + seconds)  # a cell's thread or child process may kill the worker later
        await session.call_own(TOOL, {})
