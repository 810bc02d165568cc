"""Applying mended checks, or another judge, to a study's stored trials."""

import json
import uuid
from collections.abc import Sequence
from dataclasses import dataclass

from evalkit.errors import EvalkitError
from evalkit.store.progress import StoredProgress, stored_rows
from evalkit.store.writer import StudyWriter, create_store
from evalkit.study.budget import spent_usd
from evalkit.study.definitions import differences, refusal, task_parts
from evalkit.study.earlier import EarlierRun, keep_files_of_format_1
from evalkit.study.judge import judge_for, refuse_unused_judge
from evalkit.study.provenance import now, provenance
from evalkit.study.regrading import Regraded, Regrader
from evalkit.study.spec import StudySettings, StudySpec
from evalkit.study.workload import tasks_of_runs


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
