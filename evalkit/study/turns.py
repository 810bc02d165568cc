"""Trials that may share a backend run one at a time. This decides which those are, and makes them wait."""

import fcntl
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from pathlib import Path

import anyio

from evalkit.blame import Incident
from evalkit.limits import Limits
from evalkit.sandbox.workspace import scratch_folder
from evalkit.study.plan import Plan
from evalkit.support.json_data import Json, digest
from evalkit.support.placeholders import TRIAL, names_in
from evalkit.tasks import Task
from evalkit.trial.arm import Subject
from evalkit.trial.setup import Place, set_up
from evalkit.variants.overlay import Overlay

_RETRY_SECONDS = 0.005


class Turns:
    """A lock on a project's backend, which also holds between two runs on one host."""

    def __init__(self, project: Path) -> None:
        self._file = scratch_folder("locks") / f"backend-{digest(str(project.resolve()))[:16]}"
        self._queue = anyio.Lock()  # keeps later trials from overtaking one that waits to run alone

    @asynccontextmanager
    async def take(self, *, alone: bool) -> AsyncIterator[None]:
        """Hold the lock, alone or shared. Trials with their own piece of the backend share it."""
        with self._file.open("w") as lock:
            async with self._queue:
                while True:
                    try:
                        fcntl.flock(lock, (fcntl.LOCK_EX if alone else fcntl.LOCK_SH) | fcntl.LOCK_NB)
                        break
                    except BlockingIOError:
                        await anyio.sleep(_RETRY_SECONDS)
            yield

    def of(self, subject: Subject, task: Task) -> AbstractAsyncContextManager[None]:
        """The lock that a trial of this task must hold, or an empty context if it needs none."""
        if task.id in subject.takes_turns:
            return self.take(alone=True)
        backend = subject.server.backend()
        can_be_reset = backend.overlap is None and (backend.is_shared or backend.is_reachable)
        return self.take(alone=False) if can_be_reset and task.executes else nullcontext()


def may_share(subject: Subject, task: Task, tools: Sequence[Json] = ()) -> bool:
    """Whether the settings suggest that two trials of the task could interfere. `tools` are the server's."""
    backend = subject.server.backend()
    if not (task.executes or task.has_commands):
        return False
    if backend.overlap is not None:
        return not backend.overlap
    names = _piece(subject, task)
    if TRIAL in names or (names and TRIAL in names_in(task.setup)):
        return False
    is_written_to = backend.is_named and not all(map(_is_read_only, tools))
    return backend.is_shared or (backend.is_reachable and (task.has_commands or is_written_to))


async def settle_turns(plan: Plan, *, try_setups: bool) -> None:
    """Fill in each subject's `takes_turns`: the tasks whose trials must run one at a time.

    A setup without `{trial}` may still make a new piece of the backend each time. Running it twice shows whether it
    does.
    """
    turns, is_new = Turns(plan.spec.folder), dict[str, bool]()
    if not any(task.executes for task in plan.tasks):
        return
    for subject in plan.subjects:
        subject.takes_turns = set()
        for task in (task for task in plan.tasks if may_share(subject, task, subject.advertised.tools)):
            names = sorted(_piece(subject, task))
            key = digest([task.setup, task.state, task.teardown, str(task.folder.path), names])
            is_open = bool(names and task.setup) and subject.server.backend().overlap is None
            if try_setups and is_open and key not in is_new:
                async with turns.take(alone=True):
                    is_new[key] = await _makes_new_pieces(subject, task, names, plan.spec.limits)
            if not (is_open and is_new.get(key)):
                subject.takes_turns.add(task.id)


def backend_notes(subjects: Sequence[Subject], tasks: Sequence[Task]) -> Iterator[str]:
    """Notes on which tools will really execute, and on which trials run one at a time."""
    writing = {tool for subject in subjects for tool in _writing_tools(subject, tasks)}
    if writing:
        has_own = any(task.server and task.executes for task in tasks)
        more = ", and any that a task's own server settings add" if has_own else ""
        yield f"these tools are not marked read-only, and will really execute: {', '.join(sorted(writing))}{more}."
    unasked = [subject for subject in subjects if subject.server.backend().overlap is None]
    if waiting := {name for subject in unasked for name in subject.takes_turns}:
        whose = "trials" if len(waiting) == len(tasks) else f"the trials of {len(waiting)} of the tasks"
        yield (
            f"{whose} may share a backend, so they run one at a time. To overlap them, give each its own piece "
            "with {trial}; if they share nothing, give server.overlap=true."
        )


def _piece(subject: Subject, task: Task) -> set[str]:
    """The placeholders that can point the agent or the server to a piece of the backend."""
    return task.pointing_placeholders | subject.server.backend().placeholders


async def _makes_new_pieces(subject: Subject, task: Task, names: Sequence[str], limits: Limits) -> bool:
    """Whether a second setup gives different values, and leaves the state of the first one intact."""

    async def words_of_state(place: Place) -> set[str]:
        return set(re.findall(r"\w+", (await place.shell.run(task.state, reads="")).output)) if task.state else set()

    try:
        async with set_up(task, subject, limits, []) as first:
            made = await words_of_state(first) & await words_of_state(first)  # without what changes by itself
            async with set_up(task, subject, limits, []) as second:
                differs = any(first.values.get(name) != second.values.get(name) for name in names)
                left = await words_of_state(first)
            return differs and made <= left & await words_of_state(first)
    except* Incident:
        pass
    return False


def _writing_tools(subject: Subject, tasks: Sequence[Task]) -> Iterator[str]:
    backend = subject.server.backend()
    if not (backend.is_shared or backend.is_reachable):
        return
    tasks = [task for task in tasks if task.executes]
    for name in Overlay(subject.advertised, subject.variant).server_names.values():
        if not _is_read_only(subject.advertised.tool(name) or {}) and any(_executes(task, name) for task in tasks):
            yield name


def _executes(task: Task, tool: str) -> bool:
    is_in_history = any(turn.call == tool for turn in task.live_turns)
    if (task.ends_at_first_call and not is_in_history) or tool not in (task.only or [tool]):
        return False
    rules = task.mocks.get(tool, [])
    return not (rules and all(rule.answers for rule in rules) and any(not (rule.when or rule.times) for rule in rules))


def _is_read_only(tool: Json) -> bool:
    return (tool.get("annotations") or {}).get("readOnlyHint") is True
