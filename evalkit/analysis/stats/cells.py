"""Trials summed by variant and task. All statistics work on these matrices.

DuckDB picks the trials and NumPy sums them, which takes half as long as a GROUP BY with so many sums.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow.compute as pc
from numpy.typing import NDArray

from evalkit.analysis.metrics import METRICS, Metric
from evalkit.blame import Failure

Reals = NDArray[np.float64]
Integers = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

_ERROR, _UNSUPPORTED, _UNREAD, _NO_SITUATION = 1, 2, 3, 4
_ENDING = f"""CASE WHEN status = 'error' THEN {_ERROR}
    WHEN status = 'unsupported' THEN if(failure = '{Failure.NO_SITUATION}', {_NO_SITUATION}, {_UNSUPPORTED})
    WHEN status = 'failed' AND failure = '{Failure.UNREAD_ANSWER}' THEN {_UNREAD} ELSE 0 END::TINYINT"""
_GRADER = "CASE WHEN status IN ('passed', 'failed') AND grader NOT NULL THEN (hash(grader) >> 12)::DOUBLE END"


@dataclass(frozen=True)
class Measure:
    """One metric, by variant and task, over the trials that ran and have a value."""

    count: Integers
    total: Reals
    squares: Reals

    def __getitem__(self, index: Any) -> "Measure":
        return Measure(self.count[index], self.total[index], self.squares[index])

    def times(self, factor: float) -> "Measure":
        return Measure(self.count, self.total * factor, self.squares * factor**2)

    @cached_property
    def mean(self) -> Reals:
        return ratio(self.total, self.count)

    @cached_property
    def variance(self) -> Reals:
        """The variance between repeats. It is 0 where a task ran once."""
        spread = self.squares - self.total * self.mean
        return np.where(spread > 1e-12 * self.squares, spread, 0) / np.maximum(self.count - 1, 1)

    @cached_property
    def unit_counts(self) -> bool:
        """Whether the sums look like counts of an event that happens at most once in a trial."""
        return bool(np.all((self.total >= 0) & (self.total <= self.count) & (self.total == np.rint(self.total))))

    def is_rate(self, metric: Metric) -> bool:
        return metric.proportion or (self.unit_counts and not metric.continuous)

    def is_exact(self, metric: Metric, *, scripted: bool) -> bool:
        """Whether the values would be the same in every run. Even under a script, times are not."""
        return scripted and not metric.continuous and not self.variance.any()


@dataclass(frozen=True)
class Cells:
    """Every matrix has a row for each variant and a column for each task."""

    variants: list[str]
    tasks: list[str]
    clusters: Integers  # by task
    trials: Integers
    errors: Integers
    unsupported: Integers
    no_situation: Integers  # those of the unsupported trials whose history did not bring the situation about
    looks: dict[int, Flags]  # where each look added trials
    measures: dict[str, Measure]
    unread: Integers  # trials that failed because their answer could not be read
    graders: tuple[Reals, Reals]  # the lowest and the highest hash of those that graded a cell; NaN where none did
    cached: Integers  # trials whose replies were copies of another's. No measure counts them.
    redrawn: tuple[Integers, Integers]  # trials with a redraw that the agent may have caused, and the passes among them
    unmocked: tuple[Integers, Integers]  # trials with a call that no mock answered, and the passes among them
    max_repeats: Reals  # under stop=decided; 0 elsewhere

    @cached_property
    def ran(self) -> Flags:
        return self.trials > self.errors + self.unsupported

    @cached_property
    def shared(self) -> Flags:
        """The tasks that every variant ran. A variant that ran no task at all is ignored."""
        return np.asarray(self.ran[self.ran.any(axis=1)].all(axis=0) & self.ran.any(axis=0))

    def shared_by(self, metric: str) -> Flags:
        """The shared tasks, less those where the value is known under some variants only."""
        known = self.measures[metric].count > 0
        is_occasional = metric in METRICS and METRICS[metric].occasional
        return self.shared if is_occasional else self.shared & known[known.any(axis=1)].all(axis=0)

    def shared_means(self, metric: str) -> Reals:
        """Each variant's mean on the shared tasks, each of which weighs the same."""
        means = self.measures[metric].mean[:, self.shared_by(metric)]
        return ratio(np.nansum(means, axis=1), (~np.isnan(means)).sum(axis=1))

    def pass_rates_of_all_tasks(self) -> Reals:
        """Each variant's pass rate. Unsupported tasks count as failed, or the weakest variant could look best."""
        by_task = ratio(self.measures["passed"].total, self.trials - self.errors - self.no_situation)
        return ratio(np.nansum(by_task, axis=1), (~np.isnan(by_task)).sum(axis=1))

    def with_unread_as_passed(self) -> "Cells":
        return self._with_more_passes(self.unread, unread=0 * self.unread)

    def with_redrawn_as_failed(self) -> "Cells":
        none = 0 * self.unread
        return self._with_more_passes(-self.redrawn[1], unread=none, redrawn=(none, none))

    def with_unmocked_favouring(self, rows: Sequence[int]) -> "Cells":
        """The cells if each trial with an unanswered call had passed in these rows, and failed in the others."""
        unknown, passes = self.unmocked
        return self._with_more_passes(unknown * np.isin(np.arange(len(self.variants)), rows)[:, None] - passes)

    def _with_more_passes(self, passes: Integers, **fields: Any) -> "Cells":
        old = self.measures["passed"]
        new = Measure(old.count, old.total + passes, old.squares + passes)
        return replace(self, measures=self.measures | {"passed": new}, **fields)

    def counts(self, table: Any, name: str = "trials") -> Integers:
        """A matrix from one column of an Arrow table that has `variant` and `task` too."""
        matrix = np.zeros_like(self.trials)
        if len(table):
            (labels, row), (tasks, column) = _encode(table["variant"]), _encode(table["task"])
            rows = np.take([self.variants.index(label) for label in labels], row)
            columns = np.take([self.columns.get(task, -1) for task in tasks], column)
            known = columns >= 0  # a DataFrame may keep the recheck of a task whose other trials were dropped
            np.add.at(matrix, (rows[known], columns[known]), _array(table[name])[known])
        return matrix

    @cached_property
    def columns(self) -> dict[str, int]:
        """The column of each task."""
        return {task: column for column, task in enumerate(self.tasks)}

    def flags(self, tasks: Sequence[str]) -> Flags:
        chosen = np.zeros(len(self.tasks), dtype=bool)
        chosen[[self.columns[task] for task in tasks]] = True
        return chosen

    def names(self, tasks: Flags) -> list[str]:
        return [self.tasks[index] for index in np.flatnonzero(tasks)]


def stack(parts: Sequence[Cells]) -> Cells:
    """The rows of several cells, one after another, on the tasks that all of them have."""
    tasks = sorted(set.intersection(*(set(part.tasks) for part in parts)))
    columns = [np.isin(part.tasks, tasks) for part in parts]

    def joined(matrices: list[Any]) -> Any:
        return np.vstack([matrix[:, own] for matrix, own in zip(matrices, columns, strict=True)])

    return _combined(parts, joined, tasks, parts[0].clusters[columns[0]])


def with_blank_tasks(cells: Cells, tasks: int) -> Cells:
    """Add this many tasks, of which no variant has a trial."""
    names = [*cells.tasks, *(f"(not run, {number + 1})" for number in range(tasks))]
    clusters = np.append(cells.clusters, cells.clusters.max(initial=0) + 1 + np.arange(tasks))
    return _combined([cells], lambda matrices: np.pad(matrices[0], [(0, 0), (0, tasks)]), names, clusters)


def _combined(parts: Sequence[Cells], join: Callable[[list[Any]], Any], tasks: list[str], clusters: Integers) -> Cells:
    """Cells in which `join` has made each matrix from those of the parts."""

    def joined(values: list[Any]) -> Any:
        match values[0]:
            case Measure():
                return Measure(*joined([(each.count, each.total, each.squares) for each in values]))
            case tuple():
                return tuple(joined(list(alike)) for alike in zip(*values, strict=True))
        return join(values)

    matrices = ["trials", "errors", "unsupported", "no_situation", "unread"]
    matrices += ["graders", "cached", "redrawn", "unmocked", "max_repeats"]
    looks = {look for part in parts for look in part.looks}
    return Cells(
        variants=[variant for part in parts for variant in part.variants],
        tasks=tasks,
        clusters=clusters,
        looks={look: join([part.looks.get(look, np.zeros_like(part.ran)) for part in parts]) for look in looks},
        measures={
            name: joined([part.measures[name] for part in parts])
            for name in parts[0].measures
            if all(name in part.measures for part in parts)
        },
        **{name: joined([getattr(part, name) for part in parts]) for name in matrices},
    )


def ratio(above: NDArray[Any], below: NDArray[Any]) -> Reals:
    """Divide, with NaN where the divisor is not positive."""
    return np.asarray(np.divide(above, below, out=np.full(above.shape, np.nan), where=below > 0))


def pass_k(cells: Cells, rows: Sequence[int]) -> tuple[int, list[float]]:
    """Returns k, the usual number of repeats, and for each row the chance that k tries of a task all pass."""
    count, passes = cells.measures["passed"].count[list(rows)], cells.measures["passed"].total[list(rows)]
    fewest = count.min(axis=0)
    if not fewest.any():
        return 0, [math.nan] * len(rows)
    k = int(np.median(fewest[fewest > 0]))
    enough: Flags = fewest >= k
    count, passes = count[:, enough], passes[:, enough]
    chance = np.ones(count.shape)
    for drawn in range(k):  # C(passes, k) / C(count, k)
        chance *= np.maximum(passes - drawn, 0) / (count - drawn)
    return k, chance.mean(axis=1).tolist()


def tally(query: Callable[[str], Any], trials: str, variants: Sequence[str], metrics: Mapping[str, str]) -> Cells:
    """Sum trials into cells.

    `query` runs SQL and gives an Arrow table; `trials` is the SQL for the rows; `metrics` maps names to columns.
    """
    values = ", ".join(f"coalesce(({column})::DOUBLE, 'nan') AS value{i}" for i, column in enumerate(metrics.values()))
    table = query(f"""
        SELECT variant, task, coalesce(cluster, '') AS cluster, coalesce(look, 1)::INT AS look, {_ENDING} AS ending,
            coalesce(max_repeats, 0)::INT AS max_repeats, coalesce({_GRADER}, 'nan') AS grader, {values},
            if(replies_digest IS NULL, 0, hash(variant, task, replies_digest)) AS replies,
            if(suspect_redraws > 0, 1 + (status = 'passed')::INT, 0)::TINYINT AS redrawn,
            if(unmocked_calls > 0, 1 + (status = 'passed')::INT, 0)::TINYINT AS unmocked
        FROM {trials}""")

    labels, row = _encode(table["variant"])
    row = np.array([variants.index(label) for label in labels], dtype=np.int64)[row]
    tasks, column = _encode(table["task"])
    shape, place = (len(variants), len(tasks)), row * len(tasks) + column
    ending, look = _array(table["ending"]), _array(table["look"])
    unsupported = (ending == _UNSUPPORTED) | (ending == _NO_SITUATION)
    ran = (ending != _ERROR) & ~unsupported
    cached = _copies(np.where(ran, _array(table["replies"]), 0))
    ran &= ~cached
    redrawn, unmocked = (_array(table[name]) * ran for name in ("redrawn", "unmocked"))

    def summed(places: Integers, weights: Reals | None = None) -> Any:
        return np.bincount(places, weights, shape[0] * shape[1]).reshape(shape)

    def measure(values: Reals) -> Measure:
        known = ran & ~np.isnan(values)
        places, values = (place, values) if known.all() else (place[known], values[known])
        return Measure(summed(places), *(summed(places, each).astype(float) for each in (values, values**2)))

    def extreme(name: str, choose: np.ufunc) -> Reals:
        flat = np.full(shape[0] * shape[1], np.nan)
        choose.at(flat, place, _array(table[name]).astype(float, copy=False))
        return flat.reshape(shape)

    named, cluster = _encode(table["cluster"])
    clusters = len(named) + np.arange(len(tasks))  # a task without a cluster is its own
    given = np.array([name != "" for name in named], dtype=bool)[cluster]
    np.minimum.at(clusters, column[given], cluster[given])

    return Cells(
        variants=list(variants),
        tasks=tasks,
        clusters=clusters,
        trials=summed(place),
        errors=summed(place[ending == _ERROR]),
        unsupported=summed(place[unsupported]),
        no_situation=summed(place[ending == _NO_SITUATION]),
        looks={int(value): summed(place[look == value]) > 0 for value in np.unique(look)},
        measures={name: measure(_array(table[f"value{i}"])) for i, name in enumerate(metrics)},
        unread=summed(place[(ending == _UNREAD) & ran]),
        cached=summed(place[cached]),
        redrawn=(summed(place[redrawn > 0]), summed(place[redrawn > 1])),
        unmocked=(summed(place[unmocked > 0]), summed(place[unmocked > 1])),
        graders=(extreme("grader", np.fmin), extreme("grader", np.fmax)),
        max_repeats=np.nan_to_num(extreme("max_repeats", np.fmax)),
    )


def _copies(digests: Integers) -> Flags:
    """Flag each digest that equals an earlier one. 0 stands for no digest."""
    copies, known = np.zeros(len(digests), dtype=bool), np.flatnonzero(digests)
    if not np.diff(np.sort(digests[known])).all():
        copies[known] = True
        copies[known[np.unique(digests[known], return_index=True)[1]]] = False
    return copies


def _array(column: Any) -> NDArray[Any]:
    return np.from_dlpack(column.combine_chunks())  # Arrow's own to_numpy imports pandas


def _encode(column: Any) -> tuple[list[str], Integers]:
    """The distinct texts in order, and each row's place among them."""
    encoded = column.dictionary_encode().combine_chunks()
    order = pc.sort_indices(encoded.dictionary)
    places = np.argsort(np.from_dlpack(order))
    return encoded.dictionary.take(order).to_pylist(), places.take(np.from_dlpack(encoded.indices).astype(int))
