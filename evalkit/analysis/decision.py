"""From findings to an action. `rules/` says what is found, and `report/` puts it into words."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from statistics import fmean
from typing import Literal

from evalkit.analysis.data import Group, StudyData
from evalkit.analysis.gaps import completions
from evalkit.analysis.rules import ON_ANY_COMPARISON, judge
from evalkit.analysis.rules.agents import across_agents
from evalkit.analysis.rules.finding import Case, Finding, Weight, found
from evalkit.analysis.stats.comparison import Comparison

Action = Literal["ship", "keep", "open", "none"]

_MERITS = ("no_worse", "saving", "fixes_tag", "better")  # from the least to the greatest
# What can block a variant that is not ruled out. Later ones leave it closer to being shipped, and None is nothing.
_CLOSENESS = (Weight.NO_GAIN, Weight.UNSOUND, Weight.DOUBT, Weight.UNPROVEN, Weight.HARM, Weight.TRADE_OFF, None)


@dataclass(frozen=True, eq=False)
class Candidate:
    """A variant under every agent that ran it. All agents get the same presentation, so the worst case decides."""

    cases: list[Case]

    @property
    def variant(self) -> str:
        return self.cases[0].variant

    @cached_property
    def best(self) -> Case:
        """The case in which the variant has the greatest merit."""
        return max(self.cases, key=lambda case: (_merit_rank(case), not case.lead, _gain(case)))

    @cached_property
    def case(self) -> Case:
        """The case that settles its action: the one with the gravest finding, or else the best."""
        leads = {case: case.lead.weight for case in self.cases if case.lead}
        return min(leads, key=lambda case: (leads[case] != Weight.RULES_OUT, leads[case]), default=self.best)

    @property
    def lead(self) -> Finding | None:
        return self.case.lead

    @property
    def merit(self) -> Finding | None:
        """The merit that the headline names. A gain that lies mostly in one tag is named as a fix of that tag."""
        in_a_tag = [each for each in self.best.merits if each.figures.get("is_most_of_the_gain")]
        return max(in_a_tag or self.best.merits, key=_rank, default=None)

    @property
    def is_ruled_out(self) -> bool:
        """Whether it does a harm that nothing in its favour could make up for."""
        weight = self.lead and self.lead.weight
        return weight is Weight.RULES_OUT or (weight is Weight.HARM and not self.best.merits)

    @property
    def action(self) -> Action:
        if self.lead is None:
            return "ship" if self.best.merits and not self.best.has("identical") else "keep"
        return "keep" if self.is_ruled_out or self.lead.weight is Weight.NO_GAIN else "open"

    def closeness(self) -> tuple[float, ...]:
        """A sort key: by what blocks the variant, then by its merit, then by its gain. A saving settles a tie."""
        weight = self.lead.weight if self.lead else None if self.action == "ship" else Weight.NO_GAIN
        stage, merit = -1 if self.is_ruled_out else _CLOSENESS.index(weight), _merit_rank(self.best)
        gain, saving = round(fmean(map(_gain, self.cases)), 9), self.best.item.saving * self.best.has("saving")
        has_gain = merit > _MERITS.index("saving")
        return (stage, has_gain, gain, saving) if has_gain else (stage, has_gain, saving, merit, gain)


@dataclass(frozen=True, eq=False)
class Choice:
    """A study's variants, judged. The closest to being shipped comes first."""

    study: StudyData
    candidates: list[Candidate]
    is_held_up: bool = False  # trials that are missing or in error could change the action

    @property
    def action(self) -> Action:
        study = self.study
        if study.settings.tuning or (study.needless and not study.groups):
            return "none"
        if self.is_held_up or not study.groups:
            return "open"
        if self.candidates:
            return self.candidates[0].action
        return "open" if len({variant for group in study.groups for variant in group.variants}) > 1 else "none"

    @cached_property
    def cases(self) -> list[Case]:
        return [case for each in self.candidates for case in each.cases]

    @cached_property
    def ruled_out(self) -> set[str]:
        return {each.variant for each in self.candidates if each.is_ruled_out}

    def case_of(self, group: Group, item: Comparison) -> Case:
        """The findings on a comparison. The effect of a setting is no candidate, so it gets only the general rules."""
        own = (case for case in self.cases if case.item is item)
        return next(own, None) or judge(self.study, group, item, ON_ANY_COMPARISON)

    def is_ruled_out(self, item: Comparison) -> bool:
        """Whether the compared variant is ruled out. For the effect of a setting, whether all its variants are."""
        return {item.cells.variants[row] for _, row in item.contrast.pairs} <= self.ruled_out

    def after_gate(self, failed: Collection[str]) -> "Choice":
        """The choice once these variants have failed a threshold of the user's gate."""
        for candidate in self.candidates:
            if candidate.variant in failed and candidate.action == "ship":
                candidate.case.findings.append(found("fails_gate", Weight.NO_GAIN))
        return replace(self, candidates=_ranked([Candidate(each.cases) for each in self.candidates]))


def choose(study: StudyData) -> Choice:
    choice = _as_observed(study)
    if study.complete or not (study.groups or study.is_running):
        return choice
    is_settled = _is_settled(choice)
    settled = found("settled", Weight.NOTE, trials=study.missing + study.errors)
    for case in choice.cases:
        case.findings.append(settled if is_settled else found("incomplete", Weight.DOUBT))
    return Choice(study, [Candidate(each.cases) for each in choice.candidates], is_held_up=not is_settled)


def _as_observed(study: StudyData) -> Choice:
    """Judge the trials that there are. A wording that was edited away is no candidate, since it cannot be shipped."""
    cases: dict[str, list[Case]] = {}
    for group in sorted(study.groups, key=study.agent_name):
        if study.baseline in (None, group.variants[0]) and group.cells.trials[0].any():
            for item, facts in zip(group.comparisons, group.facts[1:], strict=False):
                if not facts.replaced:
                    cases.setdefault(facts.variant, []).append(judge(study, group, item))
    for own in cases.values():
        across_agents(own)
    return Choice(study, _ranked(list(map(Candidate, cases.values()))))


def _ranked(candidates: list[Candidate]) -> list[Candidate]:
    return sorted(sorted(candidates, key=lambda each: each.variant), key=Candidate.closeness, reverse=True)


def _is_settled(choice: Choice) -> bool:
    """Whether the action stays the same however the trials that are missing or in error would end."""

    def outcome(each: Choice) -> tuple[object, ...]:
        best = each.candidates[0]
        return (best.action,) if best.action == "keep" else (best.variant, best.lead and best.lead.weight)

    if choice.study.goes_on or not choice.candidates:
        return False
    best = choice.candidates[0]
    if best.action == "open" and best.lead and best.lead.weight not in (Weight.HARM, Weight.TRADE_OFF):
        return False
    return all(outcome(_as_observed(each)) == outcome(choice) for each in completions(choice.study, best.variant))


def _rank(merit: Finding) -> int:
    """How great a merit is. One from a new rule, which is not listed here, ranks highest."""
    return _MERITS.index(merit.code) if merit.code in _MERITS else len(_MERITS)


def _merit_rank(case: Case) -> int:
    return max(map(_rank, case.merits), default=-1)


def _gain(case: Case) -> float:
    return case.item.estimate.difference * case.item.metric.sign if case.item.measured else 0
