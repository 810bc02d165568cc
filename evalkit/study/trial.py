"""One attempt at one trial: a workspace, a server, a driver and a check."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

import anyio

from evalkit.drivers.base import Answer, Clock, Driver, Stop, Trial
from evalkit.errors import EvalkitError
from evalkit.servers.base import ServerFault
from evalkit.servers.console.probe import check_worker
from evalkit.servers.console.server import ConsoleServer
from evalkit.servers.session import CallTimeout, Session, open_session
from evalkit.servers.workspace import new_workspace
from evalkit.study.plan import Slot
from evalkit.study.records import now
from evalkit.tasks import Evidence

SILENCE_SECONDS = 30  # a shorter wait for a first reply is no sign of an outage
_CHANGED = "the server's tool list or instructions changed during the study"


@dataclass
class Attempt:
    """Filled in as the trial goes, so that whatever ends it, what happened so far can be stored."""

    slot: Slot
    started_at: datetime = field(default_factory=now)
    trial: Trial | None = None
    seconds: float | None = None
    answer: str | None = None
    result: Stop | None = None  # None if it was interrupted

    async def run(self, driver: Driver, charge: Callable[[float], None]) -> None:
        """Raises only what must stop the study."""
        subject, limits = self.slot.arm.subject, self.slot.arm.settings.limits
        try:
            with new_workspace() as workspace:
                await anyio.to_thread.run_sync(self.slot.task.populate, workspace)
                async with open_session(subject.server, subject.variant, workspace, limits) as session:
                    if (session.overlay.advertised, session.version) != (subject.advertised, subject.version):
                        raise ServerFault(_CHANGED)
                    clock = Clock(limits.seconds)
                    self.trial = Trial(self.slot.task, session, clock, limits.turns, self.slot.repeat, charge=charge)
                    ending = await self._drive(driver, self.trial)
                    result = ending if isinstance(ending, Stop) else await self._judge(ending, session, workspace)
                    await self._check_server(session, result)
                    self.result = result
        except (ServerFault, OSError) as fault:
            self.result = self.result or Stop("error", str(fault))
        except EvalkitError as error:
            if self.trial and self.trial.usage.turns:  # kept for what it cost; otherwise it is simply not run
                self.result = Stop("error", str(error))
            raise

    async def _drive(self, driver: Driver, trial: Trial) -> Answer | Stop:
        try:
            with trial.clock.deadline:
                return await driver.drive(trial)
            await trial.session.relist()  # a server that hangs is a fault, not a slow agent
            seconds = self.slot.arm.settings.limits.seconds
            if trial.usage.turns == 0 and seconds >= SILENCE_SECONDS:
                return Stop("error", f"the provider sent no reply at all within limits.seconds ({seconds:g} s)")
            return Stop("limit", f"outlasted limits.seconds ({seconds:g} s)")
        except CallTimeout as timeout:
            return Stop("limit", str(timeout))
        finally:
            self.seconds = trial.clock.seconds

    async def _judge(self, answer: Answer, session: Session, workspace: Path) -> Stop:
        self.answer = answer.text
        evidence = Evidence(answer.text, session.calls, workspace)
        try:
            with anyio.fail_after(self.slot.arm.settings.limits.call_seconds):
                verdict = await anyio.to_thread.run_sync(self.slot.task.judge, evidence, abandon_on_cancel=True)
        except Exception as error:  # the user's own function may raise anything
            return Stop("error", f"the check raised {type(error).__name__}: {error}")
        return Stop("passed" if verdict.passed else "failed", verdict.reason)

    async def _check_server(self, session: Session, result: Stop) -> None:
        subject = self.slot.arm.subject
        if not isinstance(subject.server, ConsoleServer):
            if await session.relist() != subject.advertised:
                raise ServerFault(_CHANGED)
        elif result.status in ("failed", "limit"):
            await check_worker(session, subject.variant.languages)
