"""Renumbering trials after a merge, so that those which ran independently in two stores count as further repeats.

Both stores gave such a trial the same id and repeat. The first to finish keeps them, and the other gets the lowest free
repeat of its task. If two runs of one store raced for a trial, only the first counts.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import count
from pathlib import Path
from typing import NamedTuple

from evalkit.store.files import open_file, sound_files
from evalkit.store.folders import trial_id
from evalkit.store.schema import ARM, Row
from evalkit.store.upgrade import origin_of
from evalkit.support.disk import despite_vanishing

_COLUMNS = {
    "runs": ["run_id", "origin", "config"],
    "regrades": ["attempt_id", "graded_at", "status", "grader"],
    "attempts": ["attempt_id", "trial_id", "run_id", *ARM, "task", "repeat", "status", "grader", "finished_at"],
}


class Repeat(NamedTuple):
    trial_id: str
    repeat: int


def further_repeats(root: Path, study: str) -> dict[str, Repeat]:
    """The new repeat of each attempt that is renumbered, by `attempt_id`."""

    def read(table: str) -> list[Row]:
        return despite_vanishing(partial(_read, root, study, table))

    origins = {run["run_id"]: origin_of(run) for run in read("runs")}
    if len(set(origins.values())) < 2:
        return {}
    regrades = {row["attempt_id"]: row for row in sorted(read("regrades"), key=lambda row: row["graded_at"])}
    cells: defaultdict[tuple[str, ...], list[Row]] = defaultdict(list)  # the attempts of one arm at one task
    for attempt in read("attempts"):
        cells[tuple(attempt[name] for name in (*ARM, "task"))].append(attempt)
    return {id_: repeat for cell in cells.values() for id_, repeat in _renumber(study, cell, origins, regrades)}


def _renumber(
    study: str, attempts: list[Row], origins: dict[str, str], regrades: dict[str, Row]
) -> Iterator[tuple[str, Repeat]]:
    """The new repeats of one arm's attempts at one task. A trial with only errors gets none."""
    trials: defaultdict[tuple[str, str | None], list[Row]] = defaultdict(list)
    answered: dict[tuple[str, str | None], Row] = {}  # each trial's first answer, the earliest first
    for attempt in sorted(attempts, key=lambda row: (row["finished_at"] or datetime.max, row["attempt_id"])):
        trials[trial := (attempt["trial_id"], origins.get(attempt["run_id"]))].append(attempt)
        if is_answered(regrades.get(attempt["attempt_id"], attempt)):
            answered.setdefault(trial, attempt)
    taken = {attempt["repeat"] for attempt in answered.values()}
    free = (repeat for repeat in count() if repeat not in taken)
    free_of_rechecks = (repeat for repeat in count(-1, -1) if repeat not in taken)
    first_origins: dict[str, str | None] = {}
    for (stored_id, origin), first in answered.items():
        if first_origins.setdefault(stored_id, origin) != origin:
            repeat = next(free if first["repeat"] >= 0 else free_of_rechecks)
            new = Repeat(trial_id(study, {name: first[name] for name in ARM}, first["task"], repeat), repeat)
            yield from ((attempt["attempt_id"], new) for attempt in trials[stored_id, origin])


def is_answered(grading: Row) -> bool:
    """Whether an attempt with this grading need not run again: it was scored, or only its grading failed."""
    return grading["status"] != "error" or grading.get("grader") is not None


def _read(root: Path, study: str, table: str) -> list[Row]:
    files = map(open_file, sound_files(root, study, table))
    return [row for file in files for row in file.read(_COLUMNS[table], use_threads=False).to_pylist()]
