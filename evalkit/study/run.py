"""One run of a study: its plan checked on real servers, recorded, and handed to a launcher."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from evalkit.analysis.sources.store import read_study
from evalkit.errors import EvalkitError
from evalkit.launchers.base import Launcher, Work, launcher_for
from evalkit.money.estimate import refuse_unpriced
from evalkit.money.meter import spent_usd, used_usd
from evalkit.sandbox.workspace import remove_abandoned
from evalkit.store.compaction import compact, compact_batch
from evalkit.store.folders import FORMAT_FILE, check_format
from evalkit.store.progress import StoredProgress
from evalkit.store.results import Results
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.briefing import Briefing, make_briefing
from evalkit.study.plan import Plan
from evalkit.study.pool import Pool, is_answered, jobs_folder, plan_file, split_into_jobs
from evalkit.study.preflight import match_checks_to_tools, prove_isolation, refuse_foreign_recordings
from evalkit.study.register import Registration, RunRecord, Sent
from evalkit.study.scorecard import refuse_unknown_behaviours
from evalkit.study.turns import settle_turns
from evalkit.support.background import result_of, run_async, running_async
from evalkit.support.json_data import to_json
from evalkit.trial.arm import Arm, Slot

if TYPE_CHECKING:
    from evalkit.study.regrade import Regraded, Regrader


@dataclass(frozen=True)
class RunProgress:
    """How far a run has come."""

    attempted: int
    total: int
    errors: int
    spent_usd: float  # by the whole study
    stage: str = ""  # RECHECK, or a round such as "round 2"; the counts are of that stage


RECHECK = "recheck"
Watcher = Callable[[RunProgress], None]


@dataclass
class RunEnd:
    unfinished: int = 0  # trials of the added specs that are still missing or in error
    unfinished_rechecks: int = 0  # trials that a recheck still lacks
    spent_usd: float = 0.0  # by the whole study
    assumed_usd: float = 0.0  # the most that requests without a bill may have cost besides
    budget_usd: float | None = None
    budget_needed: float | None = None  # a budget that should finish the trials, if the present one will not
    failed_jobs: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    regraded: list["Regraded"] = field(
        default_factory=list, repr=False
    )  # stored trials whose grading was done again first


class Run:
    """One plan being carried out. Creating it waits for the servers' `handshakes`, and writes nothing."""

    def __init__(self, plan: Plan, handshakes: Future[None], *, same_look: bool) -> None:
        if (plan.root / FORMAT_FILE).exists():
            check_format(plan.root)
        remove_abandoned()
        self.plan, self.writer = plan, StudyWriter(plan.root, plan.study)
        self.drivers, self.judge = plan.build_drivers(), plan.build_judge()
        for arm, driver in self.drivers.items():
            if driver.spends:
                refuse_unpriced(plan.spec.budget_usd, driver, arm.model or arm.driver, "model")
        if self.judge:
            refuse_unpriced(plan.spec.budget_usd, self.judge.assistant, self.judge.name, "judge")
        _import_ahead(handshakes)
        result_of(handshakes)
        refuse_foreign_recordings(plan)
        match_checks_to_tools(plan)
        refuse_unknown_behaviours(plan)
        if plan.spec.reuse:
            plan.drop_needless_tasks()
        self.notes: list[str] = []
        self._sent: Sent = {}
        self._is_proved = False  # the sandbox, and the tasks' setups
        self.regraded: dict[str, Regraded] = {}  # the latest for each trial
        self.progress = StoredProgress(plan.root, plan.study)
        self.registration = Registration(plan, self.drivers, same_look=same_look)
        self.record = RunRecord(self.registration)
        if len(self.progress):
            self._regrader().refuse_other_graders()

    def remaining(self) -> list[Slot]:
        return [slot for slot in self.plan.slots() if not is_answered(slot, self.progress)]

    def prepare(self, *, dry_run: bool) -> Briefing:
        remaining, sent = self.remaining(), self._sent
        self._get_ready(has_work=bool(remaining or self.plan.spec.stop), dry_run=dry_run)
        if self.plan.spec.stop:  # the briefing is about the most that may run
            remaining = [slot for slot in replace(self.plan, rounds={}).slots() if not is_answered(slot, self.progress)]
        spent = used_usd(self.writer, self.progress, self.plan.spec.budget_usd)
        briefing = make_briefing(
            self.registration, self.drivers, self.judge, sent, remaining, spent_usd=spent, with_estimate=dry_run
        )
        if not dry_run:
            self.record.write(sent)
        return briefing

    def launch(self, launcher: Launcher | None, watch: Watcher | None) -> list[str]:
        """Run the remaining trials, in rounds under stop=decided. Returns a line for each job that failed."""
        self.progress.refresh()
        if len(self.progress):
            self._regrade()
        if self.plan.spec.reuse and self.plan.tasks:
            self._reuse_baseline(launcher, watch)
        while True:
            attempts = len(self.progress), self.progress.errors.total()
            stage = f"round {max(map(self.plan.repeats_of, self.plan.arms))}" if self.plan.spec.stop else ""
            failed = self._launch_remaining(launcher, watch, stage)
            if failed or not self.plan.spec.stop or self._is_stuck(*attempts):
                return failed

            if not (repeats := next_round(self.plan)):
                return []
            self.plan.rounds |= repeats
            self.record.wait_for([arm for arm in self.plan.arms if arm in repeats])
            if self.progress.ungraded:
                self._regrade()

    def recheck(self, slots: Sequence[Slot], launcher: Launcher | None, watch: Watcher | None) -> list[str]:
        """Run these trials of a recheck. Returns a line for each job that failed."""
        if not self._is_proved:  # it had no work of its own
            self._get_ready(has_work=True, dry_run=False)
            self.record.write_sent(self._sent)
        self.progress.refresh()
        tasks = list({slot.task.id: slot.task for slot in slots}.values())
        return self._launch_remaining(launcher, watch, RECHECK, replace(self.plan, tasks=tasks, rechecks=list(slots)))

    def _get_ready(self, *, has_work: bool, dry_run: bool) -> None:
        for subject in self.plan.subjects if not dry_run else ():
            subject.server.check_ready()
        if self.judge and not dry_run:
            self.judge.assistant.check_ready()
        for arm, driver in self.drivers.items():
            if not dry_run:
                driver.check_ready()
            if (shown := driver.sent(arm.subject.presentation)) is not None:
                extras = arm.subject.presentation.extras
                self._sent[arm] = to_json(shown | {"extras": extras} if extras else shown)
        run_async(partial(settle_turns, self.plan, try_setups=has_work and not dry_run))
        if not dry_run:
            create_store(self.plan.root)  # a folder can be denied to trials only once it exists
        if has_work and any(task.executes for task in self.plan.tasks):
            with running_async(partial(prove_isolation, self.plan)) as proof:
                _import_ahead(proof)
        self._is_proved = has_work

    def _reuse_baseline(self, launcher: Launcher | None, watch: Watcher | None) -> None:
        """Run the rounds that check the stored trials, and take those over."""
        from evalkit.study.reuse import reusable_trials

        plan, found = self.plan, reusable_trials(self.registration, self.judge, self._sent)
        if checks := {each.arm: each.rounds for each in found if not each.obstacle}:
            planned, plan.rounds = plan.rounds, dict.fromkeys(plan.arms, 1) | checks
            self._launch_remaining(launcher, watch, "check of stored trials")
            plan.rounds = planned
        for each in found:
            if obstacle := each.obstacle or each.take_over():
                self.notes.append(f"No trial was reused under {each.arm.driven_by}: {obstacle}.")
        self.progress.refresh()
        if len(self.progress):  # a stored trial that ended at a limit may not have been graded on its calls
            self._regrade(is_first_grading=True)

    def _regrade(self, *, is_first_grading: bool = False) -> None:
        growing = self.plan.tasks if self.plan.spec.stop else [slot.task for slot in self.remaining()]
        for regraded in self._regrader().run({task.id for task in growing}):
            if not is_first_grading:
                self.regraded[regraded.trial["trial_id"]] = regraded
        self.progress.refresh()

    def _is_stuck(self, attempts_before: int, errors_before: int) -> bool:
        """Whether to end the run: trials were never tried, or all failed. A few errors are retried next round."""
        attempts, errors = len(self.progress) - attempts_before, self.progress.errors.total() - errors_before
        if self.judge and self.judge.batches:  # every trial is an error until its batch has come
            return bool(self.progress.ungraded or self.remaining())
        return 0 < attempts == errors or any(not self.progress.errors[slot.trial_id] for slot in self.remaining())

    def _launch_remaining(
        self, launcher: Launcher | None, watch: Watcher | None, stage: str, plan: Plan | None = None
    ) -> list[str]:
        plan, progress, writer = plan or self.plan, self.progress, self.writer
        total = sum(not is_answered(slot, progress) for slot in plan.slots())
        attempts_before, errors_before = len(progress), progress.errors.total()

        def meanwhile() -> None:
            progress.refresh()
            compact_batch(writer)
            if watch:
                errors = progress.errors.total() - errors_before
                watch(RunProgress(len(progress) - attempts_before, total, errors, spent_usd(writer, progress), stage))

        if total and stage == RECHECK:  # so that it is announced, however soon it ends
            meanwhile()

        work = Work(
            run_here=lambda: run_async(Pool(plan, self.drivers, progress).run, meanwhile),
            split=partial(split_into_jobs, plan, self.drivers, progress),
            folder=jobs_folder(plan),
            meanwhile=meanwhile,
        )
        try:
            with writer.reserving_space():
                failed = (launcher or launcher_for(plan.spec.launcher, plan.spec.folder)).launch(work) if total else []
            if work.stop_reason:
                raise EvalkitError(work.stop_reason)
            compact(writer)
        except EvalkitError:
            with suppress(EvalkitError):  # the cause may be a full disk
                self.record.withdraw_unused_models(progress)
            raise
        finally:
            with suppress(OSError):
                plan_file(plan).unlink()
        progress.refresh()
        if self.judge and self.judge.batches and progress.ungraded:
            self._regrade(is_first_grading=True)
        return failed

    def _regrader(self) -> "Regrader":
        from evalkit.study.regrade import Regrader  # a new study never needs it

        plan, spec = self.plan, self.plan.spec
        return Regrader(self.writer, plan.run_id, plan.tasks, spec.limits, plan.build_judge(), spec.budget_usd)


def _import_ahead(awaited: Future[None]) -> None:
    """Use the wait for servers to import the slow libraries that storing and reporting will need."""
    for module in ("pandas", "evalkit.report.formats.page", "scipy.special", "evalkit.report.formats.terminal"):
        if not awaited.done():
            import_module(module)


def next_round(plan: Plan) -> dict[Arm, int]:
    """The next round's repeats for each undecided variant and its baseline. Empty once all are decided.

    It uses the same analysis as `evalkit compare`, so a study stops on the verdict that it then prints.
    """
    arms = {tuple(arm.key.values()): arm for arm in plan.arms}
    repeats: dict[Arm, int] = {}
    for group in read_study(Results(plan.root, [plan.study])).groups:
        agent = group.keys.values()
        for item in group.comparisons:
            arm = arms.get((item.contrast.variant, *agent))
            is_open = item.suite.verdict == "inconclusive" and item.gains_from_repeats
            if arm and is_open and plan.repeats_of(arm) < plan.repeats:
                repeats[arm] = plan.repeats_of(arm) + 1
                baseline = arms.get((item.contrast.baseline, *agent))
                if baseline and repeats.get(baseline, plan.repeats_of(baseline)) < repeats[arm]:
                    repeats[baseline] = repeats[arm]
    return repeats
