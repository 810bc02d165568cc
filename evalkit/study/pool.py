"""Running a plan's unfinished trials, several at once, in this process or in jobs, and storing each as it ends."""

import os
import pickle
import random
from collections import deque
from collections.abc import Mapping
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import anyio

from evalkit.blame import Failure
from evalkit.drivers.base import Driver, Usage
from evalkit.errors import EvalkitError
from evalkit.launchers.base import PLAN_FILE, STOP_FILE, Job
from evalkit.money.meter import open_budget
from evalkit.redaction import redact
from evalkit.store.claims import Claims
from evalkit.store.folders import study_folder
from evalkit.store.progress import StoredProgress
from evalkit.store.writer import Row, StudyWriter, publishing
from evalkit.study.capacity import request_limit, trials_at_once, wait_for_room
from evalkit.study.plan import Plan
from evalkit.study.preflight import prove_isolation
from evalkit.study.turns import Turns
from evalkit.support.background import run_async, stopping_on_signals
from evalkit.support.components import allow_imports_from
from evalkit.support.disk import publish
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.attempt import Attempt
from evalkit.trial.judge import TrialJudge
from evalkit.trial.row import attempt_row

_SECONDS_BETWEEN_WRITES = 0.05


def is_answered(slot: Slot, progress: StoredProgress) -> bool:
    """Whether the trial must not be run again. If its grading failed, only that is done again."""
    return slot.trial_id in progress.finished or slot.trial_id in progress.ungraded


class Pool:
    def __init__(
        self, plan: Plan, drivers: Mapping[Arm, Driver], progress: StoredProgress, shard: int = 0, shards: int = 1
    ) -> None:
        self._plan, self._drivers, self._progress = plan, drivers, progress
        self._judge = plan.build_judge()
        self._writer = StudyWriter(plan.root, plan.study)
        self._claims = Claims(self._writer.folder)
        self._slots = plan.slots(shard, shards)
        starts_servers = any(task.executes for task in plan.tasks)
        self._workers = trials_at_once(plan.spec, drivers.values(), shards, starts_servers=starts_servers)
        self._unstored: list[Row] = []
        self._next_write = 0.0
        self._elsewhere: deque[Slot] = deque()  # under way in another run, which may yet die
        self._stop: EvalkitError | None = None  # once set, no new trial starts, and running ones finish
        self._running = 0  # trials that have processes of their own

    async def run(self) -> None:
        self._admission, self._storing, self._turns = anyio.Lock(), anyio.Lock(), Turns(self._plan.spec.folder)
        self._all_waiting = anyio.Event()  # every worker has a row among the unstored
        plan = self._plan
        async with (
            open_budget(plan.spec.budget_usd, self._writer, plan.run_id, self._progress, self._claims) as self._budget,
            AsyncExitStack() as cleanup,
        ):
            for driver in {id(driver): driver for driver in self._drivers.values()}.values():
                cleanup.push_async_callback(driver.aclose)
                driver.check_ready()
            if self._judge:
                cleanup.push_async_callback(self._judge.assistant.aclose)
            async with anyio.create_task_group() as workers:
                for _ in range(self._workers):
                    workers.start_soon(self._work)
        if self._stop:
            raise self._stop

    async def _work(self) -> None:
        while True:
            async with self._admission:
                await wait_for_room(self._running)
                if (slot := await self._next()) is None:
                    return
            starts_server = slot.task.executes and not slot.arm.subject.server.is_mocked
            is_heavy = starts_server or self._drivers[slot.arm].starts_programs
            self._running += is_heavy
            try:
                async with self._turns.of(slot.arm.subject, slot.task):
                    await self._attempt(slot)
            finally:
                self._running -= is_heavy
                self._claims.release(slot.trial_id)

    async def _next(self) -> Slot | None:
        """Claim the next trial that is unfinished and affordable."""
        while not self._stop:
            if (slot := next(self._slots, None)) is None:
                if not self._elsewhere:
                    return None
                await anyio.sleep(0.1)
                slot = self._elsewhere.popleft()
            if not is_answered(slot, self._progress) and await self._claim(slot):
                return slot
        return None

    async def _claim(self, slot: Slot) -> bool:
        spends = self._drivers[slot.arm].spends or bool(self._judge and slot.task.needs_judge)
        is_capped = spends and self._plan.spec.budget_usd is not None
        # The cap cannot cut a trial of one request short, so such a trial needs no guess at its cost.
        is_guarded = is_capped and not slot.task.ends_at_first_call
        while not (is_capped and self._budget.is_spent):
            if not self._claims.take(slot.trial_id):
                self._elsewhere.append(slot)
                return False
            # Count the claims first. A trial is stored before its claim is released, so one of the two counts has it.
            running = len(self._claims.live()) - 1 if is_guarded else 0
            self._progress.refresh()
            finished = is_answered(slot, self._progress)
            if not finished and (not is_guarded or self._budget.covers_another_trial(running)):
                return True
            self._claims.release(slot.trial_id)
            if finished:
                return False
            self._budget.is_spent |= not running
            await anyio.sleep(random.uniform(0.05, 0.25))  # jobs that backed off together must not meet again
        return False

    async def _attempt(self, slot: Slot) -> None:
        judge = TrialJudge(self._judge, self._budget.meter(), defers=self._judge.batches) if self._judge else None
        attempt, driver = Attempt(slot, self._plan.spec.limits, self._plan.privacy, judge), self._drivers[slot.arm]
        meter = self._budget.meter(work=slot.trial_id)
        try:
            await attempt.run(driver, meter.with_clock)
        finally:
            usage = attempt.trial.usage if attempt.trial else Usage()
            unaffordable = attempt.result is not None and attempt.result.failure is Failure.OUT_OF_BUDGET
            # Then its cost and its redraws must be stored.
            was_drawn = usage.turns or usage.redraw_causes or attempt.graded
            if was_drawn or (attempt.result and not unaffordable):
                await self._store(attempt, judge.cost_usd if judge else None)
                if attempt.result and not self._stop:  # otherwise it may not have been written
                    meter.note_stored(attempt.result.status, attempt.result.failure)
        if self._judge and self._judge.refusal:
            self._stop = self._judge.refusal

    async def _store(self, attempt: Attempt, judge_cost_usd: float | None) -> None:
        row = attempt_row(attempt, self._progress.errors[attempt.slot.trial_id] + 1)
        plan = self._plan
        row |= {
            "run_id": plan.run_id,
            "look": plan.look,
            "max_repeats": plan.max_repeats,
            "judge_cost_usd": judge_cost_usd,
        }
        (group := self._unstored).append(row)
        if len(group) == self._workers:
            self._all_waiting.set()
        with anyio.CancelScope(shield=True):
            async with self._storing:
                if group is self._unstored:  # otherwise another trial of the group has written it
                    await self._write_group()

    async def _write_group(self) -> None:
        """Write the waiting rows. Trials that end close together share a file, since each file takes time."""
        with anyio.CancelScope(deadline=self._next_write):
            await self._all_waiting.wait()
        rows, self._unstored, self._all_waiting = self._unstored, [], anyio.Event()
        try:
            self._progress.note(await anyio.to_thread.run_sync(self._writer.add, "attempts", rows), rows)
        except EvalkitError as error:
            self._stop = self._stop or error
        self._next_write = anyio.current_time() + _SECONDS_BETWEEN_WRITES


def jobs_folder(plan: Plan) -> Path:
    """The folder for this run's job files. It lies in the store, out of trials' reach, as the plan has answers."""
    return study_folder(plan.root, plan.study) / "jobs" / plan.run_id


def plan_file(plan: Plan) -> Path:
    """The pickled plan. It holds the tasks and the variants unredacted, so it is kept only while the jobs run."""
    return jobs_folder(plan) / PLAN_FILE


def split_into_jobs(plan: Plan, drivers: Mapping[Arm, Driver], progress: StoredProgress) -> list[Job]:
    """The jobs that have work left. Each takes some tasks under every variant, so no variant is tied to a node."""
    shards = min(plan.spec.jobs, len(plan.tasks), request_limit(plan.spec, drivers.values()) or plan.spec.jobs)
    if any(subject.takes_turns for subject in plan.subjects):
        shards = 1
    path = plan_file(plan)
    with publishing(path) as file:
        os.fchmod(file.fileno(), 0o600)
        pickle.dump(plan, file)
    left = [each for each in range(shards) if not all(is_answered(slot, progress) for slot in plan.slots(each, shards))]
    for shard in left:
        publish(path.with_name(f"{shard}.waiting"), b"")
    return [partial(run_shard, path, plan.spec.folder, shard, shards) for shard in left]


def run_shard(path: Path, project: Path, shard: int, shards: int) -> str | None:
    """Run one job. Returns the reason if it hit an error that must stop the study.

    The last job to end removes the plan, since the command that submitted them may have been killed. A job that fails
    or is pre-empted leaves the plan, since it may be run again.
    """
    waiting = path.with_name(f"{shard}.waiting")
    if path.parent.exists() and not (waiting.exists() or path.exists()):  # all jobs have run to their end before
        return None
    reason = _run_shard(path, project, shard, shards)
    waiting.unlink(missing_ok=True)
    if not any(path.parent.glob("*.waiting")):
        path.unlink(missing_ok=True)
    return reason


def _run_shard(path: Path, project: Path, shard: int, shards: int) -> str | None:
    stop = path.with_name(STOP_FILE)
    if stop.exists():
        return stop.read_text()
    try:
        allow_imports_from(project)  # the plan may hold a server of the user's own
        plan: Plan = pickle.loads(path.read_bytes())
        plan.keep_secrets()
        with stopping_on_signals():
            run_async(partial(prove_isolation, plan))  # this host's sandbox is not the submitting host's
            try:
                run_async(Pool(plan, plan.build_drivers(), StoredProgress(plan.root, plan.study), shard, shards).run)
            except EvalkitError as error:
                stop.write_text(reason := redact(str(error)))  # spares the jobs still queued
                return reason
    except KeyboardInterrupt:
        raise RuntimeError("The job was cancelled.") from None
    except Exception as error:  # the launcher writes it to the job's files
        raise RuntimeError(redact(f"{type(error).__name__}: {error}")) from None
    return None
