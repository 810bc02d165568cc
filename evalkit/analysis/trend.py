"""One suite over time: its level in each study of a store, and the points at which that changed."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import pairwise
from typing import Any

import numpy as np

from evalkit.analysis.metrics import Metric
from evalkit.analysis.observed import value_sql
from evalkit.analysis.sources.definitions import task_definitions
from evalkit.analysis.sources.store import stored_metric
from evalkit.analysis.stats.cells import Cells, Flags, Measure, tally
from evalkit.analysis.stats.inference import ALPHA, SuiteDifference, level_of
from evalkit.blame import Failure
from evalkit.errors import EvalkitError, suggest
from evalkit.store.results import Results
from evalkit.store.views import sql_text

_POINT = "concat_ws(chr(31), study, driver, model, client)"


@dataclass(frozen=True)
class Shift:
    """A change of level: the mean of the points up to the next change, minus that of the points since the last."""

    difference: float
    low: float
    high: float
    differing: list[str]  # what differs from the point before, such as the commit


@dataclass
class TrendPoint:
    """One variant under one agent in one study."""

    study: str
    variant: str
    agent: dict[str, str | None]  # its driver, model and client
    scripted: bool
    started_at: datetime
    setup: dict[str, str | None]  # its commit, server and so on
    line: int = 0  # the points of a line are compared with each other
    trials: int = 0
    mean: float = math.nan
    low: float = math.nan
    high: float = math.nan
    shift: Shift | None = None

    @property
    def run_by(self) -> str:
        return str(self.agent["model"] or self.agent["driver"])


@dataclass(frozen=True)
class Trend:
    metric: Metric
    tasks: int  # that every point has, unchanged and graded alike
    tasks_left_out: int
    studies_left_out: list[str]
    points: list[TrendPoint]  # the oldest first

    def records(self) -> list[dict[str, Any]]:
        """The rows of `evalkit.trend`."""
        rows = []
        for point in self.points:
            shift = point.shift or Shift(math.nan, math.nan, math.nan, [])
            place = {"study": point.study, "started_at": point.started_at, "commit": point.setup["commit"]}
            about = {"variant": point.variant, "metric": self.metric.name, "tasks": self.tasks, "trials": point.trials}
            level = {"mean": point.mean, "low": point.low, "high": point.high}
            change = {"change": shift.difference, "change_low": shift.low, "change_high": shift.high}
            rows.append(place | point.agent | about | level | change | {"differing": ", ".join(shift.differing)})
        return rows


def follow(
    results: Results,
    *,
    study: str | None = None,
    variant: str | None = None,
    metric: str = "passed",
    better: str | None = None,
) -> Trend:
    """Follow the suite of `study` under `variant`. The defaults are the latest study, and each study's baseline."""
    measured, points = stored_metric(metric, better, results), _points(results, variant)
    studies = list(dict.fromkeys(point.study for point in points.values()))
    if study is not None and study not in studies:
        raise EvalkitError(f"No study {study!r} has trials to follow. {suggest(study, studies)}")
    study = study or studies[-1]
    cells = _tally(results, points, metric)
    rows, tasks, of_suite = _comparable(results, list(points.values()), cells, metric, study)
    kept = [point for row, point in enumerate(points.values()) if row in rows]
    measure = cells.measures[metric][np.ix_(np.array(rows), np.flatnonzero(tasks))]
    for row, point in enumerate(kept):
        point.trials = int(measure[row].count.sum())
        point.mean, point.low, point.high = level_of(measure[row], measured, scripted=point.scripted)
    for number, line in enumerate(_lines(kept)):
        is_exact = measure[line].is_exact(measured, scripted=all(kept[row].scripted for row in line))
        shifts = find_shifts(measure[line], rate=measure.is_rate(measured), exact=is_exact)
        for place, row in enumerate(line):
            kept[row].line = number
            if place in shifts:
                now, before = kept[row].setup, kept[line[place - 1]].setup
                kept[row].shift = replace(shifts[place], differing=[key for key in now if now[key] != before[key]])
    left_out = [name for name in studies if all(point.study != name for point in kept)]
    return Trend(measured, int(tasks.sum()), of_suite - int(tasks.sum()), left_out, kept)


def _points(results: Results, variant: str | None) -> dict[str, TrendPoint]:
    chosen = "baseline" if variant is None else sql_text(variant)
    rows = results.rows(f"""
        SELECT {_POINT} AS key, study, variant, driver, model, client, min(started_at) AS started_at,
            NOT bool_and(reads_prose) AS scripted,
            any_value(git_commit) AS "commit", any_value(server_version) AS server,
            any_value(presentation_digest) AS presentation, list_sort(list(DISTINCT served_model))::VARCHAR AS served
        FROM trials
        JOIN (SELECT study, arg_max(baseline, started_at) AS baseline FROM runs GROUP BY study) USING (study)
        JOIN (SELECT study, variant, git_commit, server_version FROM variants) USING (study, variant)
        WHERE variant = {chosen} AND NOT tuning AND reused_from IS NULL
        GROUP BY study, variant, driver, model, client
        ORDER BY min(min(started_at)) OVER (PARTITION BY study), key""")
    if not rows:
        labels = [row["variant"] for row in results.rows("SELECT DISTINCT variant FROM variants")]
        hint = f"No study has trials of {variant!r}. {suggest(variant, labels)}" if variant else ""
        raise EvalkitError(hint or f"No study in {results.root} has trials to follow.")
    points = {}
    for row in rows:
        setup = {key: row[key] for key in ("commit", "variant", "presentation", "server", "driver", "model", "client")}
        agent = {key: row[key] for key in ("driver", "model", "client")}
        setup["served model"] = row["served"]
        points[row["key"]] = TrendPoint(row["study"], row["variant"], agent, row["scripted"], row["started_at"], setup)
    return points


def _tally(results: Results, points: dict[str, TrendPoint], metric: str) -> Cells:
    """Sum the trials of each point. A reused trial counts only in the study that ran it.

    An unsupported task counts as not passed, or a change that loses a task would only shrink the suite.
    """
    variants = {point.study: point.variant for point in points.values()}
    chosen = ", ".join(f"({sql_text(study)}, {sql_text(name)})" for study, name in variants.items())
    changes = f"{_POINT} AS variant"
    if metric == "passed":
        is_lost = f"status = 'unsupported' AND failure != '{Failure.NO_SITUATION}'"
        changes += f", if({is_lost}, 'failed', status) AS status, status = 'passed' AS passed"
    trials = f"""(
        SELECT * REPLACE ({changes})
        FROM trials SEMI JOIN (VALUES {chosen}) AS chosen (study, variant) USING (study, variant)
        WHERE reused_from IS NULL AND NOT recheck)"""
    return tally(results.arrow, trials, list(points), {metric: value_sql(metric)})


def _comparable(
    results: Results, points: Sequence[TrendPoint], cells: Cells, metric: str, study: str
) -> tuple[list[int], Flags, int]:
    """The points to keep, the tasks that they share, and the size of the study's suite.

    From the latest back, a point is kept if half of the suite is still shared.
    """
    definitions, has_value = task_definitions(results), cells.measures[metric].count > 0
    own = [row for row, point in enumerate(points) if point.study == study]
    suite, grader = has_value[own].any(axis=0), np.fmin.reduce(cells.graders[0][own])
    if not suite.any():
        raise EvalkitError(f"No trial of {study} has a value of {metric}.")
    rows: list[int] = []
    shared = np.asarray(suite)
    for row in dict.fromkeys([*own, *reversed(range(len(points)))]):
        same = [definitions[points[row].study].get(task) == definitions[study].get(task) for task in cells.tasks]
        graded_otherwise = (cells.graders[0][row] < grader) | (cells.graders[1][row] > grader)
        remaining = shared & has_value[row] & same & ~graded_otherwise
        if 2 * remaining.sum() >= suite.sum():
            rows, shared = [*rows, row], remaining
    if not rows:
        raise EvalkitError(f"The trials of {study} were not graded alike. Run evalkit regrade --study {study}.")
    return sorted(rows), shared, len(definitions[study])


def _lines(points: Sequence[TrendPoint]) -> list[list[int]]:
    """Group the points into lines. A line follows one agent, and then the agent that replaces it."""
    lines: list[list[int]] = []
    for row, point in enumerate(points):
        to_come = [each.agent for at, each in enumerate(points) if each.study == point.study or at >= row]
        ends = [(line, points[line[-1]]) for line in lines]
        same = [line for line, end in ends if end.agent == point.agent]
        ended = [line for line, end in ends if end.agent not in to_come and end.scripted == point.scripted]
        if found := same or ended:
            found[-1].append(row)
        else:
            lines.append([row])
    return lines


def find_shifts(line: Measure, *, rate: bool, exact: bool) -> dict[int, Shift]:
    """The shifts in a line, by the place at which each new level starts. `line` has a row for each point."""
    count = len(line.count)
    if exact:
        steps = np.diff(line.mean.mean(axis=1)).round(12)
        return {place: Shift(float(step), math.nan, math.nan, []) for place, step in enumerate(steps, 1) if step}
    level = ALPHA / max(2 * (count - 1), 1)  # two tests at each place

    def between(start: int, cut: int, end: int) -> SuiteDifference:
        old, new = (
            Measure(part.count.sum(axis=0), part.total.sum(axis=0), part.squares.sum(axis=0))
            for part in (line[start:cut], line[cut:end])
        )
        return SuiteDifference.of(old, new, np.full(len(old.count), 1 / len(old.count)), rate=rate)

    def cuts(start: int, end: int) -> list[int]:
        """Split at the surest change, and then split each half. Neighbours are tested too, to find a brief change."""
        p = {
            cut: min(float(between(start, cut, end).p()), float(between(cut - 1, cut, cut + 1).p()))
            for cut in range(start + 1, end)
        }
        best = min(p, key=p.__getitem__, default=None)
        return [] if best is None or p[best] > level else [*cuts(start, best), best, *cuts(best, end)]

    shifts = {}
    for (start, cut), (_, end) in pairwise(pairwise([0, *cuts(0, count), count])):
        if (difference := between(start, cut, end)).p() <= ALPHA:  # a first cut may prove to be none
            low, high = difference.interval(ALPHA)
            shifts[cut] = Shift(float(difference.mean), float(low), float(high), [])
    return shifts
