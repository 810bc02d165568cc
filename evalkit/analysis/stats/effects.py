"""The effects in a factorial sweep: that of each setting, and its interactions with other settings, tags and models."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np

from evalkit.analysis.stats.cells import Cells, Flags, Reals
from evalkit.analysis.stats.comparison import Comparison, Contrast
from evalkit.analysis.stats.inference import ALPHA, FEW_TASKS, SuiteDifference, holm, round_level
from evalkit.analysis.stats.pairing import Pairing, Pairs

Levels = Sequence[Mapping[str, str]]  # each variant's level on each axis, the baseline's first

_SMALLEST_INTERACTION = 0.1  # of a rate, or as a share of an amount


def axis_contrasts(axes: Levels) -> list[Contrast]:
    """A contrast for each level of a setting. It pairs variants that differ in that setting alone."""
    axes = filled_in(axes)
    names = list(axes[0])
    pairs: dict[tuple[str, str], list[tuple[int, int]]] = {}
    for after, new in enumerate(axes):
        for before, old in enumerate(axes):
            differing = [name for name in names if old[name] != new[name]]
            if len(differing) == 1 and old[axis := differing[0]] == axes[0][axis]:
                pairs.setdefault((axis, new[axis]), []).append((before, after))
    if len({axis for axis, _ in pairs}) < 2 or all(len(matched) == 1 for matched in pairs.values()):
        return []  # the variants' own verdicts say it all
    return [
        Contrast(f"{axis}={level}", f"{axis}={axes[0][axis]}", matched)
        for (axis, level), matched in sorted(pairs.items(), key=lambda entry: names.index(entry[0][0]))
    ]


def pairs_by_level(pairs: Pairs, axes: Levels, axis: str) -> dict[str, Pairs]:
    """Group the pairs by their level on the axis. A pair whose variants differ in it is left out."""
    levels = [each[axis] for each in filled_in(axes)]
    found = {level: [(old, new) for old, new in pairs if levels[old] == levels[new] == level] for level in levels}
    return {level: matched for level, matched in found.items() if matched}


def filled_in(axes: Levels) -> Levels:
    names = [name for levels in axes for name in levels]
    return [dict.fromkeys(names, "default") | dict(levels) for levels in axes]


@dataclass(frozen=True)
class Subset:
    """A part of the trials, in which a setting's effect is measured."""

    name: str  # as in `languages=sql` or `tag=poll`; empty for all the rest
    pairs: Pairs
    tasks: Flags | bool = True


@dataclass(eq=False)
class Interaction:
    """How a setting's effect differs between two parts of its trials, on the study's own tasks."""

    effect: Comparison
    cells: Cells
    agent_name: str  # empty where it is about the whole study
    kind: Literal["setting", "tag", "model"]  # what tells the parts apart
    parts: tuple[Subset, Subset]
    p_adjusted: float = 1.0

    @cached_property
    def sides(self) -> list[Pairing]:
        metric = self.effect.metric
        sides = [Pairing(self.cells, metric, part.pairs, among=part.tasks) for part in self.parts]
        if self.kind == "tag" or np.array_equal(sides[0].paired, sides[1].paired):
            return sides
        shared = sides[0].paired & sides[1].paired  # or else other tasks would pass for an interaction
        return [Pairing(self.cells, metric, part.pairs, among=shared) for part in self.parts]

    @cached_property
    def gap(self) -> SuiteDifference:
        """The effect in the first part, minus that in the second."""
        return self.sides[0].suite.minus(self.sides[1].suite)

    @property
    def interval(self) -> tuple[float, float]:
        low, high = self.gap.interval(round_level(ALPHA, *self.effect.pairing.rounds))
        return float(low), float(high)

    @property
    def is_found(self) -> bool:
        """Whether it is more than chance explains, large enough to matter, and not the doing of a task or two."""
        return self.p_adjusted <= ALPHA and _matters(float(self.gap.mean), self.effect) and self._is_broad

    @property
    def _is_broad(self) -> bool:
        sign, rest = np.sign(self.gap.mean), self.sides[1].sample.mean
        pull = np.zeros(len(self.cells.tasks))  # how far each task moves the gap away from 0
        for side, direction in zip(self.sides, (sign, -sign), strict=True):
            pull[side.paired] += direction * (side.differences - rest) / side.tasks
        kept = np.ones(len(pull), dtype=bool)
        kept[np.argsort(pull)[-FEW_TASKS:]] = False
        first, second = (side.differences[kept[side.paired]] for side in self.sides)
        return bool(first.size and second.size and sign * (first.mean() - second.mean()) > abs(self.gap.mean) / 4)


def interactions(
    cells: Cells, effects: Sequence[Comparison], axes: Levels, tags: Mapping[str, Flags], agent_name: str = ""
) -> tuple[list[Interaction], int]:
    """The interactions of each effect with other settings and with tags, and how many were too small to test."""
    found, untested = [], 0
    for effect in (each for each in effects if each.measured):
        splits = _by_setting(effect.contrast.pairs, filled_in(axes))
        found += [Interaction(effect, cells, agent_name, "setting", parts) for parts in splits]
        for parts, gap in _by_tag(effect, tags):
            if _matters(gap, effect):
                found.append(Interaction(effect, cells, agent_name, "tag", parts))
            else:
                untested += 1
    return [each for each in found if each.sides[0].tasks], untested


def model_interactions(cells: Cells, effects: Sequence[Comparison], agents: Sequence[str]) -> list[Interaction]:
    """The interactions of each pooled effect with the agent. `agents` has the agent of each row of the cells."""
    names, found = list(dict.fromkeys(agents)), []
    for effect in (each for each in effects if each.measured):
        for name in names if names[2:] else names[:1]:
            own = [pair for pair in effect.contrast.pairs if agents[pair[0]] == name]
            rest = Subset("" if names[2:] else names[1], [pair for pair in effect.contrast.pairs if pair not in own])
            found.append(Interaction(effect, cells, "", "model", (Subset(name, own), rest)))
    return [each for each in found if each.sides[0].tasks]


def adjust(family: Sequence[Interaction], untested: int) -> None:
    """Set `p_adjusted` by Holm's method, over all the interactions of a study."""
    scaled = [float(each.gap.p()) * ALPHA / each.effect.level for each in family]
    for each, p_adjusted in zip(family, holm([*scaled, *[1.0] * untested]), strict=False):
        each.p_adjusted = p_adjusted


def _by_setting(pairs: Pairs, axes: Levels) -> Iterator[tuple[Subset, Subset]]:
    for axis, usual in axes[0].items():
        by_level = pairs_by_level(pairs, axes, axis)
        if not by_level:  # this is the effect's own axis. Stopping here tests each pair of axes only once.
            return
        for level, matched in by_level.items():
            if level != usual and usual in by_level:
                yield Subset(f"{axis}={level}", matched), Subset(f"{axis}={usual}", by_level[usual])


def _by_tag(effect: Comparison, tags: Mapping[str, Flags]) -> Iterator[tuple[tuple[Subset, Subset], float]]:
    pairs = effect.contrast.pairs
    whole = effect.pairing
    for tag, tasks in tags.items():
        inside: Reals = whole.differences[tasks[whole.paired]]
        outside: Reals = whole.differences[~tasks[whole.paired]]
        if min(len(inside), len(outside)) > FEW_TASKS:
            yield (Subset(f"tag={tag}", pairs, tasks), Subset("", pairs, ~tasks)), float(inside.mean() - outside.mean())


def _matters(gap: float, effect: Comparison) -> bool:
    scale = 1 if effect.metric.proportion else abs(effect.estimate.baseline_mean)
    return abs(gap) >= _SMALLEST_INTERACTION * scale
