"""Sending calls exactly as they were written or recorded, to show what a variant breaks."""

import re
from dataclasses import dataclass, field

from evalkit.blame import Event, Stop, blame
from evalkit.calls import Recording
from evalkit.drivers.base import Answer, Driver, Trial
from evalkit.drivers.scripted import NO_SCRIPT, run_script
from evalkit.redaction import redact
from evalkit.servers.base import SERVER_GONE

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
        """Passes when no call is newly rejected or ends the server. A model gave the answer, so none is checked."""
        broken = []
        for number, recorded in enumerate(repeats[trial.repeat % len(repeats)], 1):
            if isinstance(recorded.arguments, dict):
                call = await trial.session.call(recorded.tool, recorded.arguments)
            else:
                call = trial.session.refuse(recorded.tool, recorded.arguments, recorded.output or "")
            if recorded.output is not None:
                call.recorded_output = recorded.output
                call.changed = _VOLATILE.sub("", redact(call.output)) != _VOLATILE.sub("", recorded.output)
            newly_exited = call.output == SERVER_GONE and recorded.output != SERVER_GONE
            if newly_exited or (call.outcome.rejected and not recorded.rejected):
                broken.append(f"call {number}: {call.outcome}: {redact(call.output).strip()[:200]}")
            if trial.task.ends_at_first_call:
                break
        if broken:
            return blame(Event.BROKEN_SCRIPT, broken[0] + (f" (and {len(broken) - 1} more)" if broken[1:] else ""))
        return Stop("passed", "no call was newly rejected")
