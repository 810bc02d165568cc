"""Grading stored trials again, with no new trial. Earlier grades stay in the store."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from math import inf

import anyio

from evalkit.background import run_async
from evalkit.blame import Event, Failure, Stop, blame
from evalkit.drivers.base import Clock
from evalkit.errors import first_cause
from evalkit.json_data import Json
from evalkit.limits import Limits
from evalkit.redaction import redacted
from evalkit.store.progress import StoredProgress
from evalkit.store.results import Results
from evalkit.store.schema import GRADING
from evalkit.store.writer import StudyWriter
from evalkit.study.budget import Budget, TrialMeter
from evalkit.study.claims import Claims
from evalkit.study.definitions import refusal
from evalkit.study.evidence import lacking
from evalkit.study.grading import grader, regrade
from evalkit.study.judge import ModelJudge, TrialJudge
from evalkit.study.measures import result_columns, storable
from evalkit.study.provenance import now
from evalkit.study.stored_trials import stored_evidence, stored_overlay
from evalkit.tasks import Task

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
