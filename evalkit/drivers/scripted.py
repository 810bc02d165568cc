"""Running a task's scripts. A script reads no prose, so it measures compatibility, calls, time and size only."""

from collections.abc import Sequence

import anyio

from evalkit.blame import Event, Incident, Stop, blame
from evalkit.calls import Call, Outcome
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.redaction import redact
from evalkit.tasks import Expectation, Grade, Step
from evalkit.tasks.checks.isolation import CheckFault, in_thread

NO_SCRIPT = blame(Event.NO_SCRIPT, "the task has no script; only driver=model can run it")
# On a busy host, Console can answer that it waits for input before the worker has woken to read what was just sent.
_INPUT_PAUSES = (0.1, 0.2, 0.5, 1, 2)


class ScriptedDriver(Driver):
    """Runs the first script that fits the advertised schema."""

    reads_prose = False

    async def drive(self, trial: Trial) -> Answer | Stop:
        session, misfits = trial.session, []
        for script in trial.task.scripts:
            # A step that expects its rejection is meant not to fit.
            steps = [step for step in script if not (step.expect and step.expect.outcome is Outcome.INVALID)]
            problems = (session.misfit(*session.overlay.as_shown(step.tool, step.arguments)) for step in steps)
            if (misfit := next(filter(None, problems), None)) is None:
                return await run_script(trial, script, verbatim=False)
            misfits.append(misfit)
        return blame(Event.NO_SCRIPT, f"no script fits: {misfits[0]}") if misfits else NO_SCRIPT


async def run_script(trial: Trial, script: Sequence[Step], *, verbatim: bool) -> Answer | Stop:
    """`verbatim` keeps the old names of what is renamed, and goes on after a failed step."""
    session, text, failures = trial.session, "", []
    for number, step in enumerate(script, 1):
        tool, arguments = (
            (step.tool, step.arguments) if verbatim else session.overlay.as_shown(step.tool, step.arguments)
        )
        calls = [await session.call(tool, arguments)]
        if trial.task.ends_at_first_call:
            return Answer("", printed=True)
        expected = step.expect.outcome if step.expect else None
        next_takes_over = number < len(script) and session.reader.deals_with_running_work(script[number].arguments)
        leave_running = expected is Outcome.RUNNING or next_takes_over
        for pause in _INPUT_PAUSES if step.arguments.get("stdin") else ():
            if not session.reader.awaits_same_input(calls[-1]):
                break
            await anyio.sleep(pause)
            calls.append(await session.call(tool, {}))
        while calls[-1].outcome is Outcome.RUNNING and not leave_running:
            calls.append(await session.call(tool, {}))
        text, last = "".join(call.printed for call in calls), calls[-1]
        if last.outcome is not expected and (last.is_error or last.outcome is Outcome.EXCEPTION):
            failures.append(f"step {number} ({tool}): {last.outcome}: {error_line(last.output)}")
        elif step.expect and not (grade := await _expected(trial, step.expect, text, calls)).passed:
            failures.append(f"step {number}: {grade.reason}")
        if failures and not verbatim:
            break
    return blame(Event.BROKEN_SCRIPT, failures[0]) if failures else Answer(text, printed=True)


async def _expected(trial: Trial, expect: Expectation, text: str, calls: list[Call]) -> Grade:
    """Off the trial's clock, so that a runaway check is an error and not the script's limit."""
    try:
        with trial.clock.paused():
            return await in_thread(expect.grade, text, calls)
    except CheckFault as fault:
        raise Incident(Event.CHECK_FAULT, str(fault)) from None


def error_line(text: str) -> str:
    """The line of a failed call's output that names the error."""
    lines = text.strip().splitlines() or [""]
    errors = (line for line in lines if line.startswith(("Error", "[worker exited", "[worker term")))
    return redact(next(errors, lines[-1]))[:300]
