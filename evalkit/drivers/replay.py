"""Sending calls exactly as they were written or recorded, to show what a variant breaks."""

import re
from dataclasses import dataclass, field

from evalkit.blame import Event, Stop, blame
from evalkit.calls import Outcome, Recording
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.drivers.scripted import NO_SCRIPT, error_line, new_form, run_script
from evalkit.redaction import redact
from evalkit.servers.base import SERVER_GONE
from evalkit.support.placeholders import fill
from evalkit.tasks.filling import filled_arguments

# What differs between any two runs of the same calls: clocks, session folders, cell numbers and addresses.
_VOLATILE = re.compile(
    r"\[elapsed: [^\]\n]{0,80}\]|(?<=raw log: )[^\]\n]+|(?<=/trials/)\d+-\w+"
    r"|(?<=mcp-console:python:e)\d+|\b0x[0-9a-f]{8,}\b"
)


@dataclass
class ReplayDriver(Driver):
    """Replays recorded calls or, without any, each task's first script."""

    recordings: dict[str, list[Recording]] | None = None  # by task, one for each repeat
    reads_prose: bool = field(default=False, init=False)

    async def drive(self, trial: Trial) -> Answer | Stop:
        if self.recordings:
            return await self._replay(trial, self.recordings[trial.task.id])
        return await run_script(trial, trial.task.scripts[0], verbatim=True) if trial.task.scripts else NO_SCRIPT

    async def _replay(self, trial: Trial, repeats: list[Recording]) -> Stop:
        """Replay a recording. It passes unless a call that worked before now fails. No answer is checked."""
        broken, recording, values = [], repeats[trial.repeat % len(repeats)], trial.task.values
        for number, recorded in enumerate(recording, 1):
            if isinstance(recorded.arguments, dict):
                schema = (trial.session.presentation.tool(recorded.tool) or {}).get("inputSchema", {})
                call = await trial.session.call(recorded.tool, filled_arguments(recorded.arguments, values, schema))
            else:
                call = trial.session.refuse(recorded.tool, recorded.arguments, recorded.output or "")
            if recorded.output is not None:
                call.recorded_output = fill(recorded.output, values)
                call.changed = _VOLATILE.sub("", redact(call.output)) != _VOLATILE.sub("", call.recorded_output)
            newly_exited = call.output == SERVER_GONE and recorded.output != SERVER_GONE
            newly_rejected = call.outcome.rejected and not recorded.outcome.rejected
            if newly_exited or newly_rejected or (call.failed and _worked(recording[number - 1 :])):
                said = redact(call.output).strip()[:200] if call.outcome.rejected else error_line(call.output)
                broken.append(f"call {number} ({call.tool}): {call.outcome}: {said}{new_form(trial.session, call)}")
            if trial.task.ends_at_first_call:
                break
        if broken:
            return blame(Event.BROKEN_SCRIPT, broken[0] + (f" (and {len(broken) - 1} more)" if broken[1:] else ""))
        return Stop("passed", "no call newly failed")


def _worked(recorded: Recording) -> bool:
    """Whether the first of these calls ended well. If it left work running, a later call shows how that ended."""
    endings = (call.outcome for call in recorded if call.outcome not in (Outcome.RUNNING, Outcome.WAITING))
    return next(endings, Outcome.OK) is Outcome.OK
