"""What a study has finished and spent so far, in every process that writes to it."""

import os
import threading
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pyarrow.parquet as pq

from evalkit.store.folders import study_folder, table_files
from evalkit.store.integrity import refuse_damaged
from evalkit.store.writer import Row

_COLUMNS = ["attempt_id", "trial_id", "status", "cost_usd", "run_id"]


def read_rows(path: Path, columns: Sequence[str] | None = None) -> list[dict[str, Any]]:
    refuse_damaged([path])
    with pq.ParquetFile(path) as file:
        rows: list[dict[str, Any]] = file.read(columns, use_threads=False).to_pylist()
    return rows


def stored_rows(root: Path, study: str, table: str) -> list[dict[str, Any]]:
    """One of the small tables that are never compacted, oldest file first."""
    return [row for path in table_files(root, study, table) for row in read_rows(path)]


class StoredProgress:
    def __init__(self, root: Path, study: str) -> None:
        self._folder = study_folder(root, study) / "attempts"
        self._lock = threading.RLock()  # the progress bar refreshes it from another thread
        self._files: set[str] = set()
        self._attempts: set[str] = set()
        self.finished: set[str] = set()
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
            while new := (names := self._list()) - self._files:
                for name in new:
                    try:
                        rows = read_rows(self._folder / name, _COLUMNS)
                    except FileNotFoundError:
                        continue
                    for row in rows:
                        self._count(row)
                self._files = names

    def note(self, path: Path, row: Row) -> None:
        """Count an attempt that this process has just written, without reading it back."""
        with self._lock:
            self._files.add(path.name)
            self._count(row)

    def _list(self) -> set[str]:
        names = os.listdir(self._folder) if self._folder.is_dir() else []  # noqa: PTH208 (much faster, and hot)
        return {name for name in names if name.endswith(".parquet") and not name.startswith(".")}

    def _count(self, row: Row) -> None:
        if row["attempt_id"] in self._attempts:
            return
        self._attempts.add(row["attempt_id"])
        if row["status"] == "error":
            self.errors[row["trial_id"]] += 1
        else:
            self.finished.add(row["trial_id"])
        if (cost := row["cost_usd"]) is not None:
            self.cost_by_run[row["run_id"]] += cost
            self.costliest = max(self.costliest, cost)
            if row["status"] != "error":
                self.priced_trials += 1
                self.priced_usd += cost
