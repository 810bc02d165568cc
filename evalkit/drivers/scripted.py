"""Running a task's scripts. A script reads no prose, so it measures compatibility, calls, time and size only."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING

import anyio

from evalkit.blame import Event, Incident, Stop, blame
from evalkit.calls import Call, Outcome
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.redaction import redact
from evalkit.support.json_data import Json
from evalkit.tasks import Expectation, Grade, Step
from evalkit.tasks.checks.isolation import CheckFault, in_thread

if TYPE_CHECKING:
    from evalkit.servers.session import Session

NO_SCRIPT = blame(Event.NO_SCRIPT, "the task has no script; only driver=model can run it")
# On a busy host, Console can answer that it waits for input before the worker has woken to read what was just sent.
_INPUT_PAUSES = (0.1, 0.2, 0.5, 1, 2)


class ScriptedDriver(Driver):
    """Runs the first script that fits the advertised schema."""

    reads_prose = False

    async def drive(self, trial: Trial) -> Answer | Stop:
        session, misfits = trial.session, []
        for script in trial.task.scripts:
            problems = (_misfit(session, step) for step in script)
            if (misfit := next(filter(None, problems), None)) is None:
                return await run_script(trial, script, verbatim=False)
            misfits.append(misfit)
        return blame(Event.NO_SCRIPT, f"no script fits: {misfits[0]}") if misfits else NO_SCRIPT


async def run_script(trial: Trial, script: Sequence[Step], *, verbatim: bool) -> Answer | Stop:
    """Run a script's steps. `verbatim` keeps the old names of renamed tools, and goes on after a failed step."""
    session, text, failures = trial.session, "", []
    for number, step in enumerate(script, 1):
        tool, call = step.tool, session.call if verbatim else partial(_find_and_call, session)
        calls = [await call(tool, step.arguments)]
        if trial.task.ends_at_first_call:
            return Answer("", printed=True)
        expected = step.expect.outcome if step.expect else None
        next_takes_over = number < len(script) and session.reader.deals_with_running_work(script[number].arguments)
        leave_running = expected is Outcome.RUNNING or next_takes_over
        for pause in _INPUT_PAUSES if step.arguments.get("stdin") else ():
            if not session.reader.awaits_same_input(calls[-1]):
                break
            await anyio.sleep(pause)
            calls.append(await call(tool, {}))
        while calls[-1].outcome is Outcome.RUNNING and not leave_running:
            calls.append(await call(tool, {}))
        text, last = "".join(each.printed for each in calls), calls[-1]
        if last.outcome is not expected and (last.is_error or last.outcome is Outcome.EXCEPTION):
            moved = new_form(session, last) if verbatim else ""
            failures.append(f"step {number} ({tool}): {last.outcome}: {error_line(last.output)}{moved}")
        elif step.expect and not (grade := await _expected(trial, step.expect, text, calls)).passed:
            failures.append(f"step {number}: {grade.reason}")
        if failures and not verbatim:
            break
    return blame(Event.BROKEN_SCRIPT, failures[0]) if failures else Answer(text, printed=True)


def new_form(session: "Session", call: Call) -> str:
    """A remark for a replayed call that was rejected only because the variant renamed something, or else ""."""
    if not (call.outcome.rejected and isinstance(call.arguments, dict)):
        return ""
    tool, arguments = shown = session.overlay.as_shown(call.tool, call.arguments)
    if shown == (call.tool, call.arguments) or session.misfit(tool, arguments):
        return ""
    return f" (only the names differ: the variant takes this call through {tool})"


def _misfit(session: "Session", step: Step) -> str | None:
    tool, arguments = session.overlay.as_shown(step.tool, step.arguments)
    is_meant_not_to_fit = step.expect and step.expect.outcome is Outcome.INVALID
    if is_meant_not_to_fit and not session.overlay.is_hidden(tool):
        return None
    return session.misfit(tool, arguments)


async def _find_and_call(session: "Session", tool: str, arguments: Json) -> Call:
    """Call a tool. One behind a search is looked up first, as an agent would, so that the search's size counts."""
    search = session.overlay.route(*session.overlay.as_shown(tool, arguments)).search
    if search and all((each.tool, each.arguments) != search for each in session.searches):
        await session.call(*search)
    return await session.call_own(tool, arguments)


async def _expected(trial: Trial, expect: Expectation, text: str, calls: list[Call]) -> Grade:
    """Grade a step off the trial's clock, so that a runaway check is an error and not the script's limit."""
    try:
        with trial.clock.paused():
            return await in_thread(expect.grade, text, calls)
    except CheckFault as fault:
        raise Incident(Event.CHECK_FAULT, str(fault)) from None


def error_line(text: str) -> str:
    """The error in a failed call's output, as one line. It starts at the line that names it, or else is the last."""
    lines = text.strip().splitlines() or [""]
    starts = (
        number for number, line in enumerate(lines) if line.startswith(("Error", "[worker exited", "[worker term"))
    )
    return " ".join(redact("\n".join(lines[next(starts, -1) :])).split())[:300]
