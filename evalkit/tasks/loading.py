"""Task files: finding them by the config keys `tasks` and `data`, loading them, and their JSON Schema."""

import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.json_schema import GenerateJsonSchema

from evalkit.errors import EvalkitError, explain, suggest
from evalkit.privacy import Privacy
from evalkit.support.files import read_text
from evalkit.support.json_data import Json, layered
from evalkit.support.paths import project_path, search_folders
from evalkit.support.strict import Strict
from evalkit.support.yaml_files import read_yaml
from evalkit.tasks.fields import Phrases, listed
from evalkit.tasks.inputs import visible_files
from evalkit.tasks.mapping import TableMapping
from evalkit.tasks.selection import Selection
from evalkit.tasks.tables import table_format
from evalkit.tasks.task import Task, TaskServer, WrittenTask

YAML_SUFFIXES = (".yaml", ".yml")


class Include(Strict):
    """Other task files or folders, as part of this suite."""

    include: Phrases = Field(description="Paths relative to this file.")


class Suite(Strict):
    """Tasks that have some keys in common. A task's own mocks come first, and its own setup last."""

    tasks: list[WrittenTask]
    setup: Phrases = Field([])
    teardown: Phrases = Field([])
    state: str | None = None
    server: TaskServer | None = None
    only: Phrases = Field([])
    mocks: Any = None


def _with_shared_keys(task: Any, suite: Json) -> Any:
    if not isinstance(task, dict):
        return task
    shared = {key: value for key, value in suite.items() if key != "tasks"}
    if any(isinstance(check, dict) and "first_call" in check for check in listed(task.get("check"))):
        shared = {key: value for key, value in shared.items() if key not in ("mocks", "state")}  # nothing executes
    merged = layered(shared, task)
    for key, order in {"setup": (shared, task), "teardown": (task, shared), "mocks": (task, shared)}.items():
        if key in shared:
            merged[key] = [item for source in order for item in listed(source.get(key))]
    return merged


def load_tasks(
    sources: list[str], selection: Selection | None = None, data: Path | None = None, project: Path = Path()
) -> list[Task]:
    """Each source is a suite's name, a file or a folder. `data` is where a table mapping finds its table."""
    loader = _Loader(data and project_path(data, project).absolute())
    try:
        tasks = [task for source in sources for task in loader.load(locate(source, project))]
    except OSError as error:
        raise EvalkitError(f"{error.filename}: cannot be read ({error.strerror}).") from None
    if not tasks:
        raise EvalkitError(f"No tasks in {', '.join(sources) or 'tasks=[]'}. `evalkit init` writes an example.")
    if data and not loader.found_mapping:
        raise EvalkitError(f"data={data} is only read by a table mapping, and {', '.join(sources)} has none.")
    _refuse_duplicate_ids(tasks)
    admit_files(tasks, project)
    return (selection or Selection()).apply(tasks)


def suites(project: Path = Path()) -> dict[str, Path]:
    """The suites that can be named: the user's own, then the shipped ones."""
    found: dict[str, Path] = {}
    for folder in search_folders("experiments/suites", project):
        for path in sorted(folder.iterdir()):
            if path.is_dir() and _yaml_files(path):
                found.setdefault(path.name, path)
            elif path.suffix.lower() in YAML_SUFFIXES:
                found.setdefault(path.stem, path)
    return found


def locate(source: str, project: Path) -> Path:
    """The file or folder that a value of `tasks` stands for."""
    path = project_path(source, project)
    named = {} if "/" in source else suites(project)
    if source in named:
        if path.is_dir() and _yaml_files(path) and not path.samefile(named[source]):
            mend = f"Write tasks=./{source} for the folder, or tasks={named[source]} for the suite"
            raise EvalkitError(f"tasks={source} is both a suite and a folder here. {mend}.")
        return named[source]
    if not source or not path.exists():
        nearby = [str(other) for other in path.parent.iterdir()] if path.suffix and path.parent.is_dir() else []
        raise EvalkitError(
            f"tasks={source}: no such suite, file or folder. {suggest(source, nearby or suites(project))}"
        )
    return path


def _yaml_files(folder: Path) -> list[Path]:
    return [path for path in visible_files(folder) if path.suffix.lower() in YAML_SUFFIXES]


def _is_table(path: Path) -> bool:
    if path.suffix.lower() != ".json":
        return table_format(path) is not None
    return not re.search(r"""\b(check|include)["']?\s*:""", read_text(path))  # a task file may be JSON too


class _Loader:
    def __init__(self, data: Path | None) -> None:
        self.data = data
        self.found_mapping = False
        self._seen: set[Path] = set()  # a file named twice is loaded once

    def load(self, path: Path) -> list[Task]:
        if path.resolve() in self._seen:
            return []
        self._seen.add(path.resolve())
        return self._folder(path) if path.is_dir() else self._file(path)

    def _folder(self, folder: Path) -> list[Task]:
        tasks, faults = [], {}
        for path in _yaml_files(folder):
            try:
                tasks += self.load(path)
            except EvalkitError as error:
                faults[path.resolve()] = error
        given = {file.source for task in tasks for file in task.inputs}  # a task's data may be YAML too
        given |= {path for task in tasks if task.mocks for path in task.sources[1:]}  # and so are its mock files
        for path, fault in faults.items():
            if path not in given:
                raise fault
        return [replace(task, sources=(*task.sources, folder.resolve())) for task in tasks]

    def _file(self, path: Path) -> list[Task]:
        if _is_table(path):
            raise EvalkitError(
                f"{path} is a table, so it needs a mapping of its columns. Save this as mapping.yaml, with your "
                'columns\' names: {task: {prompt: "{{question}}", check: {equals: "{{answer}}"}}}, '
                f"and run with tasks=mapping.yaml data={path}"
            )
        content = read_yaml(path, literals=True)
        keys = content.keys() if isinstance(content, dict) else set()
        try:
            if "include" in keys:
                others = Include.model_validate(content).include
                return [task for other in others for task in self.load(path.parent / other)]
            if "task" in keys or "table" in keys:
                self.found_mapping = True
                return TableMapping.model_validate(content).tasks(path, self.data)
            if "tasks" in keys:
                Suite.model_validate(content | {"tasks": []})
                content = [_with_shared_keys(task, content) for task in listed(content["tasks"])]
        except ValidationError as error:
            raise EvalkitError(f"{path}: {explain(error)}") from None
        if not content:
            raise EvalkitError(f"No tasks in {path}. `evalkit init` writes an example.")
        tasks, sources = [], (path.resolve(),)
        for number, entry in enumerate(content if isinstance(content, list) else [content], start=1):
            name = entry.get("id", number) if isinstance(entry, dict) else number
            tasks.append(Task.build(entry, f"{path}, task {name}", sources, path.parent, path.parent))
        return tasks


def _refuse_duplicate_ids(tasks: list[Task]) -> None:
    first: dict[str, Task] = {}
    for task in tasks:
        if first.setdefault(task.id, task) is not task:
            raise EvalkitError(f"Duplicate task id {task.id!r}: {first[task.id].origin} and {task.origin}. Rename one.")


def admit_files(tasks: list[Task], project: Path) -> None:
    """Raise if a task would give the agent something private."""
    if given := {(file.source, file.folder): task for task in reversed(tasks) for file in task.inputs}:
        privacy = Privacy.of({path for task in tasks for path in task.private_paths()}, project)
        for (source, folder), task in given.items():
            privacy.admit(source, f"{task.origin}: files", folder)


class _WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def task_schema() -> str:
    """The JSON Schema of task files, for editors."""
    adapter: TypeAdapter[object] = TypeAdapter(WrittenTask | list[WrittenTask] | Suite | TableMapping | Include)
    schema = adapter.json_schema(schema_generator=_WithoutFieldTitles)
    heading = {"$schema": GenerateJsonSchema.schema_dialect, "title": "evalkit task file"}
    return json.dumps(heading | schema, indent=2) + "\n"
