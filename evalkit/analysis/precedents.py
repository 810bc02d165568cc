"""What the store's other studies say against a variant: they found otherwise, or tuned it on these tasks."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from evalkit.analysis import words
from evalkit.analysis.objections import Objection
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.pairing import Pairing
from evalkit.analysis.summary import Group, Row, summarize
from evalkit.errors import EvalkitError
from evalkit.store.folders import study_names
from evalkit.store.progress import stored_rows
from evalkit.store.results import Results
from evalkit.variants.variant import CODE_MARK

_HOW_GRADED = ("check", "scripts", "cluster")  # of a task's parts


@dataclass(frozen=True)
class _Study:
    """Its settings, read without opening its trials."""

    root: Path
    name: str

    @cached_property
    def labels(self) -> dict[tuple[str, ...], str]:
        """By what each variant is."""
        return {_identity(row): row["variant"] for row in stored_rows(self.root, self.name, "variants")}

    @cached_property
    def tasks(self) -> dict[str, dict[str, str]]:
        rows = stored_rows(self.root, self.name, "definitions")
        return {row["name"]: json.loads(row["parts"]) for row in rows if row["kind"] == "task"}

    @cached_property
    def tuning_study(self) -> str | None:
        return next((row["tuning_study"] for row in stored_rows(self.root, self.name, "searches")), None)

    @cached_property
    def baseline(self) -> str | None:
        return next((row["baseline"] for row in stored_rows(self.root, self.name, "runs")), None)


class Precedents:
    def __init__(self, root: Path, study: str) -> None:
        self._own = _Study(root, study)
        self._others = [_Study(root, name) for name in study_names(root) if name != study]

    def objections(self, group: Group, item: Comparison) -> list[Objection]:
        """Only a variant that could be shipped is looked up."""
        if item.contrast.scripted or item.suite.verdict not in ("better", "no_worse"):
            return []
        old, new = (_identity(group.definitions[row]) for row in item.contrast.pairs[0])
        found: list[Objection] = []
        tuned: set[str] = set()
        for other in self._others:
            with suppress(EvalkitError):  # damage elsewhere is no reason to refuse this study
                if new in other.labels and other.tuning_study and other.labels[new] != other.baseline:
                    tuned |= self._tasks_of(_Study(other.root, other.tuning_study))
                if old != new and other.labels.keys() >= {old, new} and other.name != other.tuning_study:
                    found += self._disagreement(other, other.labels[old], other.labels[new], group, item)
        return [*_tuned_on(tuned, group, item), *found[-2:]]

    def _tasks_of(self, tuning: _Study) -> set[str]:
        """This study's names for them."""
        asked = {what_is_asked(parts) for parts in tuning.tasks.values()}
        return {task for task, parts in self._own.tasks.items() if what_is_asked(parts) in asked}

    def _disagreement(
        self, other: _Study, baseline: str, variant: str, group: Group, item: Comparison
    ) -> Iterator[Objection]:
        shared = [task for task in group.cells.tasks if other.tasks.get(task) == self._own.tasks.get(task)]
        if 2 * len(shared) < max(len(group.cells.tasks), len(other.tasks)):
            return
        ours = item.passes or item
        margin = ours.margin if ours.metric.name == "passed" else None
        summary = summarize(Results(other.root, [other.name]), baseline=baseline, margin=margin)
        for theirs in (each for part in summary.groups if part.agent == group.agent for each in part.comparisons):
            if theirs.contrast.variant == variant and theirs.measured:
                is_lower = ours.suite.verdict == "better" and theirs.estimate.suite_high < min(
                    ours.estimate.suite_low, 0.05
                )
                if theirs.worse or is_lower:
                    detail = f"Study {other.name} has the same pair, tasks and model: {words.change(theirs.estimate)}."
                    yield Objection("doubt", f"study {other.name} disagrees", detail)


def _tuned_on(tuned: set[str], group: Group, item: Comparison) -> Iterator[Objection]:
    """Unless the other tasks alone bear the verdict out."""
    is_tuned = np.array([task in tuned for task in group.cells.tasks])
    if not is_tuned.any():
        return
    rest = Pairing(group.cells, item.metric, item.contrast.pairs, among=~is_tuned)
    if not rest.tasks or min(end * item.metric.sign for end in rest.interval("suite", item.level)) <= -(
        item.margin or 0
    ):
        share = f"{is_tuned.sum():,} of these {words.count(len(is_tuned), 'task')}"
        detail = f"A search chose its wording on {share}, so they are no evidence. Run it on others."
        yield Objection("doubt", "it was tuned on these tasks", detail)


def _identity(variant: Row) -> tuple[str, ...]:
    """A variant under any name. Only a revision of the server's code is told from its server's name."""
    return variant["presentation"], variant["server_version"], (variant["server"] or "").partition(CODE_MARK)[2]


def what_is_asked(parts: dict[str, str]) -> str:
    """A task's parts as one text, without those that only bear on how it is graded."""
    return json.dumps({key: part for key, part in parts.items() if key not in _HOW_GRADED}, sort_keys=True)
