"""Who killed a worker. The host's SIGKILL looks just like a cell's own, so the calls are made again to find out."""

from collections.abc import Sequence
from contextlib import suppress

import anyio

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Outcome
from evalkit.redaction import redact
from evalkit.servers.base import Reopen, ServerFault
from evalkit.servers.console.parameters import TOOL, language_of
from evalkit.servers.console.replies import crashed
from evalkit.servers.session import CallTimeout, Session

_SPARE_SECONDS = 5


async def verify_deaths(calls: Sequence[Call], seconds: float, languages: Sequence[str], reopen: Reopen) -> None:
    deaths = [call for call in calls if call.outcome is Outcome.DIED]
    if any_cell_ran(calls) and all(crashed(call.output) for call in deaths):
        return
    async with reopen() as session:
        await require_worker(session, languages)
        with anyio.move_on_after(2 * seconds + _SPARE_SECONDS):
            await _repeat(calls, seconds, session)
    # Exits and crashes need no proof, but must not stand in for a kill.
    killed = any(not crashed(call.output) for call in deaths)
    if not any(call.outcome is Outcome.DIED and not (killed and crashed(call.output)) for call in session.calls):
        said = " ".join(redact(deaths[0].output).split())[-300:]
        raise Incident(Event.HOST_FAULT, f"Console was killed from outside, and not by these calls: {said}")


def any_cell_ran(calls: Sequence[Call]) -> bool:
    ran = (Outcome.OK, Outcome.EXCEPTION, Outcome.WAITING)
    return any(language_of(call.arguments) and call.outcome in ran for call in calls)


async def require_worker(session: Session, languages: Sequence[str], *, restart: bool = False) -> None:
    """Raise a ServerFault unless the simplest cell runs. It is not recorded."""
    tool = session.shown_name(TOOL)
    if not (usable := [name for name in languages if not session.misfit(tool, {name: "1"})]):
        return
    cell = {usable[0]: "SELECT 1" if usable[0] == "sql" else "1"}
    if restart and not session.misfit(tool, {"control": "restart"}):
        cell["control"] = "restart"
    call = await session.call(tool, cell)
    session.calls.pop()
    if call.is_error and "already evaluating" not in call.output:
        raise ServerFault(f"Console's worker does not start: {call.output.strip()}")


async def _repeat(calls: Sequence[Call], seconds: float, session: Session) -> None:
    started, tool = anyio.current_time(), session.shown_name(TOOL)
    with suppress(CallTimeout):
        for call in calls:
            if call.outcome.rejected or not isinstance(call.arguments, dict):
                continue
            again = await session.call(call.tool, call.arguments)
            while again.outcome is Outcome.RUNNING and call.outcome is not Outcome.RUNNING:
                again = await session.call(tool, {})
            if again.outcome is Outcome.DIED and not crashed(again.output):
                return
        await anyio.sleep_until(started + seconds)  # a cell's thread or child may strike later
        await session.call(tool, {})
