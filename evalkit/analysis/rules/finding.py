"""What a rule is given, and what it returns."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import Any

import numpy as np

from evalkit.analysis.data import Group, StudyData, VariantFacts
from evalkit.analysis.observed import Observed
from evalkit.analysis.stats.cells import Cells, Flags
from evalkit.analysis.stats.comparison import Comparison

SMALLEST_GAIN = 0.05  # of a rate, or as a share of an amount. Wordings that mean the same differ by less.
LARGEST_LOSS_TO_WEIGH = 0.1  # if more of the pass rate than this may be lost, the user is not asked to weigh a gain


class Weight(IntEnum):
    """What a finding does to a variant. Of several, the first here leads the decision."""

    UNSOUND = auto()  # No decision: the two sides cannot be compared
    RULES_OUT = auto()  # Keep, whatever it gains
    HARM = auto()  # Your call if it has a merit, and otherwise Keep
    DOUBT = auto()  # No decision: the figures may not mean what they say
    NO_GAIN = auto()  # Keep: there is nothing to ship it for
    UNPROVEN = auto()  # Keep for now: there is too little evidence
    TRADE_OFF = auto()  # Your call: its merit has a price
    NOTE = auto()  # A reader should know it
    MERIT = auto()  # A reason to ship


@dataclass(frozen=True)
class Finding:
    """One thing that speaks for or against a variant. `report/wording.py` has the sentence for each code."""

    code: str
    weight: Weight
    figures: dict[str, Any] = field(default_factory=dict)

    @property
    def blocks(self) -> bool:
        """Whether it keeps the variant from being shipped, and fails the `--require` gates."""
        return self.weight <= Weight.TRADE_OFF

    @property
    def fails_every_gate(self) -> bool:
        return self.weight <= Weight.HARM


def found(code: str, weight: Weight, **figures: Any) -> Finding:
    return Finding(code, weight, figures)


@dataclass(eq=False)
class Case:
    """One variant against the baseline under one agent, with what the rules have found so far."""

    study: StudyData
    group: Group
    item: Comparison
    findings: list[Finding] = field(default_factory=list)

    @property
    def variant(self) -> str:
        return self.item.contrast.variant

    @property
    def cells(self) -> Cells:
        return self.item.cells

    @property
    def observed(self) -> Observed:
        return self.group.observed

    @property
    def rows(self) -> list[int]:
        """The rows of the baseline and of the variant in the cells."""
        return list(self.item.contrast.pairs[0])

    @property
    def facts(self) -> tuple[VariantFacts, VariantFacts]:
        """The facts of the baseline and of the variant."""
        return self.group.facts[self.rows[0]], self.group.facts[self.rows[1]]

    @property
    def has_passes(self) -> bool:
        """Whether a model's passes were measured on both sides. A script's passes are exact, and need no test."""
        return self.item.measured and "passed" in self.cells.measures and not self.group.scripted

    @property
    def both_ran(self) -> Flags:
        return np.asarray(self.cells.ran[self.rows].all(axis=0))

    def has(self, *codes: str) -> bool:
        return any(each.code in codes for each in self.findings)

    def level(self, tests: int) -> float:
        """The one-sided level for each of a rule's tests. Over a whole study, they have 1.25% between them."""
        return self.item.level / 4 / sum(len(group.variants) - 1 for group in self.study.groups) / tests

    @property
    def lead(self) -> Finding | None:
        """The gravest of its blocking findings."""
        return min((each for each in self.findings if each.blocks), key=lambda each: each.weight, default=None)

    @property
    def merits(self) -> list[Finding]:
        return [each for each in self.findings if each.weight is Weight.MERIT]


Rule = Callable[[Case], Iterable[Finding]]
