"""What a study holds so far, as a run reads it without DuckDB: its settings, its finished trials and their costs."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from evalkit.store.files import Damaged, list_files, open_file, sound_files, sound_one, stem_of
from evalkit.store.folders import DAMAGED, study_folder
from evalkit.store.repeats import further_repeats, is_answered
from evalkit.store.schema import Row
from evalkit.store.spending import balances
from evalkit.store.upgrade import in_todays_schema
from evalkit.support.disk import despite_vanishing, names_in

_COLUMNS = ["attempt_id", "trial_id", "run_id", "status", "grader", "cost_usd", "judge_cost_usd", "reused_from"]
_TIMES = ["finished_at", "graded_at"]


class _Answered(NamedTuple):
    """An attempt that must not be run again. Among a trial's, the first in sort order counts, as in outranked.sql."""

    is_ungraded: bool
    finished_at: datetime
    attempt_id: str


class StoredProgress:
    """What a study has finished and spent so far, in every process that writes to it."""

    def __init__(self, root: Path, study: str) -> None:
        self._root, self._study = root, study
        self._lock = threading.RLock()  # the progress bar refreshes it from another thread
        self._stems: set[str] = set()  # of the files that are counted
        self._further = further_repeats(root, study)
        self._attempts: dict[str, str] = {}  # the trial of each
        self._answered: dict[str, tuple[_Answered, ...]] = {}  # by trial
        self._regrades: defaultdict[str, dict[datetime, Row]] = defaultdict(dict)  # by attempt and time
        self.finished: set[str] = set()
        self.ungraded: set[str] = set()  # ran to their answer, and only their grading failed
        self.errors: Counter[str] = Counter()
        self.cost_by_run: defaultdict[str, float] = defaultdict(float)
        self.costliest = 0.0
        self.priced_trials = 0  # finished ones whose cost is known; a script's is not
        self.priced_usd = 0.0
        self.refresh()

    def __len__(self) -> int:
        return len(self._attempts)

    def refresh(self) -> None:
        with self._lock:
            despite_vanishing(self._read_new_files)

    def note(self, path: Path, rows: Iterable[Row]) -> None:
        """Count attempts that this process has just written, without reading them back."""
        with self._lock:
            self._stems.add(stem_of(path.name))
            for row in rows:
                self._count(row)

    def _read_new_files(self) -> None:
        """Read files until no new one appears, since a compaction may add one meanwhile."""
        for table, count in (("attempts", self._count), ("regrades", self._count_regrade)):
            while new := list_files(self._root, self._study, table, known=self._stems):
                for stem, paths in new.items():
                    file = open_file(sound_one(self._root, self._study, paths))
                    for row in file.read([*_COLUMNS, *_TIMES], use_threads=False).to_pylist():
                        count(row)
                    self._stems.add(stem)

    def _count(self, row: Row) -> None:
        if row["attempt_id"] in self._attempts:
            return
        further, is_error = self._further.get(row["attempt_id"]), row["status"] == "error"
        trial = self._attempts[row["attempt_id"]] = further.trial_id if further else row["trial_id"]
        if is_error:
            self.errors[trial] += 1
        if is_answered(row):
            answered = _Answered(is_error, row.get("finished_at") or datetime.max, row["attempt_id"])
            self._answered[trial] = (*self._answered.get(trial, ()), answered)
            self._classify(trial)
        costs = [cost for cost in (row.get("cost_usd"), row.get("judge_cost_usd")) if cost is not None]
        if costs and not row.get("reused_from"):
            self.cost_by_run[row["run_id"]] += sum(costs)
            self.costliest = max(self.costliest, sum(costs))
            if not is_error:
                self.priced_trials += 1
                self.priced_usd += sum(costs)

    def _count_regrade(self, row: Row) -> None:
        regrades = self._regrades[row["attempt_id"]]
        if row["judge_cost_usd"] and row["graded_at"] not in regrades:
            self.cost_by_run[row["run_id"]] += row["judge_cost_usd"]
        regrades[row["graded_at"]] = row
        if (trial := self._attempts.get(row["attempt_id"])) is None:
            return
        known = self._answered.get(trial, ())
        if is_answered(row) and all(each.attempt_id != row["attempt_id"] for each in known):
            # An error that a regrade has scored, for a forbidden call.
            self._answered[trial] = (*known, _Answered(True, row["graded_at"], row["attempt_id"]))
        if trial in self._answered:
            self._classify(trial)

    def _classify(self, trial: str) -> None:
        """File a trial as finished or ungraded, by the latest grading of the attempt that counts."""
        for is_ungraded, _, attempt_id in sorted(self._answered[trial]):
            if regrades := self._regrades.get(attempt_id):
                latest = regrades[max(regrades)]
                is_ungraded = latest["status"] == "error"
                if not is_answered(latest):
                    continue  # set aside
            (self.ungraded if is_ungraded else self.finished).add(trial)
            (self.finished if is_ungraded else self.ungraded).discard(trial)
            return
        self.finished.discard(trial)
        self.ungraded.discard(trial)


def stored_rows(root: Path, study: str, table: str) -> list[dict[str, Any]]:
    """The rows of a table of settings, oldest first. A study without rows in `runs` is new."""

    def read() -> list[dict[str, Any]]:
        parts = [open_file(path).read(use_threads=False) for path in sound_files(root, study, table)]
        return [row for part in parts for row in in_todays_schema(part, table).to_pylist()]

    rows = despite_vanishing(read)
    if table in ("runs", "definitions") and has_lost(root, study, table):
        raise Damaged(lost_settings_message(root, study, table))
    return rows


def has_lost(root: Path, study: str, table: str) -> bool:
    """Whether a repair could not restore one of the table's files, or trials are left with no run at all."""
    set_aside = {stem_of(name) for name in names_in(study_folder(root, study) / DAMAGED / table)}
    has_run = table == "runs" and bool(list_files(root, study, "attempts") or balances(root, study))
    stems = list_files(root, study, table).keys()  # listed last, since a run is stored before its trials
    return bool(set_aside - stems) or (has_run and not stems)


def lost_settings_message(root: Path, study: str, table: str) -> str:
    return (
        f"Study {study} has lost settings from {study_folder(root, study) / table}, so no trial can be added to it. "
        "Its trials can still be queried. Put the files back from a backup, or start a study under another name."
    )
