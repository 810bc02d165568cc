"""The tasks of a run: a suite's, or those that recorded calls belong to."""

import json
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from evalkit.calls import Outcome, RecordedCall, Recording
from evalkit.errors import EvalkitError, suggest
from evalkit.privacy import Privacy
from evalkit.servers.console.logs import find_logs, read_log
from evalkit.study.earlier import EarlierRun
from evalkit.study.spec import StudySettings, StudySpec
from evalkit.support.components import shipped_preset
from evalkit.support.paths import project_path
from evalkit.support.placeholders import as_template
from evalkit.tasks import Selection, Task, load_tasks
from evalkit.tasks.inputs import find_inputs
from evalkit.trial.evidence import stored_values

if TYPE_CHECKING:
    from evalkit.store.results import Results


def study_recordings(results: "Results", variant: str | None) -> dict[str, list[Recording]]:
    """The calls of one variant's finished trials, by task. The default is the study's baseline."""
    labels = [row["variant"] for row in results.rows("SELECT variant FROM variants")]
    variant = variant or results.rows("SELECT last(baseline ORDER BY started_at) AS label FROM runs")[0]["label"]
    if variant not in labels:
        raise EvalkitError(f"replay.variant: the study has no variant {variant!r}. {suggest(str(variant), labels)}")
    query = """SELECT calls.task, trial_id, tool, arguments, output, outcome, setup_values
               FROM calls JOIN trials USING (trial_id) JOIN evidence USING (trial_id)
               WHERE trials.variant = ? AND status != 'error' AND NOT trials.recheck
               ORDER BY calls.task, calls.repeat, trial_id, step"""
    trials: dict[str, dict[str, Recording]] = defaultdict(lambda: defaultdict(list))
    for row in results.rows(query, [variant]):
        outcome, arguments = Outcome(row["outcome"]), row["arguments"]
        with suppress(ValueError):
            arguments = parsed if isinstance(parsed := json.loads(arguments), dict | str) else arguments
        output = None if outcome is Outcome.UNANSWERED else row["output"]
        arguments, output = as_template([arguments, output], stored_values(row))  # a replay's setup gives new ones
        trials[row["task"]][row["trial_id"]].append(RecordedCall(row["tool"], arguments, output, outcome))
    if not trials:
        raise EvalkitError(f"replay.study: variant {variant} of that study made no calls.")
    return {task: list(repeats.values()) for task, repeats in trials.items()}


@dataclass(frozen=True)
class Workload:
    tasks: list[Task]
    repeats: int
    recordings: dict[str, list[Recording]] | None = None
    sources: tuple[Path, ...] = ()  # further files that trials may not read

    @property
    def private_paths(self) -> set[Path]:
        return {*self.sources, *(path for task in self.tasks for path in task.private_paths())}


def load_workload(spec: StudySpec, root: Path) -> Workload:
    if spec.replay.study:
        return _from_study(spec, project_path(spec.replay.results or root, spec.folder))
    if spec.replay.recording:
        return _from_logs(spec)
    fitting = [shipped_preset("server", name)["_target_"] for name in ("console", "none", "shell")]
    for arm in spec.arms:
        if spec.tasks is None and arm.server.target not in fitting:
            raise EvalkitError(f"server={arm.server.name} needs tasks=FILE: the default tasks are for Console.")
    loaded = _tasks(spec.tasks, spec.data, spec.folder)
    _refuse_unknown_scorecard_tags(spec, loaded)
    answers = {path for task in loaded for path in task.private_paths()}  # those of held-out tasks too
    return Workload(spec.select.apply(loaded), spec.repeats or 1, sources=tuple(answers))


def _refuse_unknown_scorecard_tags(spec: StudySpec, tasks: list[Task]) -> None:
    """`tasks` are all those of the suites, since `select` may rightly leave a row without any."""
    known = {tag for task in tasks for tag in task.tags}
    for question, row in spec.scorecard.items():
        for key, tags in {"tags": row.tags, "unless": row.unless}.items():
            if tag := next((tag for tag in tags if tag not in known), None):
                raise EvalkitError(f"scorecard.{question}.{key}: no task has the tag {tag!r}. {suggest(tag, known)}")


def _tasks(sources: list[str] | None, data: str | None, folder: Path) -> list[Task]:
    return load_tasks(
        ["core"] if sources is None else sources, Selection(slow=True), Path(data) if data else None, folder
    )


def _from_study(spec: StudySpec, store: Path) -> Workload:
    from evalkit.store.results import load

    results = load(store, spec.replay.study)
    recordings = study_recordings(results, spec.replay.variant)
    # The tasks are loaded for their files.
    loaded = tasks_of_runs([EarlierRun(row, results.root) for row in results.rows("FROM runs")], spec, spec.folder)
    lost = [name for name in recordings if name not in loaded]
    if lost and (not spec.tasks or len(lost) == len(recordings)):
        raise EvalkitError(f"replay.study: cannot find the recorded tasks {', '.join(lost[:10])}. Add tasks=FILE.")
    tasks = spec.select.model_copy(update={"slow": True}).apply([loaded[name] for name in recordings if name in loaded])
    stored = {row["name"]: json.loads(row["parts"]) for row in results.rows("FROM definitions WHERE kind = 'task'")}
    for task in tasks:
        for part, value in task.parts().items():
            if part.startswith("file ") and stored[task.id].get(part, value) != value:
                raise EvalkitError(f"Task {task.id}: {part} has changed since the calls were recorded. Restore it.")
    tasks = [replace(task, checks=[]) for task in tasks]  # the calls are a model's, which was graded on them then
    repeats = spec.repeats or max(len(recordings[task.id]) for task in tasks)
    return Workload(tasks, repeats, {task.id: recordings[task.id] for task in tasks}, (store,))


def tasks_of_runs(runs: Sequence[EarlierRun], given: StudySettings, folder: Path) -> dict[str, Task]:
    """The runs' tasks by id, read afresh from their files. `given` may override where `tasks` and `data` are."""
    earlier = (run.settings_seen_from(folder) for run in runs)
    sources = [(tuple(given.tasks or each.tasks or ["core"]), given.data or each.data) for each in earlier]
    return {task.id: task for names, data in dict.fromkeys(sources) for task in _tasks([*names], data, folder)}


def _from_logs(spec: StudySpec) -> Workload:
    if spec.tasks:
        raise EvalkitError("replay.recording brings its own calls, so leave out tasks=. Give data with replay.files=.")
    inputs = find_inputs([*spec.replay.files], spec.folder)
    logs = list(dict.fromkeys(log for source in spec.replay.recording for log in find_logs(source, spec.folder)))
    recordings: dict[str, list[Recording]] = {}
    for log in logs:
        name = log.parents[1].name if log.parent.name == "capture" else log.stem
        if recording := read_log(log):
            recordings[f"{name}-{len(recordings) + 1}" if name in recordings else name] = [recording]
    if not recordings:
        raise EvalkitError(f"replay.recording: {', '.join(spec.replay.recording)} holds no tool_call event.")
    tasks = [Task(id=name, prompt="Calls that Console recorded in real use.", inputs=inputs) for name in recordings]
    privacy = Privacy.of(logs, spec.folder)
    for file in inputs:
        privacy.admit(file.source, "replay.files", file.folder)
    return Workload(spec.select.apply(tasks), spec.repeats or 1, recordings, tuple(logs))
