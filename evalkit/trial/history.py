"""Making the calls of a task's history that have no result, so that the agent takes over in mid-session."""

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Outcome
from evalkit.drivers.scripted import error_line
from evalkit.servers.session import CallTimeout, Session
from evalkit.tasks import Task
from evalkit.tasks.checks.isolation import CheckFault, in_thread
from evalkit.tasks.history import Turn


async def make_history(task: Task, session: Session) -> None:
    """Make the history's live calls, and put them in `session.earlier`.

    Raises an Incident if a call does not end as the task expects. The variant is blamed if it changed one of the calls,
    such as by hiding a parameter. Otherwise it is a fault of the setup.
    """
    change = None
    for number, turn in enumerate(task.live_turns, 1):
        assert turn.call
        tool, arguments = session.as_allowed(turn.call, turn.arguments)
        route = session.overlay.route(tool, arguments)
        if route.server_tool != turn.call:
            raise Incident(Event.NO_TOOL, f"history: the variant lacks the tool {turn.call}")
        if route.refusal or route.sent != turn.arguments:
            names = [name for name in turn.arguments | route.sent if turn.arguments.get(name) != route.sent.get(name)]
            change = change or f"the variant hides or changes {', '.join(names) or turn.call} in call {number}"
        try:
            problem = await _problem(turn, await session.call(tool, arguments))
        except CallTimeout as timeout:
            problem = str(timeout)
        finally:
            session.earlier += session.calls
            session.calls.clear()
        if problem and change and session.earlier[-1].failed:
            raise Incident(Event.NO_TOOL, f"history: {change}, and call {number} ({turn.call}) fails: {problem}")
        if problem and change:
            raise Incident(Event.NO_SITUATION, f"history: {change}, and the situation does not arise: {problem}")
        if problem:
            raise Incident(Event.SETUP_FAULT, f"history: call {number} ({turn.call}): {problem}")


async def _problem(turn: Turn, call: Call) -> str | None:
    expected = turn.expect.outcome if turn.expect else None
    if call.outcome is not expected and (call.is_error or call.outcome is Outcome.EXCEPTION):
        return f"{call.outcome}: {error_line(call.output)}"
    if turn.expect is None:
        return None
    try:
        grade = await in_thread(turn.expect.grade, call.printed, [call])
    except CheckFault as fault:
        raise Incident(Event.SETUP_FAULT, f"history: {fault}") from None
    return None if grade.passed else grade.reason
