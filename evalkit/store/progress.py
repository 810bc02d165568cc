"""What a study has finished and spent so far, in every process that writes to it."""

import threading
from collections import Counter, defaultdict
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from evalkit.store.disk import despite_vanishing
from evalkit.store.integrity import stem_of
from evalkit.store.reading import list_files, open_file, sound_one, stored_rows
from evalkit.store.schema import Row

__all__ = ["StoredProgress", "stored_rows"]

_COLUMNS = ["attempt_id", "trial_id", "run_id", "status", "grader", "cost_usd", "judge_cost_usd"]
_TIMES = ["finished_at", "graded_at"]


class _Answered(NamedTuple):
    """An attempt that must not be run again. Of a trial's, the least counts, as in outranked.sql."""

    is_ungraded: bool
    finished_at: datetime
    attempt_id: str


class StoredProgress:
    def __init__(self, root: Path, study: str) -> None:
        self._root, self._study = root, study
        self._lock = threading.RLock()  # the progress bar refreshes it from another thread
        self._stems: set[str] = set()  # of the files that are counted
        self._attempts: set[str] = set()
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

    def note(self, path: Path, row: Row) -> None:
        """Count an attempt that this process has just written, without reading it back."""
        with self._lock:
            self._stems.add(stem_of(path.name))
            self._count(row)

    def _read_new_files(self) -> None:
        """A compaction may make a new one meanwhile, so go on until there is none."""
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
        self._attempts.add(row["attempt_id"])
        trial, is_error = row["trial_id"], row["status"] == "error"
        if is_error:
            self.errors[trial] += 1
        if not is_error or row.get("grader") is not None:
            answered = _Answered(is_error, row.get("finished_at") or datetime.max, row["attempt_id"])
            self._answered[trial] = (*self._answered.get(trial, ()), answered)
            self._classify(trial)
        if costs := [cost for cost in (row.get("cost_usd"), row.get("judge_cost_usd")) if cost is not None]:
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
        if row["trial_id"] in self._answered:
            self._classify(row["trial_id"])

    def _classify(self, trial: str) -> None:
        """As finished or ungraded, by the latest grading of the attempt that counts. One set aside does not."""
        for is_ungraded, _, attempt_id in sorted(self._answered[trial]):
            if regrades := self._regrades.get(attempt_id):
                latest = regrades[max(regrades)]
                is_ungraded = latest["status"] == "error"
                if is_ungraded and latest["grader"] is None:
                    continue
            (self.ungraded if is_ungraded else self.finished).add(trial)
            (self.finished if is_ungraded else self.ungraded).discard(trial)
            return
        self.finished.discard(trial)
        self.ungraded.discard(trial)
