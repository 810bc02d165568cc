"""What the trials say against a variant although its verdict does not: harm to a part, and sides that are unlike.

All harms of a study together are found by chance in at most 2.5% of studies.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow.compute as pc

from evalkit.analysis.stats.cells import Cells, Flags, Integers
from evalkit.analysis.stats.comparison import Comparison
from evalkit.analysis.stats.inference import ALPHA, disagreement_p, excess, excess_p
from evalkit.support.words import count, listing

_FORBIDDEN, _CRITICAL, _UNGRADED = "not_called", "(critical)", "(ungraded)"
_MOST_HARMS = 3
_OTHER_MODEL = 0.25  # how much more of one side's trials a model must have served


@dataclass(frozen=True)
class Objection:
    """Something that speaks against a variant, and that its verdict does not show.

    unsound: the two sides cannot be compared. critical: a harm that no gain makes up for. harm: it is worse in some
    part. doubt: its gain may not be real. The first three fail every gate, and a doubt those that need evidence.
    """

    kind: Literal["unsound", "critical", "harm", "doubt"]
    clause: str  # for a headline, as in "it makes forbidden calls"
    detail: str  # sentences with the figures
    filters: Sequence[str] = ()  # the options of `evalkit show` for the trials in question


@dataclass(frozen=True)
class Scrutiny:
    """A closer look at one agent's trials. `query` runs SQL and gives an Arrow table; `trials` is SQL for the rows."""

    query: Callable[[str], Any]
    trials: str
    cells: Cells
    comparisons: int  # in the whole study, which share the chance of a false alarm

    def objections(self, item: Comparison) -> list[Objection]:
        if not item.measured or item.contrast.scripted:  # a script's losses are facts, which its verdict states
            return []
        found = [*self._other_model(item), *self._stale_baseline(item)]
        if item.hangs_on_redraws:
            found.append(Objection("unsound", "the verdict depends on trials that were drawn again", ""))
        if "passed" in self.cells.measures:
            found += [*self._failing_checks(item), *self._failing_tags(item)][:_MOST_HARMS]
            found += [] if any(each.kind == "harm" for each in found) else _steady_loss(item.passes or item)
        return found

    def _failing_checks(self, item: Comparison) -> Iterator[Objection]:
        kinds = [kind for kind in self._failures if kind not in (_FORBIDDEN, _CRITICAL, _UNGRADED)]
        special = [kind for kind in (_CRITICAL, _FORBIDDEN) if kind in self._failures]
        kinds = special + (kinds if kinds[1:] or special else [])  # the only kind is the pass rate itself
        for kind in kinds:
            failures = self._failures[kind]
            tasks = np.asarray(failures.any(axis=0))
            if kind not in special:  # or else a trial that hit a limit would count as passing every check
                failures = failures + self._failures.get(_UNGRADED, 0)
            p, loss, (old, new) = self._test(item, failures, tasks)
            figures = f"in {count(new, 'trial')} of {item.trials[1]:,}, against {old:,} of {item.trials[0]:,}"
            is_sure = p <= self._level(item, len(kinds))
            if kind == _CRITICAL and (is_sure or (new and not old)):
                yield Objection("critical", "it fails a critical check", f"It fails a critical check {figures}.")
            elif kind == _FORBIDDEN and is_sure:
                detail = f"It makes a forbidden call {figures}."
                yield Objection("harm", "it makes forbidden calls", detail, ["--failure=forbidden_call"])
            elif kind not in special and is_sure and loss > _margin(item):
                yield Objection(
                    "harm", f"it fails the check {kind} more often", f"It fails the check {kind} {figures}."
                )

    def _failing_tags(self, item: Comparison) -> Iterator[Objection]:
        passed, ((old_row, new_row),) = self.cells.measures["passed"], item.contrast.pairs
        both = (passed.count[old_row] > 0) & (passed.count[new_row] > 0)
        tags = {
            tag: tasks & both for tag, tasks in self._tags.items() if (tasks & both).any() and (both & ~tasks).any()
        }
        failures = passed.count - passed.total
        tests = sorted((self._test(item, failures, tasks), tag) for tag, tasks in tags.items())
        for (p, loss, _), tag in tests:
            if p <= self._level(item, len(tags)) and loss > _margin(item):
                old, new = (
                    f"{passed.total[r, tags[tag]].sum():,.0f}/{passed.count[r, tags[tag]].sum():,}"
                    for r in (old_row, new_row)
                )
                detail = f"On the {count(int(tags[tag].sum()), 'task')} tagged {tag}, passes fall from {old} to {new}."
                yield Objection("harm", f"it is worse on the tasks tagged {tag}", detail, [f"--tag={tag}"])

    def _test(self, item: Comparison, failures: Any, tasks: Flags) -> tuple[float, float, tuple[int, int]]:
        """On these tasks: the p-value of the variant's failing more, by how much, and each side's failures."""
        rows = list(item.contrast.pairs[0])
        trials = self.cells.measures["passed"].count[rows]
        tasks = tasks & trials.all(axis=0)
        trials = trials[:, tasks]
        old, new = np.minimum(failures[rows][:, tasks], trials)  # the query also counts copies from a cache
        loss = float((new / trials[1] - old / trials[0]).mean()) if tasks.any() else 0
        return excess_p(*excess(trials[0], old, trials[1], new)), loss, (int(old.sum()), int(new.sum()))

    def _level(self, item: Comparison, tests: int) -> float:
        """One-sided. Tags and checks have half each."""
        return item.level / 4 / self.comparisons / tests

    def _other_model(self, item: Comparison) -> Iterator[Objection]:
        old, new = (self._served.get(label, {}) for label in (item.contrast.baseline, item.contrast.variant))
        totals = sum(old.values()), sum(new.values())
        for model in old | new if all(totals) else ():
            counts = totals[0], old.get(model, 0), totals[1], new.get(model, 0)
            is_apart = abs(counts[1] / counts[0] - counts[3] / counts[2]) > _OTHER_MODEL
            if old.keys().isdisjoint(new) or (is_apart and disagreement_p(*map(np.atleast_1d, counts)) < 0.01):
                served = f"{listing(sorted(old))} to {item.contrast.baseline}, and {listing(sorted(new))} to it"
                detail = f"The provider served {served}. Run both again, in a new study."
                yield Objection("unsound", "the model changed between the variants", detail)
                return

    def _stale_baseline(self, item: Comparison) -> Iterator[Objection]:
        """For a variant that joined later, since the model or the server may have changed meanwhile."""
        cells, ((old, new),), baseline = self.cells, item.contrast.pairs, item.contrast.baseline
        first, joined = (min(look for look, added in cells.looks.items() if added[row].any()) for row in (old, new))
        if joined <= first or "passed" not in cells.measures:
            return
        earlier, fresh = (
            [self._count(f"look {sign} {joined} AND {outcome}")[old] for outcome in ("passed NOT NULL", "passed")]
            for sign in ("<", ">=")
        )
        again = "Run both again, in a new study."
        if not fresh[0].any():
            yield Objection("doubt", f"it never ran beside {baseline}", f"All trials of {baseline} are older. {again}")
        elif disagreement_p(*earlier, *fresh) <= ALPHA:
            old_rate, new_rate = (passes.sum() / trials.sum() for trials, passes in (earlier, fresh))
            detail = f"{baseline} passed {old_rate:.0%} before it was added, and {new_rate:.0%} beside it. {again}"
            yield Objection("unsound", f"{baseline} no longer does as it did", detail)

    def _count(self, condition: str) -> Integers:
        query = f"SELECT variant, task, count(*) AS trials FROM {self.trials} WHERE {condition} GROUP BY ALL"
        return self.cells.counts(self.query(query))

    @cached_property
    def _failures(self) -> dict[str, Integers]:
        """Trials, by the kind of check that they failed."""
        table = self.query(f"""
            SELECT variant, task, kind, count(*) AS trials FROM (
                SELECT variant, task, unnest(list_distinct(list_concat(failed_checks, [
                    if(failure = 'forbidden_call', '{_FORBIDDEN}', NULL),
                    if(critical_failure, '{_CRITICAL}', NULL),
                    if(status = 'limit' OR failure = 'refused', '{_UNGRADED}', NULL)
                ]))) AS kind
                FROM {self.trials} WHERE status IN ('failed', 'limit')
            ) GROUP BY ALL""")
        kinds = sorted(pc.unique(table["kind"]).to_pylist())
        return {kind: self.cells.counts(table.filter(pc.field("kind") == kind)) for kind in kinds}

    @cached_property
    def _tags(self) -> dict[str, Flags]:
        table = self.query(f"""
            SELECT tag, list(task) AS tasks FROM (
                SELECT task, unnest(tags) AS tag
                FROM (SELECT task, any_value(tags) AS tags FROM {self.trials} GROUP BY task)
            ) GROUP BY tag ORDER BY tag""")
        tags = {}
        for row in table.to_pylist():
            tags[row["tag"]] = np.zeros(len(self.cells.tasks), dtype=bool)
            tags[row["tag"]][[self.cells.columns[task] for task in row["tasks"]]] = True
        return tags

    @cached_property
    def _served(self) -> dict[str, dict[str, int]]:
        """Trials, by variant and the model that the provider named."""
        served: dict[str, dict[str, int]] = defaultdict(dict)
        query = f"""
            SELECT variant, served_model, count(*) AS trials FROM {self.trials}
            WHERE served_model NOT NULL AND status != 'error' GROUP BY ALL"""
        for row in self.query(query).to_pylist():
            served[row["variant"]][row["served_model"]] = row["trials"]
        return served


def _margin(item: Comparison) -> float:
    return (item.passes or item).margin or 0


def _steady_loss(item: Comparison) -> list[Objection]:
    """Where repeats always agree, a loss is a fact, however few tasks it has."""
    if not item.steady or item.worse or round(-item.estimate.difference, 9) <= _margin(item):
        return []
    tasks = count(len(item.broke), "task")
    return [Objection("harm", f"it breaks {tasks} every time", f"It fails every repeat of {listing(item.broke, 3)}.")]
