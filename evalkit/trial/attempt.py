"""One attempt at one trial: a workspace, a server, a driver and the grading."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

import anyio

from evalkit.blame import Event, Incident, Stop, blame
from evalkit.calls import Call, Outcome
from evalkit.drivers.base import Answer, Clock, Driver, Meter, Trial
from evalkit.errors import EvalkitError, first_cause
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.redaction import disclose
from evalkit.sandbox.processes import last_words
from evalkit.sandbox.workspace import LOG, DiskWatch
from evalkit.servers.base import ServerFault
from evalkit.servers.client import ClientSide
from evalkit.servers.opening import open_session, starting_session
from evalkit.servers.session import FirstCallMade, Session
from evalkit.support.json_data import Json
from evalkit.support.placeholders import Values
from evalkit.tasks import Judge, Task
from evalkit.tasks.mocks import TrialMocks
from evalkit.trial.arm import Slot
from evalkit.trial.grading import Graded, grade, grade_calls
from evalkit.trial.history import make_history
from evalkit.trial.setup import Place, set_up
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation

MeterFor = Callable[[Clock], Meter]

_STOP_SECONDS = 0.5  # Slurm and systemd signal every process of a job, so a server may die before the run hears of it


def now() -> datetime:
    """In UTC, without a zone, as the store keeps times."""
    return datetime.now(UTC).replace(tzinfo=None)


@dataclass
class Attempt:
    """One try at a trial. Its fields are filled in as it goes, so that an interrupted one can still be stored."""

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
    values: Values = field(default_factory=dict)  # for the task's placeholders
    state: str | None = None  # what the task's `state` command printed
    task_tools: list[Json] | None = None  # the server's, if the task's own settings changed them
    _unproven: Stop | None = None  # the result after the server died, until the agent is shown to have caused that

    async def run(self, driver: Driver, meter_for: MeterFor) -> None:
        """Run the attempt and set `result`. Raises only errors that must stop the study."""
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
                # A paid attempt is stored for its cost; an unpaid one counts as not run.
                if self.trial and self.trial.usage.turns:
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
        if ending.status != "unsupported" and any(each.needs_no_answer for each in self.slot.task.criteria()):
            graded = await grade_calls(self.trial, ending, self.limits, self.judge, self.state)
            if graded.result.status != "error":
                self.graded, self.result = graded, graded.result

    async def _run(self, driver: Driver, meter_for: MeterFor) -> None:
        subject, task = self.slot.arm.subject, self.slot.task
        if driver.reads_prose and (lacks := subject.lacks.get(task.id)):
            self.result = blame(Event.NO_TOOL, lacks)
            return
        needs_folder = driver.uses_workspace or self._gets_server
        async with set_up(task, subject, self.limits, self.remarks, needs_folder=needs_folder) as place:
            self.values, disk = place.values, DiskWatch(place.workspace.parent)
            async with anyio.create_task_group() as background:
                if task.executes:
                    background.start_soon(disk.keep_looking)
                calls = await self._run_in(place, driver, meter_for, disk)
                background.cancel_scope.cancel()
        if self._unproven:
            earlier = self.trial.session.earlier if self.trial else []  # the agent may find dead what these started
            calls, seconds = [*earlier, *calls], sum(call.seconds for call in earlier) + (self.seconds or 0)
            await subject.server.verify_deaths(calls, seconds, self._reopen)
            self.result = self._unproven

    @property
    def _gets_server(self) -> bool:
        """A trial that ends at its first call needs none, unless it may read resources or has its own tool list."""
        task, advertised = self.slot.task, self.slot.arm.subject.advertised
        return task.executes or task.server is not None or ("resources" in advertised.extras and not task.tools)

    async def _run_in(self, place: Place, driver: Driver, meter_for: MeterFor, disk: DiskWatch) -> list[Call]:
        workspace = place.workspace
        try:
            async with self._session(place) as (session, task):
                # A model's first request can go out while the server starts, unless this server has failed before.
                if not driver.spends or self.slot.arm.subject.has_failed:
                    await session.started()
                await make_history(task, session)
                clock = Clock(self.limits.seconds)
                session.refund, session.waiting = clock.refund, clock.paused
                self.trial = Trial(task, session, clock, self.limits.turns, self.slot.repeat, meter=meter_for(clock))
                self.trial.workspace, self.trial.privacy = workspace, self.privacy
                result = await self._drive(driver, self.trial)
                await session.started()
                if task.executes:
                    await disk.look()
                    if disk.harmed(session.calls):
                        raise Incident(Event.HOST_FAULT, f"something else filled the disk of {workspace.parents[2]}")
                has_ended_well = isinstance(result, Answer) or result.status in ("passed", "failed", "limit")
                no_state = task.state and has_ended_well and await self._read_state(place, task.state)
                if isinstance(result, Answer):
                    self.graded = await grade(
                        self.trial, result, workspace, self.limits, self.judge, self._keep_paid, place.shell, self.state
                    )
                    result, self.result = self.graded.result, None
                    if no_state and result.status == "error":  # no later grading could read it, so the trial runs again
                        result = blame(Event.SETUP_FAULT, "the checks need the state")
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

    async def _read_state(self, place: Place, command: str) -> str | None:
        """Run the task's `state` command and keep its output. Returns the problem, if there was one."""
        finished = await place.shell.run(command, reads="")
        if finished.problem:
            self.remarks.append(f"Its state could not be read: {finished.problem}")
        else:
            self.state = finished.output.replace("\r\n", "\n").removesuffix("\n")
        return finished.problem

    @asynccontextmanager
    async def _session(self, place: Place) -> AsyncIterator[tuple[Session, Task]]:
        """Open a session. Yields it with the task, whose placeholders are filled with this attempt's values."""
        side = ClientSide(self.slot.arm.subject.features, only=self.slot.task.only)
        async with self._opened(place, side) as session:
            task = place.filled(self.slot.task, session.overlay.advertised)
            side.fill_in, session.mocks = task.user(), TrialMocks(task.mocks)
            yield session, task

    @asynccontextmanager
    async def _opened(self, place: Place, side: ClientSide) -> AsyncIterator[Session]:
        subject, task = self.slot.arm.subject, self.slot.task
        seed = f"{task.id} {self.slot.repeat}"
        if task.server:  # the task's settings may change the tools, so the agent must wait for the list
            async with open_session(place.server, subject.variant, place.workspace, self.limits, side) as session:
                own = session.overlay.advertised.redacted().in_order_of(subject.advertised)
                session.overlay = Overlay(replace(own, extras=subject.advertised.extras), subject.variant, seed)
                self.task_tools = None if own.matches(subject.advertised) else own.tools
                yield session
            return
        advertised = Presentation(None, task.tools) if task.tools else subject.advertised
        if task.only:
            advertised = replace(advertised, tools=[tool for tool in advertised.tools if tool["name"] in task.only])
        overlay = Overlay(advertised, subject.variant, seed) if task.tools or task.only else subject.overlay(seed)
        if not self._gets_server:
            yield Session(place.server, overlay, place.workspace, self.limits.call_seconds)
            return
        async with starting_session(
            place.server, overlay, subject.version, place.workspace, self.limits, side
        ) as session:
            yield session

    @asynccontextmanager
    async def _reopen(self) -> AsyncIterator[Session]:
        async with (
            set_up(self.slot.task, self.slot.arm.subject, self.limits, []) as place,
            self._session(place) as (session, _),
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
        """Run the driver. A task that ends at its first call is stopped there, with an empty answer."""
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
