"""Applying mended checks, or another judge, to a study's stored trials."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

import anyio

from evalkit.blame import Event, Failure, Stop, blame
from evalkit.drivers.base import Clock
from evalkit.errors import EvalkitError, first_cause
from evalkit.limits import Limits
from evalkit.money.meter import Budget, TrialMeter, spent_usd
from evalkit.redaction import redacted
from evalkit.store.claims import Claims
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.results import Results
from evalkit.store.schema import GRADING
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.earlier import EarlierRun, keep_files_of_format_1
from evalkit.study.register import differences, provenance, refusal, task_parts
from evalkit.study.spec import StudySettings, StudySpec
from evalkit.study.workload import tasks_of_runs
from evalkit.support.background import run_async
from evalkit.support.json_data import Json
from evalkit.tasks import Task
from evalkit.trial.attempt import now
from evalkit.trial.evidence import lacking
from evalkit.trial.grading import grader, regrade
from evalkit.trial.judge import ModelJudge, TrialJudge, judge_for, refuse_unused_judge
from evalkit.trial.row import result_columns, storable
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import ResponseHandling, ToolOverride
from evalkit.variants.variant import Variant

_AMONG = "IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"


def stored_evidence(results: Results, attempt_ids: list[str]) -> list[Json]:
    """Rows of `trials` with their calls, transcript, kept files and earlier gradings."""
    ids = [json.dumps(attempt_ids)]
    chosen = f"(FROM trials WHERE attempt_id {_AMONG})"
    rows = results.rows(
        f"""SELECT t.*, reply, kept_files, transcript FROM {chosen} AS t
            JOIN evidence USING (trial_id) JOIN transcripts USING (trial_id)
            ORDER BY t.task, t.repeat, t.variant""",
        ids,
    )
    steps, gradings = defaultdict(list), defaultdict(list)
    for step in results.rows(f"FROM calls SEMI JOIN {chosen} USING (trial_id) ORDER BY step", ids):
        steps[step["trial_id"]].append(step)
    for grading in results.rows(f"FROM gradings WHERE attempt_id {_AMONG} ORDER BY grading", ids):
        gradings[grading["attempt_id"]].append(grading)
    return [row | {"steps": steps[row["trial_id"]], "gradings": gradings[row["attempt_id"]]} for row in rows]


def stored_overlay(variant: Json) -> Overlay:
    """From a row of `variants`, with no server."""
    settings = json.loads(variant["settings"])
    stored = Variant(
        name=variant["name"],
        server_name=variant["server"],
        axes={},
        config={},
        instructions=settings["instructions"],
        overrides={tool: ToolOverride.model_validate(each) for tool, each in settings["overrides"].items()},
        defaults=ResponseHandling.model_validate(settings["defaults"]),
    )
    return Overlay(Presentation.from_json(variant["advertised"]), stored)


_BATCH = 500  # trials whose evidence is in memory at once


@dataclass(frozen=True)
class Regraded:
    """What became of one trial."""

    trial: Json  # its row of `trials` before
    status: str
    reason: str
    set_aside: bool = False  # the store lacks what its checks need, so a resume runs it again


@dataclass
class Regrader:
    writer: StudyWriter
    run_id: str
    tasks: Sequence[Task]
    limits: Limits
    judge: ModelJudge | None
    budget_usd: float | None = None
    at_once: int = 8
    done: list[Regraded] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._results = Results(self.writer.root, [self.writer.study])
        self._tasks = {task.id: task for task in self.tasks}
        self._graders = {task.id: grader(task, TrialJudge(self.judge) if self.judge else None) for task in self.tasks}
        stored = self._results.rows("SELECT name, parts ->> 'check' AS check FROM definitions WHERE kind = 'task'")
        self._first_checks = {row["name"]: row["check"] for row in stored}
        answered = self._results.rows("""
            SELECT attempt_id, task, status, grader FROM trials SEMI JOIN gradings USING (attempt_id)
            WHERE answer NOT NULL ORDER BY task, repeat, variant""")
        self._stale = [
            row
            for row in answered
            if row["task"] in self._tasks and (row["status"] == "error" or row["grader"] != self._graders[row["task"]])
        ]

    def refuse_other_graders(self) -> None:
        """Before new trials join the stored ones. What release 0.1.0 graded by the same checks is regraded unasked."""
        scored = (row for row in self._stale if row["status"] != "error")
        changed = dict.fromkeys(row["task"] for row in scored if row["grader"] or not self._has_first_checks(row))
        if changed:
            mend = "Restore them, or grade the stored trials again first, with evalkit regrade."
            raise refusal(self.writer.study, (f"task {task}: check, or its judge" for task in changed), mend)

    def run(self, growing: Iterable[str] | None = None) -> list[Regraded]:
        """Grade every trial whose grading failed, or was by other checks or another judge.

        One that cannot be is set aside. Given `growing`, the tasks that will get new trials, only theirs are.
        """
        self._may_set_aside = set(self._tasks if growing is None else growing)
        if self._stale:
            run_async(self._run)
        if self.judge and self.judge.refusal:
            raise self.judge.refusal
        return self.done

    async def _run(self) -> None:
        self._claims = Claims(self.writer.folder)
        progress = StoredProgress(self.writer.root, self.writer.study)
        self._budget = Budget(self.budget_usd, self.writer, self.run_id, progress, self._claims)
        self._overlays = {row["variant"]: stored_overlay(row) for row in self._results.rows("FROM variants")}
        self._unstored: list[Json] = []
        # The claim tells other runs that this one's reservations will be settled.
        self._claims.take(self.run_id)
        try:
            async with anyio.create_task_group() as background:
                background.start_soon(self._claims.keep_alive)
                for start in range(0, len(self._stale), _BATCH):
                    batch = [row["attempt_id"] for row in self._stale[start : start + _BATCH]]
                    rows = iter(stored_evidence(self._results, batch))
                    async with anyio.create_task_group() as workers:
                        for _ in range(self.at_once):
                            workers.start_soon(self._work, rows)
                    self._store()
                background.cancel_scope.cancel()
        except ExceptionGroup as group:
            raise first_cause(group) from None
        finally:
            self._store()
            self._claims.release(self.run_id)
            if self.judge:
                with anyio.CancelScope(shield=True):
                    await self.judge.assistant.aclose()

    async def _work(self, rows: Iterator[Json]) -> None:
        for row in rows:
            if (self.judge and self.judge.refusal) or (grading := await self._grading(row)) is None:
                continue
            place = {"attempt_id": row["attempt_id"], "trial_id": row["trial_id"], "run_id": self.run_id}
            self._unstored.append(storable(grading | place | {"graded_at": now()}))
            if grading.get("judge"):  # paid for, so it is stored at once
                self._store()
            trial = {key: row[key] for key in ("trial_id", "task", "variant", "model", "repeat", "status")}
            self.done.append(Regraded(trial, grading["status"], grading["reason"], grading["grader"] is None))

    async def _grading(self, row: Json) -> Json | None:
        """The trial's new grading, or None to leave it as it is."""
        task, wanted = self._tasks[row["task"]], self._graders[row["task"]]
        for earlier in row["gradings"]:
            if earlier["grader"] == wanted and earlier["status"] != "error":  # the checks were restored
                return {key: earlier[key] for key in GRADING} | {"judge_cost_usd": None}
        first = row["gradings"][0]
        evidence = row | {"grader": first["grader"], "answer": first["answer"]}
        if (missing := lacking(task, evidence)) is None:
            judge = TrialJudge(self.judge, TrialMeter(self._budget, Clock(inf))) if self.judge else None
            graded = await regrade(task, evidence, self._overlays[row["variant"]], self.limits, judge)
            columns = result_columns(graded.result) | redacted(graded.columns())
            return {key: columns.get(key) for key in GRADING} | {"judge_cost_usd": judge and judge.cost_usd}
        if first["grader"] is None and self._has_first_checks(row) and not _reads_values(task):
            failure = Failure.WRONG_RESULT if first["status"] == "failed" else None
            kept = result_columns(Stop(first["status"], first["reason"], failure))
            return kept | {"answer": first["answer"], "grader": wanted}
        is_aside = row["status"] == "error" and row["grader"] is None
        if is_aside or (row["status"] != "error" and task.id not in self._may_set_aside):
            return None
        aside = blame(Event.CHECK_FAULT, f"it cannot be graded again: the store lacks {missing}")
        return result_columns(aside) | {"answer": first["answer"], "grader": None}

    def _has_first_checks(self, row: Json) -> bool:
        return bool(self._first_checks.get(row["task"]) == self._tasks[row["task"]].parts()["check"])

    def _store(self) -> None:
        rows, self._unstored = self._unstored, []
        if rows:
            self.writer.add("regrades", rows)


def _reads_values(task: Task) -> bool:
    """Whether it has a check that release 0.1.0 could have graded otherwise."""
    on_answer = any(check.reads_text and not check.file for check in task.checks)
    on_numbers = any(check.model_fields_set & {"number", "items", "named"} for check in task.checks)
    return on_answer or on_numbers or bool(task.named_calls())


@dataclass(frozen=True)
class RegradeEnd:
    trials: list[Regraded]
    lost_tasks: list[str]  # no longer in the task files, so their trials keep their grades
    spent_usd: float  # by this regrade


def regrade_study(writer: StudyWriter, runs: Sequence[EarlierRun], last: StudySpec, given: StudySettings) -> RegradeEnd:
    """`given` may set `judge`, `budget_usd`, `concurrency`, `tasks` and `data`. The first two then stay the study's."""
    lasting = {key: getattr(given, key) for key in given.model_fields_set & {"judge", "budget_usd"}}
    spec = last.replace(**{"budget_usd": runs[-1].settings.budget_usd, **lasting})
    written = tasks_of_runs(runs, given, spec.folder)
    stored = [row for row in stored_rows(writer.root, writer.study, "definitions") if row["kind"] == "task"]
    tasks = [written[name] for name in dict.fromkeys(row["name"] for row in stored) if name in written]
    if not tasks:
        raise EvalkitError(f"None of the tasks of study {writer.study} is in its task files. Give their tasks=.")
    keep_files_of_format_1(tasks, writer.root, writer.study)
    changes = [
        change
        for row in stored
        if row["name"] in written
        for change in differences("task", row["name"], json.loads(row["parts"]), task_parts(written[row["name"]]))
    ]
    if changes:
        raise refusal(writer.study, changes, "Only checks can be applied to stored trials. Restore the rest.")
    judge = judge_for(spec.judge, tasks, spec.folder)
    if given.judge:
        refuse_unused_judge(judge)
    if judge:
        judge.check_ready(spec.budget_usd)

    create_store(writer.root)
    run_id, progress = uuid.uuid4().hex[:12], StoredProgress(writer.root, writer.study)
    if lasting:  # as a run that plans nothing new, from which a resume takes them
        row = {**runs[-1].row, "run_id": run_id, "started_at": now(), "replaces": [], "spec": spec.to_json()}
        writer.add("runs", [row | provenance(spec, spec.arms[0], writer) | {"arguments": ["regrade"]}])
    before = spent_usd(writer, progress)
    with writer.reserving_space():
        regraded = Regrader(writer, run_id, tasks, spec.limits, judge, spec.budget_usd, given.concurrency or 8).run()
    lost = [name for name in dict.fromkeys(row["name"] for row in stored) if name not in written]
    return RegradeEnd(regraded, lost, spent_usd(writer, progress) - before)
