"""Further views of a study's effects: pooled over its models, split by a column, and their interactions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate

import numpy as np

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.metrics import METRICS
from evalkit.analysis.stats import effects
from evalkit.analysis.stats.cells import Cells, Flags, stack
from evalkit.analysis.stats.comparison import Comparison, Contrast
from evalkit.analysis.stats.effects import Interaction
from evalkit.analysis.stats.verdicts import give_verdicts
from evalkit.errors import EvalkitError, suggest
from evalkit.store.schema import GRADING
from evalkit.store.views import sql_text

NO_VALUE = "(none)"  # the name of the trials that have no value in a column
MOST_VALUES = 200
_OUTCOMES = {*METRICS, *GRADING, "metrics", "redraws", "suspect_redraws", "redraw_causes"} - {"judge", "grader"}
_OUTCOMES |= {
    "call_outcomes",
    "call_errors",
    "failed_checks",
    "failed_check_reason",
    "critical_failure",
    "conduct_faults",
}


@dataclass(frozen=True)
class Slice:
    """The comparisons on one part of a study's trials. They are of a factorial's settings, or else of the variants."""

    group: Group
    items: list[Comparison]
    value: str = ""  # of the column that the trials were split by, if they were
    is_pooled: bool = False  # over all models, of which `group` is the first


@dataclass(frozen=True)
class Breakdown:
    study: StudyData

    @cached_property
    def by_agent(self) -> list[Slice]:
        """A slice for each agent. Several models also get a pooled one."""
        return [Slice(each, each.effects or each.comparisons) for each in self.study.groups] + self._pooled

    @property
    def settings(self) -> list[Comparison]:
        """The effects of a factorial's settings, over all of its models."""
        whole = self._pooled or ([] if self.study.groups[1:] else self.by_agent)
        return [item for each in whole if each.group.effects for item in each.items]

    @cached_property
    def interactions(self) -> list[Interaction]:
        """All the interactions that were tested. A script's results are exact, so they need no test."""
        groups, family, untested = self._models, [], 0
        if not any(group.effects for group in groups):
            return []
        sources = [(each.cells, each.effects, each.axes, self.study.agent_name(each)) for each in groups]
        if self._pooled and self.settings:
            cells, agents = self.settings[0].cells, [name for own, _, _, name in sources for _ in own.variants]
            family += effects.model_interactions(cells, self.settings, agents)
            sources.append((cells, self.settings, [row for each in groups for row in each.axes], ""))
        for cells, main_effects, axes, name in sources:
            found, small = effects.interactions(cells, main_effects, axes, self._tags(cells), name)
            family, untested = family + found, untested + small
        effects.adjust(family, untested)
        return family

    @cached_property
    def found(self) -> list[Interaction]:
        """The interactions that were found, the surest first. Each is given once, where it shows most plainly."""
        best: dict[tuple[str, str], Interaction] = {}
        for each in sorted((each for each in self.interactions if each.is_found), key=_plainness):
            subject = each.parts[0].name if each.kind == "setting" else each.kind
            best.setdefault((each.effect.contrast.variant, subject), each)
        return list(best.values())

    def by(self, column: str) -> list[Slice]:
        """A slice for each agent and each value of an axis or column. They share the 5% chance of a false verdict."""
        is_axis = any(column in levels for group in self.study.groups if group.effects for levels in group.axes)
        split = _by_axis if is_axis else self._by_column
        if not (slices := [each for group in self.study.groups for each in split(group, column) if each.items]):
            raise nothing_to_compare_by(column)
        return slices

    @cached_property
    def _models(self) -> list[Group]:
        return [group for group in self.study.groups if group.comparisons and not group.scripted]

    @cached_property
    def _pooled(self) -> list[Slice]:
        """The slice over all models, if there are several. It has the variants and tasks that all of them ran."""
        groups = self._models
        if not groups[1:] or not (cells := stack([group.cells for group in groups])).tasks:
            return []
        offsets = list(accumulate((len(group.variants) for group in groups[:-1]), initial=0))
        contrasts = _joined([group.effects if groups[0].effects else group.comparisons for group in groups], offsets)
        items = give_verdicts(cells, self.study.criteria, contrasts)
        return [Slice(groups[0], items, is_pooled=True)] if items else []

    def _tags(self, cells: Cells) -> dict[str, Flags]:
        group = next((each for each in self._models if each.cells is cells), self._models[0])
        places = [group.cells.columns[task] for task in cells.tasks]
        return {tag: tasks[places] for tag, tasks in group.observed.tags.items()}

    def _by_column(self, group: Group, name: str) -> Iterator[Slice]:
        types = {row["column_name"]: row["column_type"] for row in self.study.store.rows("DESCRIBE trials")}
        column = column_to_split_by(name, list(types), self.study.criteria.metric.name)
        values = f'"{column}"::VARCHAR[]' if types[column].endswith("[]") else f'["{column}"::VARCHAR]'
        values = f"if(list_count({values}) > 0, {values}, ['{NO_VALUE}'])"
        query = f"SELECT DISTINCT unnest({values}) AS value FROM {group.rows('trials')} ORDER BY len(value), value"
        found = [row["value"] for row in self.study.store.rows(query)]
        refuse_many_values(name, len(found))
        for value in sorted(found, key=lambda text: "" if text.isdigit() else text):
            part = group.part(f"list_contains({values}, {sql_text(value)})", slices=len(found))
            yield _slice(part, [item.contrast for item in group.effects or group.comparisons], value)


def _by_axis(group: Group, axis: str) -> Iterator[Slice]:
    by_level: dict[str, list[Contrast]] = {}
    for item in group.effects if any(axis in levels for levels in group.axes) else ():
        for level, pairs in effects.pairs_by_level(item.contrast.pairs, group.axes, axis).items():
            by_level.setdefault(level, []).append(replace(item.contrast, pairs=pairs))
    for level, contrasts in by_level.items():
        yield _slice(replace(group, slices=len(by_level)), contrasts, level)


def _slice(group: Group, contrasts: Sequence[Contrast], value: str) -> Slice:
    """Compare only where both sides have trials."""
    present = np.asarray(group.cells.trials.any(axis=1))
    possible = [each for each in contrasts if present[list(each.pairs)].all(axis=1).any()]
    return Slice(group, group.compare(possible), value)


def column_to_split_by(name: str, columns: Sequence[str], metric: str) -> str:
    """The column that a name stands for. An outcome is refused, since the variant itself decides its value."""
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


def _plainness(found: Interaction) -> tuple[float, float]:
    """A sort key: the surest gap first. Of two tags that split the tasks between them, the one with the effect."""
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
