"""One attempt at one trial: a workspace, a server, a driver and the grading."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident, Stop, blame
from evalkit.drivers.base import Answer, Clock, Driver, Meter, Trial
from evalkit.errors import EvalkitError, first_cause
from evalkit.limits import Limits
from evalkit.servers.base import TOOLS_CHANGED, ServerFault
from evalkit.servers.session import open_session
from evalkit.servers.workspace import new_workspace
from evalkit.study.grading import Graded, grade
from evalkit.study.plan import Slot
from evalkit.study.provenance import now


@dataclass
class Attempt:
    """Filled in as the trial goes, so that whatever ends it, what happened so far can be stored."""

    slot: Slot
    limits: Limits
    started_at: datetime = field(default_factory=now)
    trial: Trial | None = None
    seconds: float | None = None
    graded: Graded | None = None
    result: Stop | None = None  # None if it was interrupted

    async def run(self, driver: Driver, meter_for: Callable[[Clock], Meter]) -> None:
        """Raises only what must stop the study."""
        try:
            with new_workspace() as workspace:
                await anyio.to_thread.run_sync(self.slot.task.populate, workspace)
                await self._run_in(workspace, driver, meter_for)
        except Incident as incident:
            self.result = self.result or blame(incident.event, str(incident))
        except OSError as error:
            self.result = self.result or blame(Event.HOST_FAULT, str(error))
        except EvalkitError as error:
            if self.trial and self.trial.usage.turns:  # kept for what it cost; otherwise it is simply not run
                self.result = blame(Event.UNKNOWN, str(error))
            raise

    async def _run_in(self, workspace: Path, driver: Driver, meter_for: Callable[[Clock], Meter]) -> None:
        subject, task = self.slot.arm.subject, self.slot.task
        async with open_session(subject.server, subject.variant, workspace, self.limits) as session:
            if (session.overlay.advertised, session.version) != (subject.advertised, subject.version):
                raise ServerFault(TOOLS_CHANGED)
            clock = Clock(self.limits.seconds)
            self.trial = Trial(task, session, clock, self.limits.turns, self.slot.repeat, meter=meter_for(clock))
            result = await self._drive(driver, self.trial)
            if isinstance(result, Answer):
                self.graded = await grade(self.trial, result, workspace, self.limits)
                result = self.graded.result
            await subject.server.verify(session, result)
            self.result = result

    async def _drive(self, driver: Driver, trial: Trial) -> Answer | Stop:
        try:
            with trial.clock.deadline:
                ending = await driver.drive(trial)
                if not isinstance(ending, Answer | Stop):
                    raise EvalkitError(f"driver={self.slot.arm.driver} returned {ending!r}, not an Answer or a Stop.")
                return ending
            await trial.session.relist()  # a server that hangs is a fault, not a slow agent
            reason = f"outlasted limits.seconds ({self.limits.seconds:g} s)"
            if stalled := trial.stalled():
                return blame(Event.PROVIDER_FAULT, f"{stalled}, and the trial {reason}")
            return blame(Event.LIMIT, reason)
        except Exception as error:
            cause = first_cause(error)
            if isinstance(cause, ServerFault | EvalkitError | OSError):
                raise cause from None
            if isinstance(cause, Incident):
                return blame(cause.event, str(cause))
            return blame(Event.UNKNOWN, f"{type(cause).__name__}: {cause}")
        finally:
            self.seconds = trial.clock.seconds
