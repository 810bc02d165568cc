"""What a study has finished and spent so far, in every process that writes to it."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow.parquet as pq

from evalkit.store.folders import study_folder, table_files
from evalkit.store.integrity import refuse_damaged
from evalkit.store.writer import Row

_COLUMNS = ["attempt_id", "trial_id", "status", "cost_usd", "run_id", "grader", "judge_cost_usd", "finished_at"]


def read_rows(path: Path, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    refuse_damaged([path])
    with pq.ParquetFile(path) as file:
        rows: list[dict[str, Any]] = file.read(columns, use_threads=False).to_pylist()
    return rows


def stored_rows(root: Path, study: str, table: str) -> list[dict[str, Any]]:
    """One of the small tables that are never compacted, oldest file first."""
    return [row for path in table_files(root, study, table) for row in read_rows(path)]


class _Answered(NamedTuple):
    """An attempt that must not be run again. Of a trial's, the least counts, as in outranked.sql."""

    is_ungraded: bool
    finished_at: datetime
    attempt_id: str


class StoredProgress:
    def __init__(self, root: Path, study: str) -> None:
        self._folder = study_folder(root, study)
        self._lock = threading.RLock()  # the progress bar refreshes it from another thread
        self._files: dict[str, set[str]] = {"attempts": set(), "regrades": set()}
        self._attempts: set[str] = set()
        self._answered: dict[str, _Answered] = {}  # by trial
        self._regrades: defaultdict[str, dict[datetime, str]] = defaultdict(dict)  # attempt → time → status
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
        """Read the files that are new. A compaction may take one away meanwhile, so go on until none is."""
        with self._lock:
            for table, count in (("attempts", self._count), ("regrades", self._count_regrade)):
                while new := (names := self._list(table)) - self._files[table]:
                    for name in sorted(new):
                        try:
                            rows = read_rows(self._folder / table / name, [*_COLUMNS, "graded_at"])
                        except FileNotFoundError:
                            continue
                        for row in rows:
                            count(row)
                    self._files[table] = names

    def note(self, path: Path, row: Row) -> None:
        """Count an attempt that this process has just written, without reading it back."""
        with self._lock:
            self._files["attempts"].add(path.name)
            self._count(row)

    def _list(self, table: str) -> set[str]:
        folder = self._folder / table
        names = os.listdir(folder) if folder.is_dir() else []  # noqa: PTH208 (much faster, and hot)
        return {name for name in names if name.endswith(".parquet") and not name.startswith(".")}

    def _count(self, row: Row) -> None:
        if row["attempt_id"] in self._attempts:
            return
        self._attempts.add(row["attempt_id"])
        trial, is_error = row["trial_id"], row["status"] == "error"
        if is_error:
            self.errors[trial] += 1
        if not is_error or row.get("grader") is not None:
            answered = _Answered(is_error, row.get("finished_at") or datetime.max, row["attempt_id"])
            self._answered[trial] = min(answered, self._answered.get(trial, answered))
            self._classify(trial)
        if costs := [cost for cost in (row.get("cost_usd"), row.get("judge_cost_usd")) if cost is not None]:
            self.cost_by_run[row["run_id"]] += sum(costs)
            self.costliest = max(self.costliest, sum(costs))
            if not is_error:
                self.priced_trials += 1
                self.priced_usd += sum(costs)

    def _count_regrade(self, row: Row) -> None:
        statuses = self._regrades[row["attempt_id"]]
        if row["judge_cost_usd"] and row["graded_at"] not in statuses:
            self.cost_by_run[row["run_id"]] += row["judge_cost_usd"]
        statuses[row["graded_at"]] = row["status"]
        if row["trial_id"] in self._answered:
            self._classify(row["trial_id"])

    def _classify(self, trial: str) -> None:
        """As finished or ungraded, by the latest grading of the attempt that counts."""
        is_ungraded, _, attempt_id = self._answered[trial]
        if statuses := self._regrades.get(attempt_id):
            is_ungraded = statuses[max(statuses)] == "error"
        if is_ungraded:
            self.ungraded.add(trial)
            self.finished.discard(trial)
        else:
            self.finished.add(trial)
            self.ungraded.discard(trial)
