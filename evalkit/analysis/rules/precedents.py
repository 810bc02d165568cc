"""What the store's other studies say against a variant: they found otherwise, or tuned it on these tasks."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import numpy as np

from evalkit.analysis.rules.finding import SMALLEST_GAIN, Case, Finding, Weight, found
from evalkit.analysis.sources.definitions import what_is_asked
from evalkit.analysis.sources.store import read_study
from evalkit.analysis.stats.comparison import USUAL_MARGIN
from evalkit.analysis.stats.pairing import Pairing
from evalkit.errors import EvalkitError
from evalkit.store.folders import study_names
from evalkit.store.progress import stored_rows
from evalkit.store.results import Results

if TYPE_CHECKING:
    from evalkit.variants.variant import Identity


@dataclass(frozen=True)
class _Stored:
    """A study's settings, read without opening its trials."""

    root: Path
    name: str

    @cached_property
    def identities(self) -> "dict[str, Identity]":
        """The identity of each variant, by its label."""
        from evalkit.variants.variant import Identity  # slow to import

        return {row["variant"]: Identity.of(row) for row in stored_rows(self.root, self.name, "variants")}

    @cached_property
    def tasks(self) -> dict[str, dict[str, str]]:
        rows = stored_rows(self.root, self.name, "definitions")
        return {row["name"]: json.loads(row["parts"]) for row in rows if row["kind"] == "task"}

    def first(self, table: str, column: str) -> str | None:
        return next((row[column] for row in stored_rows(self.root, self.name, table)), None)


_STORES: WeakKeyDictionary[Results, dict[str, _Stored]] = WeakKeyDictionary()  # so that each study is read once


def other_studies(case: Case) -> Iterator[Finding]:
    """Look for a variant with a merit in the store's other studies. A DataFrame has no others."""
    if case.study.results is None or case.group.scripted or not case.merits:
        return
    root = case.study.results.root
    studies = _STORES.setdefault(case.study.results, {name: _Stored(root, name) for name in study_names(root)})
    if len(studies) == 1:
        return
    own, tuned, disagreeing = studies[case.study.name], set[str](), list[Finding]()
    old, new = (own.identities[each.variant] for each in case.facts)
    for other in (other for other in studies.values() if other is not own):
        with suppress(EvalkitError):  # damage elsewhere is no reason to refuse this study
            labels = {identity: label for label, identity in other.identities.items()}
            tuning = other.first("searches", "tuning_study") if new in labels else None
            if tuning and labels[new] != other.first("runs", "baseline"):
                tuned |= {what_is_asked(parts) for parts in _Stored(root, tuning).tasks.values()}
            if old != new and labels.keys() >= {old, new} and other.name != tuning:
                disagreeing += _disagreement(case, own, other, labels[old], labels[new])
    if tuned:
        yield from _tuned_on(case, {task for task, parts in own.tasks.items() if what_is_asked(parts) in tuned})
    yield from disagreeing[-2:]


def _disagreement(case: Case, own: _Stored, other: _Stored, baseline: str, variant: str) -> Iterator[Finding]:
    shared = [task for task in case.cells.tasks if other.tasks.get(task) == own.tasks.get(task)]
    if 2 * len(shared) < max(len(case.cells.tasks), len(other.tasks)):
        return
    ours = case.item.on_passes
    earlier = read_study(Results(other.root, [other.name]), baseline=baseline, margin=ours.margin)
    for theirs in (each for group in earlier.groups if group.keys == case.group.keys for each in group.comparisons):
        if theirs.contrast.variant == variant and theirs.measured:
            is_lower = theirs.estimate.suite_high < min(ours.estimate.suite_low, SMALLEST_GAIN)
            if theirs.worse or (is_lower and ours.suite.shown == "better"):
                yield found("study_disagrees", Weight.DOUBT, study=other.name, compared=theirs)


def _tuned_on(case: Case, tuned: set[str]) -> Iterator[Finding]:
    """Object if the verdict needs the tasks on which a search chose the wording."""
    item, is_tuned = case.item, np.array([task in tuned for task in case.cells.tasks])
    if not is_tuned.any():
        return
    rest = Pairing(case.cells, item.metric, item.contrast.pairs, among=~is_tuned)
    margin = item.margin or (USUAL_MARGIN if item.metric.proportion and not case.has("better", "fixes_tag") else 0)
    if not rest.tasks or min(end * item.metric.sign for end in rest.interval("suite", item.level)) <= -margin:
        yield found("tuned_on_these", Weight.DOUBT, tuned=int(is_tuned.sum()), of=len(is_tuned))
