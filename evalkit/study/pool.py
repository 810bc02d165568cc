"""Running a plan's unfinished trials, several at once, in this process or in jobs, and storing each as it ends."""

import os
import pickle
import random
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import AsyncExitStack, suppress
from functools import partial
from math import inf
from pathlib import Path

import anyio
import psutil

from evalkit.blame import Failure
from evalkit.drivers.base import Clock, Driver, Usage
from evalkit.errors import EvalkitError, first_cause
from evalkit.launchers.base import STOP_FILE, Job
from evalkit.money.meter import Budget, TrialMeter
from evalkit.redaction import redact
from evalkit.store.claims import Claims
from evalkit.store.folders import study_folder
from evalkit.store.progress import StoredProgress
from evalkit.store.writer import StudyWriter, publishing
from evalkit.study.plan import Plan
from evalkit.study.preflight import prove_isolation
from evalkit.study.spec import StudySpec
from evalkit.support.background import run_async, stopping_on_signals
from evalkit.support.components import allow_imports_from
from evalkit.trial.arm import Arm, Slot
from evalkit.trial.attempt import Attempt
from evalkit.trial.judge import TrialJudge
from evalkit.trial.row import attempt_row

_TRIAL_BYTES = 400_000_000  # a worker with pandas and DuckDB loaded, and room for its data
_CLIENT_BYTES = 140_000_000  # more, for a trial under a real client
_GLANCE_SECONDS = 0.02
_USUAL_REQUESTS = 32


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(cores, int(os.environ.get("SLURM_CPUS_PER_TASK", cores)))


def usable_memory() -> int:
    """In bytes: what is free, or less where Slurm has granted less."""
    cpus = int(os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE") or 1)
    granted = int(os.environ.get("SLURM_MEM_PER_NODE", 0)) or int(os.environ.get("SLURM_MEM_PER_CPU", 0)) * cpus
    free: int = psutil.virtual_memory().available
    return min(free, granted * 2**20) if granted else free


def request_limit(spec: StudySpec, drivers: Collection[Driver]) -> int | None:
    """The most model requests that a run may have under way, over all its jobs. None when it sends none."""
    if not spec.judge and not any(driver.spends for driver in drivers):
        return spec.requests_at_once
    return spec.requests_at_once or max(_USUAL_REQUESTS, spec.concurrency or 0)


def trials_at_once(spec: StudySpec, drivers: Collection[Driver], jobs: int) -> int:
    """In one of so many jobs. A trial has one request under way at most, so the jobs share the limit on requests."""
    # A script keeps a core busy. A hosted model's trial mostly waits; a local model needs the cores itself.
    wanted = usable_cores() * (8 if all(driver.is_remote for driver in drivers) else 1)
    count = spec.concurrency or min(wanted, usable_memory() // _trial_bytes(spec))
    if limit := request_limit(spec, drivers):
        count = min(count, limit // jobs)
    return max(1, count)


def _trial_bytes(spec: StudySpec) -> int:
    has_client = any(arm.driver.target.startswith("evalkit.drivers.clients.") for arm in spec.arms)
    return _TRIAL_BYTES + _CLIENT_BYTES if has_client else _TRIAL_BYTES


async def wait_for_room(running: int) -> None:
    """On busy cores, one more trial gains nothing, and the queue for them would count in every trial's time.

    The wait is bounded, since the cores may be busy with other people's work.
    """
    if running < (cores := usable_cores()):
        return
    with anyio.move_on_after(2 / cores), suppress(OSError):  # only Linux tells
        await anyio.sleep(_GLANCE_SECONDS)  # so that the last trial to start shows
        while _runnable_threads() > (os.cpu_count() or 1):
            await anyio.sleep(_GLANCE_SECONDS)


def _runnable_threads() -> int:
    """On the whole host at this instant, besides the one that asks."""
    return int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0]) - 1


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
        self._workers = trials_at_once(plan.spec, drivers.values(), shards)
        self._elsewhere: deque[Slot] = deque()  # under way in another run, which may yet die
        self._out_of_money = False
        self._stop: EvalkitError | None = None  # no further trial starts, but those under way are paid for and finish
        self._running = 0

    async def run(self) -> None:
        self._admission = anyio.Lock()
        self._budget = Budget(self._plan.spec.budget_usd, self._writer, self._plan.run_id, self._progress, self._claims)
        try:
            async with AsyncExitStack() as cleanup, anyio.create_task_group() as background:
                for driver in {id(driver): driver for driver in self._drivers.values()}.values():
                    cleanup.push_async_callback(driver.aclose)
                    driver.check_ready()
                if self._judge:
                    cleanup.push_async_callback(self._judge.assistant.aclose)
                background.start_soon(self._claims.keep_alive)
                async with anyio.create_task_group() as workers:
                    for _ in range(self._workers):
                        workers.start_soon(self._work)
                background.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise first_cause(group) from None
        if self._stop:
            raise self._stop

    async def _work(self) -> None:
        while True:
            async with self._admission:
                await wait_for_room(self._running)
                if (slot := await self._next()) is None:
                    return
            self._running += 1
            try:
                await self._attempt(slot)
            finally:
                self._running -= 1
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
        while not (is_capped and self._out_of_money):
            if not self._claims.take(slot.trial_id):
                self._elsewhere.append(slot)
                return False
            # In this order: a trial is stored before its claim is released, so none escapes both counts.
            running = len(self._claims.live()) - 1 if is_capped else 0
            self._progress.refresh()
            finished = is_answered(slot, self._progress)
            if not finished and (not is_capped or self._budget.covers_another_trial(running)):
                return True
            self._claims.release(slot.trial_id)
            if finished:
                return False
            self._out_of_money |= not running
            await anyio.sleep(random.uniform(0.05, 0.25))  # jobs that backed off together must not meet again
        return False

    async def _attempt(self, slot: Slot) -> None:
        judge = TrialJudge(self._judge, TrialMeter(self._budget, Clock(inf))) if self._judge else None
        attempt, driver = Attempt(slot, self._plan.spec.limits, self._plan.privacy, judge), self._drivers[slot.arm]
        try:
            await attempt.run(driver, partial(TrialMeter, self._budget))
        finally:
            usage = attempt.trial.usage if attempt.trial else Usage()
            unaffordable = attempt.result is not None and attempt.result.failure is Failure.OUT_OF_BUDGET
            self._out_of_money |= unaffordable
            was_drawn = usage.turns or usage.redraw_causes or attempt.graded  # so its cost and its redraws must count
            if was_drawn or (attempt.result and not unaffordable):
                await self._store(attempt, judge.cost_usd if judge else None)
        if self._judge and self._judge.refusal:
            self._stop = self._judge.refusal
        if self._plan.spec.budget_usd and usage.turns and usage.cost_usd is None and driver.output_limit is None:
            raise EvalkitError(
                f"Model {slot.arm.model} reports no token counts, so budget_usd cannot be kept. "
                "Limit its output tokens in model.settings, and each request counts at the most that it can cost."
            )

    async def _store(self, attempt: Attempt, judge_cost_usd: float | None) -> None:
        row = attempt_row(attempt, self._progress.errors[attempt.slot.trial_id] + 1)
        plan = self._plan
        row |= {
            "run_id": plan.run_id,
            "look": plan.look,
            "max_repeats": plan.max_repeats,
            "judge_cost_usd": judge_cost_usd,
        }
        try:
            with anyio.CancelScope(shield=True):
                path = await anyio.to_thread.run_sync(self._writer.add, "attempts", [row])
        except EvalkitError as error:
            self._stop = self._stop or error
        else:
            self._progress.note(path, row)


def jobs_folder(plan: Plan) -> Path:
    """In the store, which trials cannot read: the plan holds the answers."""
    return study_folder(plan.root, plan.study) / "jobs" / plan.run_id


def split_into_jobs(plan: Plan, drivers: Mapping[Arm, Driver], progress: StoredProgress) -> list[Job]:
    """The jobs that have work left. Each takes some tasks under every variant, so no variant is tied to a node."""
    shards = min(plan.spec.jobs, len(plan.tasks), request_limit(plan.spec, drivers.values()) or plan.spec.jobs)
    path = jobs_folder(plan) / "plan.pickle"
    with publishing(path) as file:
        pickle.dump(plan, file)
    return [
        partial(run_shard, path, plan.spec.folder, shard, shards)
        for shard in range(shards)
        if not all(is_answered(slot, progress) for slot in plan.slots(shard, shards))
    ]


def run_shard(path: Path, project: Path, shard: int, shards: int) -> str | None:
    """Returns what stopped the job, if that must stop the study."""
    stop = path.with_name(STOP_FILE)
    if stop.exists():
        return stop.read_text()
    try:
        allow_imports_from(project)  # the plan may hold a server of the user's own
        plan: Plan = pickle.loads(path.read_bytes())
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
