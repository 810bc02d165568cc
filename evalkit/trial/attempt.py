"""One attempt at one trial: a workspace, a server, a driver and the grading."""

from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

import anyio

from evalkit.blame import Event, Incident, Stop, blame
from evalkit.calls import Call, Outcome
from evalkit.drivers.base import Answer, Clock, Driver, Meter, Trial
from evalkit.errors import EvalkitError, first_cause
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.redaction import disclose
from evalkit.sandbox.processes import last_words
from evalkit.sandbox.workspace import LOG, DiskWatch, new_workspace
from evalkit.servers.base import ServerFault
from evalkit.servers.client import ClientSide
from evalkit.servers.opening import starting_session
from evalkit.servers.session import FirstCallMade, Session
from evalkit.tasks import Judge, Task
from evalkit.trial.arm import Slot
from evalkit.trial.grading import Graded, grade, grade_calls
from evalkit.trial.setup import set_up
from evalkit.variants.companions import write_files
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant

MeterFor = Callable[[Clock], Meter]

_STOP_SECONDS = 0.5  # Slurm and systemd signal every process of a job, so a server may die before the run hears of it


def now() -> datetime:
    """In UTC, without a zone, as the store keeps times."""
    return datetime.now(UTC).replace(tzinfo=None)


@asynccontextmanager
async def task_workspace(task: Task, variant: Variant, limits: Limits, remarks: list[str]) -> AsyncIterator[Path]:
    """A new workspace with the task's and the variant's files, between the task's `setup` and its `teardown`."""
    with new_workspace() as workspace:
        if task.inputs:
            await anyio.to_thread.run_sync(task.populate, workspace)
        write_files(variant.files, workspace)
        async with set_up(task.setup, task.teardown, workspace, limits.call_seconds, remarks):
            yield workspace


@dataclass
class Attempt:
    """Filled in as the trial goes, so that whatever ends it, what happened so far can be stored."""

    slot: Slot
    limits: Limits
    privacy: Privacy
    judge: Judge | None = None
    started_at: datetime = field(default_factory=now)
    reads_prose: bool = True  # as its driver says
    trial: Trial | None = None
    seconds: float | None = None
    graded: Graded | None = None
    result: Stop | None = None  # None if it was interrupted
    remarks: list[str] = field(default_factory=list)  # added to the result's reason
    _unproven: Stop | None = None  # the result after a server's death, until that is shown to be the agent's doing

    async def run(self, driver: Driver, meter_for: MeterFor) -> None:
        """Raises only what must stop the study."""
        self.reads_prose = driver.reads_prose
        try:
            await self._run(driver, meter_for)
        except Exception as error:
            cause = first_cause(error)
            if isinstance(cause, ServerFault):
                await anyio.sleep(_STOP_SECONDS)
            if isinstance(cause, Incident):
                self.result = blame(cause.event, str(cause))
            elif isinstance(cause, OSError):
                self.result = blame(Event.HOST_FAULT, str(cause))
            else:
                if self.trial and self.trial.usage.turns:  # kept for what it cost; otherwise it is simply not run
                    self.result = blame(Event.UNKNOWN, str(cause))
                raise cause from None
        finally:
            with anyio.CancelScope(shield=True):
                await self._grade_calls()

    async def _grade_calls(self) -> None:
        """Grade the checks on calls, unless the trial reached its answer and was graded in full."""
        if self.trial is None or (self.graded and self.graded.result is self.result):
            return
        ending = self.result or blame(Event.INTERRUPTION, "interrupted")
        if ending.status != "unsupported" and any(each.reads_only_calls for each in self.slot.task.criteria()):
            graded = await grade_calls(self.trial, ending, self.limits, self.judge)
            if graded.result.status != "error":
                self.graded, self.result = graded, graded.result

    async def _run(self, driver: Driver, meter_for: MeterFor) -> None:
        subject, task = self.slot.arm.subject, self.slot.task
        if driver.reads_prose and (lacks := subject.lacks.get(task.id)):
            self.result = blame(Event.NO_TOOL, lacks)
            return
        async with task_workspace(task, subject.variant, self.limits, self.remarks) as workspace:
            disk = DiskWatch(workspace.parent)
            async with anyio.create_task_group() as background:
                if not task.ends_at_first_call:
                    background.start_soon(disk.keep_looking)
                calls = await self._run_in(workspace, driver, meter_for, disk)
                background.cancel_scope.cancel()
        if self._unproven:
            await subject.server.verify_deaths(calls, self.seconds or 0, self._reopen)
            self.result = self._unproven

    async def _run_in(self, workspace: Path, driver: Driver, meter_for: MeterFor, disk: DiskWatch) -> list[Call]:
        try:
            async with self._session(workspace) as session:
                # A model's first request need not wait for the server, unless it might then be paid for in vain.
                if not driver.spends or self.slot.arm.subject.has_failed:
                    await session.started()
                clock = Clock(self.limits.seconds)
                session.refund, session.waiting = clock.refund, clock.paused
                task, repeat = self.slot.task, self.slot.repeat
                self.trial = Trial(task, session, clock, self.limits.turns, repeat, meter=meter_for(clock))
                self.trial.workspace, self.trial.privacy = workspace, self.privacy
                result = await self._drive(driver, self.trial)
                await session.started()
                await disk.look()
                if disk.harmed(session.calls):
                    raise Incident(Event.HOST_FAULT, f"something else filled the disk of {workspace.parents[2]}")
                if isinstance(result, Answer):
                    self.graded = await grade(self.trial, result, workspace, self.limits, self.judge, self._keep_paid)
                    result, self.result = self.graded.result, None
                await self.slot.arm.subject.server.verify(session, result)
                if _has_died(session) and result.status != "error" and not disk.filled_it:
                    self._unproven = result
                else:
                    self.result = result
        except ServerFault:
            if not (self.result or self._unproven):  # otherwise the server only failed to shut down
                self.slot.arm.subject.has_failed = True
                raise
        if session.is_gone and (said := last_words(workspace.parent / LOG)):
            self.remarks.append(f"The server said as it exited: {said}")
        return session.calls

    def _keep_paid(self, ungraded: Graded) -> None:
        if self.trial and self.trial.usage.turns and not _has_died(self.trial.session):
            self.graded, self.result = ungraded, ungraded.result

    def _session(self, workspace: Path) -> AbstractAsyncContextManager[Session]:
        """A trial that ends at its first call executes nothing, so it gets no server."""
        subject, task = self.slot.arm.subject, self.slot.task
        advertised = Presentation(None, task.tools) if task.tools else subject.advertised
        overlay = Overlay(advertised, subject.variant, seed=f"{task.id} {self.slot.repeat}")
        if task.ends_at_first_call and "resources" not in advertised.extras:
            return nullcontext(Session(subject.server, overlay, workspace, self.limits.call_seconds))
        side = ClientSide(subject.features, task.user())
        return starting_session(subject.server, overlay, subject.version, workspace, self.limits, side)

    @asynccontextmanager
    async def _reopen(self) -> AsyncIterator[Session]:
        async with (
            task_workspace(self.slot.task, self.slot.arm.subject.variant, self.limits, []) as workspace,
            self._session(workspace) as session,
        ):
            await session.started()
            yield session

    async def _drive(self, driver: Driver, trial: Trial) -> Answer | Stop:
        task = trial.task
        disclose(task.system, task.opening, task.followups, task.checks)
        try:
            with trial.clock.deadline:
                return await self._until_first_call(driver, trial)
            await trial.session.check_server()  # a server that hangs by itself is a fault, not a slow agent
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
            self.seconds = max(0, trial.clock.seconds)  # a wait is refunded before it is over

    async def _until_first_call(self, driver: Driver, trial: Trial) -> Answer | Stop:
        """The driver's ending, unless the task ends at its first call and that is made."""
        with anyio.CancelScope() as driving:
            if trial.task.ends_at_first_call:
                trial.session.first_call_cancels = driving
            try:
                ending = await driver.drive(trial)
            except* FirstCallMade:
                pass
        if driving.cancel_called:
            return Answer("")
        if not isinstance(ending, Answer | Stop):
            raise EvalkitError(f"driver={self.slot.arm.driver} returned {ending!r}, not an Answer or a Stop.")
        return ending


def _has_died(session: Session) -> bool:
    return any(call.outcome is Outcome.DIED for call in session.calls)
