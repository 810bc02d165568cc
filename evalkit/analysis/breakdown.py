"""A stored study's effects beyond those of each agent: pooled over its models, split by a column, and interacting."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np
from duckdb import ConstantExpression

from evalkit.analysis import words
from evalkit.analysis.findings import Agent
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.stats import effects
from evalkit.analysis.stats.cells import Cells, Flags, stack, tally
from evalkit.analysis.stats.comparison import Comparison, Contrast
from evalkit.analysis.stats.effects import Interaction
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.analysis.summary import Group, Summary, value_sql
from evalkit.errors import EvalkitError, suggest
from evalkit.store.results import Results
from evalkit.store.schema import GRADING

NO_VALUE = "(none)"  # the name of the trials that have no value in a column
MOST_VALUES = 200
_ALL_MODELS = Agent("all", "all", "all")
_OUTCOMES = {*METRICS, *GRADING, "metrics", "redraws", "suspect_redraws", "redraw_causes"} - {"judge", "grader"}


@dataclass(frozen=True)
class Slice:
    """The comparisons on some of a study's trials."""

    agent: Agent
    value: str  # of the column that the trials were split by, if they were
    cells: Cells
    comparisons: list[Comparison]
    effects: list[Comparison]  # of a factorial's axes

    @property
    def leading(self) -> list[Comparison]:
        """The few that answer the study's question: a factorial's settings, or else the variants."""
        return self.effects or self.comparisons


@dataclass(frozen=True)
class Breakdown:
    results: Results
    summary: Summary

    @cached_property
    def pooled(self) -> Slice | None:
        """Over two models or more, each weighing the same, on the variants and tasks that all of them ran."""
        groups = self._models
        if not groups[1:]:
            return None
        cells = stack([group.cells for group in groups])
        offsets = list(accumulate((len(group.variants) for group in groups[:-1]), initial=0))
        comparisons, axes = (
            give_verdicts(cells, self.summary.criteria, _joined(lists, offsets))
            for lists in ([group.comparisons for group in groups], [group.effects for group in groups])
        )
        return Slice(_ALL_MODELS, "", cells, comparisons, axes) if comparisons and cells.tasks else None

    @cached_property
    def interactions(self) -> list[Interaction]:
        """All that were tested. A script's results are facts, which its variants' own comparisons give."""
        groups, family, untested = self._models, [], 0
        if not any(group.effects for group in groups):
            return []
        names = [self.summary.agent_name(group) if self.summary.groups[1:] else "" for group in groups]
        sources = [(each.cells, each.effects, each.axes, name) for each, name in zip(groups, names, strict=True)]
        if self.pooled:
            agents = [name for group, name in zip(groups, names, strict=True) for _ in group.variants]
            family += effects.model_interactions(self.pooled.cells, self.pooled.effects, agents)
            sources.append((self.pooled.cells, self.pooled.effects, [row for each in groups for row in each.axes], ""))
        for cells, main_effects, axes, name in sources:
            found, small = effects.interactions(cells, main_effects, axes, self._tags(cells), name)
            family, untested = family + found, untested + small
        effects.adjust(family, untested)
        return family

    @cached_property
    def findings(self) -> list[Interaction]:
        """The interactions that were found, the surest first. Each is given once, where it shows most plainly."""
        best: dict[tuple[str, str], Interaction] = {}
        for each in sorted((each for each in self.interactions if each.is_found), key=_plainness):
            subject = each.parts[0].name if each.kind == "setting" else each.kind
            best.setdefault((each.effect.contrast.variant, subject), each)
        return list(best.values())

    def by(self, column: str) -> list[Slice]:
        """For each agent and each value of an axis or of a column of `trials`. The values share the 5% of chance."""
        is_axis = any(column in levels for group in self.summary.groups if group.effects for levels in group.axes)
        split = self._by_axis if is_axis else self._by_column
        slices = [each for group in self.summary.groups for each in split(group, column) if each.leading]
        if not slices:
            raise nothing_to_compare_by(column)
        return slices

    def records(self, by: str | None = None) -> list[dict[str, Any]]:
        """The rows of `evalkit.effects`."""
        if by is not None:
            return [_record(item, each.agent, {by: each.value}) for each in self.by(by) for item in each.leading]
        slices = [Slice(each.agent, "", each.cells, each.comparisons, each.effects) for each in self.summary.groups]
        slices += [self.pooled] if self.pooled else []
        rows = []
        for each in slices:
            rows += [_record(item, each.agent, {"interaction": ""}) for item in each.leading]
            rows += [_interaction_record(one, each.agent) for one in self.interactions if one.cells is each.cells]
        return rows

    @cached_property
    def _models(self) -> list[Group]:
        return [group for group in self.summary.groups if group.comparisons and not group.agent.scripted]

    @cached_property
    def _tasks_by_tag(self) -> dict[str, set[str]]:
        rows = self.results.rows("""
            SELECT tag, list(task) AS tasks
            FROM (SELECT DISTINCT task, unnest(tags) AS tag FROM trials WHERE repeat = 0) GROUP BY tag ORDER BY tag""")
        return {row["tag"]: set(row["tasks"]) for row in rows}

    def _tags(self, cells: Cells) -> dict[str, Flags]:
        return {tag: np.array([task in own for task in cells.tasks]) for tag, own in self._tasks_by_tag.items()}

    def _by_axis(self, group: Group, axis: str) -> Iterator[Slice]:
        by_level: dict[str, list[Contrast]] = {}
        for item in group.effects if any(axis in levels for levels in group.axes) else ():
            for level, pairs in effects.pairs_by_level(item.contrast.pairs, group.axes, axis).items():
                by_level.setdefault(level, []).append(replace(item.contrast, pairs=pairs))
        for level, contrasts in by_level.items():
            yield Slice(group.agent, level, group.cells, [], self._verdicts(group.cells, contrasts, len(by_level)))

    def _by_column(self, group: Group, name: str) -> Iterator[Slice]:
        types = {row["column_name"]: row["column_type"] for row in self.results.rows("DESCRIBE trials")}
        column = column_to_split_by(name, list(types), self.summary.criteria.metric.name)
        values = f'"{column}"::VARCHAR[]' if types[column].endswith("[]") else f'["{column}"::VARCHAR]'
        values = f"if(list_count({values}) > 0, {values}, ['{NO_VALUE}'])"
        trials = group.agent.rows("trials")
        found = self.results.rows(f"SELECT DISTINCT unnest({values}) AS value FROM {trials} ORDER BY len(value), value")
        refuse_many_values(name, len(found))
        metrics = {metric: value_sql(metric) for metric in (self.summary.criteria.metric.name, "passed")}
        for value in sorted((row["value"] for row in found), key=lambda text: "" if text.isdigit() else text):
            chosen = f"(FROM {trials} WHERE list_contains({values}, {ConstantExpression(value)}))"
            cells = tally(self.results.arrow, chosen, group.variants, metrics)
            comparisons, axes = (
                self._verdicts(cells, [item.contrast for item in items], len(found))
                for items in (group.comparisons, group.effects)
            )
            yield Slice(group.agent, value, cells, comparisons, axes)

    def _verdicts(self, cells: Cells, contrasts: Sequence[Contrast], slices: int) -> list[Comparison]:
        """Only of those whose two sides both have trials here."""
        present = np.asarray(cells.trials.any(axis=1))
        shared = [replace(each, slices=slices) for each in contrasts if present[list(each.pairs)].all(axis=1).any()]
        return give_verdicts(cells, self.summary.criteria, shared)


def column_to_split_by(name: str, columns: Sequence[str], metric: str) -> str:
    """`tag` stands for `tags`. An outcome is refused, since a variant moves trials between its values."""
    column = "tags" if name == "tag" and name not in columns else name
    if column not in columns:
        raise EvalkitError(f"The trials have no column {column!r} to compare by. {suggest(str(column), columns)}")
    if column == metric or column in _OUTCOMES:
        raise EvalkitError(
            f"{column} is an outcome of a trial, so the variants would be compared on different trials. "
            "Compare by something that is set before a trial runs, such as tag."
        )
    return column


def refuse_many_values(column: str, values: int) -> None:
    if values > MOST_VALUES:
        raise EvalkitError(f"{column} has {values:,} values. Compare by a column with {MOST_VALUES} at most.")


def nothing_to_compare_by(column: str) -> EvalkitError:
    return EvalkitError(f"No value of {column} has trials of both a variant and its baseline.")


def sentence(found: Interaction) -> str:
    """As in "hide=timeout_ms is +25.0 points with languages=sql, and −25.0 with languages=python." """
    metric = found.effect.metric
    first, second = (metric.change(side.sample.mean, 0) for side in found.sides)
    own, rest = (part.name for part in found.parts)
    here, there = {
        "setting": (f"with {own}", f"with {rest}"),
        "model": (f"under {own}", f"under {rest or 'the other models'}"),
        "tag": (f"on the {words.count(found.sides[0].tasks, 'task')} tagged {own.removeprefix('tag=')}", "on the rest"),
    }[found.kind]
    under = f"Under {found.agent_name}, " if found.agent_name else ""
    return f"{under}{found.effect.contrast.variant} is {first}{metric.unit} {here}, and {second} {there}."


def _plainness(found: Interaction) -> tuple[float, float]:
    """Orders by the gap over its error. Two tags that divide the tasks tie, and the one with the effect comes first."""
    return -round(float(abs(found.gap.mean) / found.gap.error), 6), -abs(found.sides[0].sample.mean)


def _joined(lists: Sequence[Sequence[Comparison]], offsets: Sequence[int]) -> list[Contrast]:
    """The contrasts that every agent has, with their pairs as rows of the stacked cells."""
    by_name = [{(item.contrast.variant, item.contrast.baseline): item.contrast for item in items} for items in lists]
    return [
        replace(
            contrast,
            pairs=[
                (old + offset, new + offset)
                for own, offset in zip(by_name, offsets, strict=True)
                for old, new in own[name].pairs
            ],
        )
        for name, contrast in by_name[0].items()
        if all(name in own for own in by_name)
    ]


def _record(item: Comparison, agent: Agent, keys: dict[str, str]) -> dict[str, Any]:
    estimate = item.estimate
    figures = {
        "difference": estimate.difference,
        "suite_low": estimate.suite_low,
        "suite_high": estimate.suite_high,
        "suite_p_adjusted": item.suite.p_adjusted,
        "suite_verdict": item.suite.verdict,
        "low": estimate.low,
        "high": estimate.high,
        "verdict": item.general.verdict,
    }
    if not item.measured:  # any figure would be read as the variant's doing
        figures = {name: value if "verdict" in name else math.nan for name, value in figures.items()}
    about = {"tasks": estimate.tasks, **figures, "baseline": item.contrast.baseline, "metric": item.metric.name}
    return vars(agent) | {"effect": item.contrast.variant} | keys | about


def _interaction_record(found: Interaction, agent: Agent) -> dict[str, Any]:
    low, high = found.interval
    return _record(found.effect, agent, {"interaction": found.parts[0].name}) | {
        "tasks": found.sides[0].tasks,
        "difference": float(found.gap.mean),
        "suite_low": low,
        "suite_high": high,
        "suite_p_adjusted": found.p_adjusted,
        "suite_verdict": "differs" if found.is_found else "inconclusive",
        "low": math.nan,
        "high": math.nan,
        "verdict": None,
    }
