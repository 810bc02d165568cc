"""The tasks of a run: a suite's, or those that recorded calls belong to."""

import json
from dataclasses import dataclass
from pathlib import Path

from evalkit.config.settings import StudySettings
from evalkit.drivers.recordings import Recording, console_recording, find_logs, study_recordings
from evalkit.errors import EvalkitError
from evalkit.paths import user_path
from evalkit.tasks import Selection, Task, load_tasks
from evalkit.tasks.inputs import find_inputs


@dataclass(frozen=True)
class Workload:
    tasks: list[Task]
    repeats: int
    recordings: dict[str, list[Recording]] | None = None
    sources: tuple[Path, ...] = ()  # of the recordings

    @property
    def private_paths(self) -> set[Path]:
        return {*self.sources, *(path for task in self.tasks for path in task.private_paths())}


def load_workload(settings: StudySettings, root: Path) -> Workload:
    if settings.replay.study:
        return _from_study(settings, user_path(settings.replay.results or root))
    if settings.replay.recording:
        return _from_logs(settings)
    return Workload(_tasks(settings.tasks, settings.select, settings.data), settings.repeats or 1)


def _tasks(sources: list[str] | None, selection: Selection, data: str | None) -> list[Task]:
    return load_tasks(["core"] if sources is None else sources, selection, user_path(data) if data else None)


def _from_study(settings: StudySettings, store: Path) -> Workload:
    from evalkit.store.results import load

    results = load(store, settings.replay.study)
    recordings = study_recordings(results, settings.replay.variant)
    # The tasks are loaded for their files, from wherever the recorded study's runs had them.
    configs = [json.loads(row["config"]) for row in results.rows("SELECT config FROM runs")]
    sources = {(tuple(settings.tasks or run["tasks"] or ["core"]), settings.data or run["data"]) for run in configs}
    loaded = {
        task.id: task
        for names, data in sorted(sources, key=str)
        for task in _tasks([*names], Selection(slow=True), data)
    }
    lost = [name for name in recordings if name not in loaded]
    if lost and (not settings.tasks or len(lost) == len(recordings)):
        raise EvalkitError(f"replay.study: cannot find the recorded tasks {', '.join(lost[:10])}. Give their tasks=.")
    tasks = settings.select.model_copy(update={"slow": True}).apply(
        [loaded[name] for name in recordings if name in loaded]
    )
    stored = {row["name"]: json.loads(row["parts"]) for row in results.rows("FROM definitions WHERE kind = 'task'")}
    for task in tasks:
        for part, value in task.parts().items():
            if part.startswith("file ") and stored[task.id].get(part) != value:
                raise EvalkitError(f"Task {task.id}: {part} has changed since the calls were recorded. Restore it.")
    repeats = settings.repeats or max(len(recordings[task.id]) for task in tasks)
    return Workload(tasks, repeats, {task.id: recordings[task.id] for task in tasks}, (store,))


def _from_logs(settings: StudySettings) -> Workload:
    if settings.tasks:
        raise EvalkitError("replay.recording brings its own calls, so tasks= has no use. Give data with replay.files=.")
    inputs = find_inputs([*settings.replay.files], Path.cwd())
    logs = list(dict.fromkeys(log for source in settings.replay.recording for log in find_logs(source)))
    recordings: dict[str, list[Recording]] = {}
    for log in logs:
        name = log.parents[1].name if log.parent.name == "capture" else log.stem
        if recording := console_recording(log):
            recordings[f"{name}-{len(recordings) + 1}" if name in recordings else name] = [recording]
    if not recordings:
        raise EvalkitError(f"replay.recording: {', '.join(settings.replay.recording)} holds no tool_call event.")
    tasks = [Task(id=name, prompt="Calls that Console recorded in real use.", inputs=inputs) for name in recordings]
    return Workload(settings.select.apply(tasks), settings.repeats or 1, recordings, tuple(logs))
