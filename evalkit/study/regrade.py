"""Applying mended checks, or another judge, to a study's stored trials."""

import json
import uuid
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

import anyio

from evalkit.blame import Event, Stop, blame
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.money.estimate import refuse_unpriced
from evalkit.money.meter import TrialMeter, open_budget, spent_usd
from evalkit.redaction import redacted
from evalkit.store.claims import Claims
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.results import Results
from evalkit.store.schema import GRADING
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.earlier import EarlierRun
from evalkit.study.register import as_study_has_it, differences, provenance, refusal, task_parts
from evalkit.study.spec import StudySettings, StudySpec
from evalkit.study.workload import tasks_of_runs
from evalkit.support.background import run_async
from evalkit.support.json_data import Json
from evalkit.tasks import Task
from evalkit.tasks.checks.isolation import NeedsLiveWorld
from evalkit.trial.attempt import now
from evalkit.trial.evidence import as_it_ran, lacking
from evalkit.trial.grading import Graded, earlier_graders, grader, regrade, regrade_calls
from evalkit.trial.judge import ModelJudge, TrialJudge, judge_for, refuse_unused_judge
from evalkit.trial.row import result_columns, storable
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Presentation
from evalkit.variants.variant import Variant

_AMONG = "IN (SELECT unnest(from_json(?, '[\"VARCHAR\"]')))"


def stored_evidence(results: Results, attempt_ids: list[str]) -> list[Json]:
    """Rows of `trials` with their calls, transcript, kept files and earlier gradings."""
    ids = [json.dumps(attempt_ids)]
    chosen = f"(FROM trials WHERE attempt_id {_AMONG})"
    rows = results.rows(
        f"""SELECT t.*, reply, kept_files, state, setup_values, task_tools, programs, transcript
            FROM {chosen} AS t JOIN evidence USING (trial_id) JOIN transcripts USING (trial_id)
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
    """The overlay for a row of `variants`. No server is started."""
    return Overlay(Presentation.from_json(variant["advertised"]), Variant.stored(variant))


_BATCH = 500  # trials whose evidence is in memory at once


@dataclass(frozen=True)
class Regraded:
    """What became of one trial."""

    trial: Json  # its row of `trials` before
    status: str
    reason: str
    set_aside: bool = False  # the store lacks what its checks need, so a resume runs it again
    is_kept: bool = False  # it cannot be graded again, so it keeps its grade; `reason` says why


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
        as_judge = TrialJudge(self.judge) if self.judge else None
        self._graders = {task.id: grader(task, as_judge) for task in self.tasks}
        self._same_checks = {task.id: earlier_graders(task, as_judge) for task in self.tasks}
        self._criteria = {task.id: task.criteria() for task in self.tasks}
        trials = self._results.rows("""
            SELECT attempt_id, task, status, grader, calls,
                answer NOT NULL AND attempt_id IN (SELECT attempt_id FROM gradings) AS is_answered
            FROM trials WHERE status != 'unsupported' ORDER BY task, repeat, variant""")
        self._stale = [row for row in trials if row["task"] in self._tasks and self._is_stale(row)]

    def _is_stale(self, row: Json) -> bool:
        """Whether today's checks might grade the trial differently. Without an answer, only checks on calls apply."""
        if row["is_answered"] or row["grader"]:
            return bool(row["status"] == "error" or row["grader"] != self._graders[row["task"]])
        if row["status"] == "error":
            return bool(row["calls"]) and any(each.forbids_calls for each in self._criteria[row["task"]])
        return any(each.needs_no_answer for each in self._criteria[row["task"]])

    def refuse_other_graders(self) -> None:
        """Refuse to add trials if the checks or the judge have changed. A newer answer reader regrades by itself."""
        scored = (row for row in self._stale if row["status"] != "error" and row["grader"])
        changed = dict.fromkeys(row["task"] for row in scored if not self._has_same_checks(row))
        if changed:
            mend = "Restore them, or grade the stored trials again first, with evalkit regrade."
            mend += " To run again those that cannot be graded, add --set-aside."
            raise refusal(self.writer.study, (f"task {task}: check, or its judge" for task in changed), mend)

    def run(self, growing: Iterable[str] = ()) -> list[Regraded]:
        """Grade every trial whose grading failed, or used other checks or another judge.

        A trial that cannot be graded again keeps its grade. If its task is in `growing`, and so will get new trials, it
        is set aside instead.
        """
        self._may_set_aside = set(growing)
        if self._stale:
            run_async(self._run)
        if self.judge and self.judge.refusal:
            raise self.judge.refusal
        return self.done

    async def _run(self) -> None:
        if not self.judge:
            return await self._grade_all()
        claims = Claims(self.writer.folder, "grading")
        while not claims.take("judge"):  # two runs of a study must not both pay for the same gradings
            await anyio.sleep(0.2)
        try:
            self.__post_init__()  # the other run may have graded them meanwhile
            return await self._grade_all(claims)
        finally:
            claims.release("judge")

    async def _grade_all(self, claims: Claims | None = None) -> None:
        self._overlays = {row["variant"]: stored_overlay(row) for row in self._results.rows("FROM variants")}
        self._unstored: list[Json] = []
        try:
            async with open_budget(self.budget_usd, self.writer, self.run_id, claims=claims) as self._budget:
                for start in range(0, len(self._stale), _BATCH):
                    batch = [row["attempt_id"] for row in self._stale[start : start + _BATCH]]
                    rows = iter(stored_evidence(self._results, batch))
                    async with anyio.create_task_group() as workers:
                        for _ in range(_BATCH if self.judge and self.judge.batches else self.at_once):
                            workers.start_soon(self._work, rows)
                    self._store()
        finally:
            self._store()
            if self.judge:
                with anyio.CancelScope(shield=True):
                    await self.judge.assistant.aclose()

    async def _work(self, rows: Iterator[Json]) -> None:
        for row in rows:
            meter = self._budget.meter(work=row["attempt_id"])
            if (self.judge and self.judge.refusal) or (grading := await self._grading(row, meter)) is None:
                continue
            trial = {key: row[key] for key in ("trial_id", "task", "variant", "model", "repeat", "status")}
            if isinstance(grading, str):
                self.done.append(Regraded(trial, row["status"], redacted(grading), is_kept=True))
                continue
            place = {"attempt_id": row["attempt_id"], "trial_id": row["trial_id"], "run_id": self.run_id}
            self._unstored.append(storable(grading | place | {"graded_at": now()}))
            if grading.get("judge") or meter.has_used_batches:  # paid for, so it is stored at once
                self._store()
                meter.note_stored(grading["status"], grading["failure"])
            self.done.append(Regraded(trial, grading["status"], grading["reason"], grading["grader"] is None))

    async def _grading(self, row: Json, meter: TrialMeter) -> Json | str | None:
        """The trial's new grading, or a text that says why it keeps its grade, or None if there is nothing to do."""
        wanted, is_scored = self._graders[row["task"]], row["status"] != "error"
        try:
            task, overlay = as_it_ran(self._tasks[row["task"]], row, self._overlays[row["variant"]])
        except ValueError as error:
            return f"with its values, {error}"
        if not row["gradings"] or row["gradings"][0]["answer"] is None:
            return await self._grading_of_calls(task, overlay, row)
        for earlier in row["gradings"]:
            if earlier["grader"] == wanted and earlier["status"] != "error":  # the checks were restored
                return {key: earlier[key] for key in GRADING} | {"judge_cost_usd": None}
        first = row["gradings"][0]
        evidence = row | {"answer": first["answer"]}
        if missing := lacking(task, evidence):
            if row["turns"] and row["grader"] == wanted:
                return None  # today's checks already failed on this paid trial, so it waits for a fix
            why = f"the store lacks {missing}"
        else:
            judge = TrialJudge(self.judge, meter) if self.judge else None
            try:
                graded = await regrade(task, evidence, overlay, self.limits, judge)
                if is_scored and graded.result.status == "error":
                    return graded.result.reason
                return _columns(graded, row) | {"judge_cost_usd": judge and judge.cost_usd}
            except NeedsLiveWorld as error:
                why = str(error)
        if is_scored and task.id not in self._may_set_aside:
            return why
        if not is_scored and row["grader"] is None:  # it has been set aside already
            return None
        aside = blame(Event.CHECK_FAULT, f"it cannot be graded again: {why}")
        grading = await self._grading_of_calls(task, overlay, row, aside) or result_columns(aside) | {"grader": None}
        return grading | {"answer": first["answer"]}

    async def _grading_of_calls(
        self, task: Task, overlay: Overlay, row: Json, ending: Stop | None = None
    ) -> Json | None:
        """Grade a trial without an answer on its calls. An `error` gets no grader, so that a resume runs it again."""
        judge = TrialJudge(self.judge) if self.judge else None
        graded = await regrade_calls(task, row, overlay, self.limits, judge, ending)
        if graded.result.status != "error":
            return _columns(graded, row)
        return None if row["status"] == "error" else result_columns(graded.result) | {"grader": None}

    def _has_same_checks(self, row: Json) -> bool:
        return row["grader"] in self._same_checks[row["task"]]

    def _store(self) -> None:
        rows, self._unstored = self._unstored, []
        if rows:
            self.writer.add("regrades", rows)


def _columns(graded: Graded, row: Json) -> Json:
    """A trial's row of `regrades`. The measures that its driver and server made stay."""
    columns = result_columns(graded.result) | graded.columns()
    columns["metrics"] = dict(row["metrics"] or {}) | columns["metrics"] or None
    return {key: columns.get(key) for key in GRADING}


@dataclass(frozen=True)
class RegradeEnd:
    trials: list[Regraded]
    lost_tasks: list[str]  # no longer in the task files, so their trials keep their grades
    spent_usd: float  # by this regrade


def regrade_study(
    writer: StudyWriter, runs: Sequence[EarlierRun], last: StudySpec, given: StudySettings, *, set_aside: bool = False
) -> RegradeEnd:
    """Grade a study's stored trials again.

    `given` may set `judge`, `budget_usd`, `concurrency`, `tasks` and `data`. The study keeps the first two.
    """
    lasting = {key: getattr(given, key) for key in given.model_fields_set & {"judge", "budget_usd"}}
    spec = last.replace(**{"budget_usd": runs[-1].settings.budget_usd, **lasting})
    written = tasks_of_runs(runs, given, spec.folder)
    rows = stored_rows(writer.root, writer.study, "definitions")
    stored = {row["name"]: json.loads(row["parts"]) for row in rows if row["kind"] == "task"}
    tasks = [as_study_has_it(written[name], parts) for name, parts in stored.items() if name in written]
    if not tasks:
        raise EvalkitError(
            f"None of the tasks of study {writer.study} is in its task files. Say where they are: tasks=FILE."
        )
    changes = [change for task in tasks for change in differences("task", task.id, stored[task.id], task_parts(task))]
    if changes:
        raise refusal(writer.study, changes, "Only checks can be applied to stored trials. Restore the rest.")
    judge = judge_for(spec.judge, tasks, spec.folder)
    if given.judge:
        refuse_unused_judge(judge)
    if judge:
        refuse_unpriced(spec.budget_usd, judge.assistant, judge.name, "judge")
        judge.assistant.check_ready()

    create_store(writer.root)
    run_id, progress = uuid.uuid4().hex[:12], StoredProgress(writer.root, writer.study)
    if lasting:  # record them in a run that plans nothing new, where a resume finds them
        row = {**runs[-1].row, "run_id": run_id, "started_at": now(), "replaces": [], "spec": spec.to_json()}
        writer.add("runs", [row | provenance(spec, spec.arms[0], writer) | {"arguments": ["regrade"]}])
    before = spent_usd(writer, progress)
    with writer.reserving_space():
        regraded = Regrader(writer, run_id, tasks, spec.limits, judge, spec.budget_usd, given.concurrency or 8).run(
            task.id for task in tasks if set_aside
        )
    lost = [name for name in stored if name not in written]
    return RegradeEnd(regraded, lost, spent_usd(writer, progress) - before)
