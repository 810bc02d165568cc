"""What the variants are compared on, and which values of the settings make sense."""

import math
from dataclasses import dataclass

import numpy as np

from evalkit.analysis.cells import Cells
from evalkit.analysis.metrics import Metric, number
from evalkit.errors import EvalkitError

_WIDEST_MARGIN = 3  # times the mean of a token count, a time or a cost


@dataclass(frozen=True)
class Criteria:
    metric: Metric
    margin: float | None = None  # the largest loss that still counts as no worse
    effect: float | None = None  # the difference to plan a larger study for

    def __post_init__(self) -> None:
        for name, value in {"margin": self.margin, "effect": self.effect}.items():
            if value is None:
                continue
            if not (isinstance(value, int | float | np.number) and 0 < value < math.inf):
                raise EvalkitError(f"The {name} must be a number above 0, in the unit of the metric; not {value!r}.")
            if self.metric.proportion and value >= 1:
                raise EvalkitError(f"The {name} for {self.metric.name} is a fraction: write 0.05 for 5 points.")
            if self.metric.whole_unit and value < 1:
                raise EvalkitError(
                    f"The {name} for {self.metric.name} is in {self.metric.whole_unit}, and {value:g} is less than "
                    f"one. It is not a share: for 5% of 2,000 {self.metric.whole_unit}, write 100."
                )

    def refuse_wide_margin(self, cells: Cells) -> None:
        """Such a margin was meant as a share or in another unit, and would let any variant pass."""
        measure = cells.measures[self.metric.name]
        if self.margin is None or not self.metric.continuous or not measure.count[0].any():
            return
        mean = abs(measure.total[0].sum() / measure.count[0].sum())
        if mean and self.margin > _WIDEST_MARGIN * mean:
            raise EvalkitError(
                f"A margin of {self.metric.size(self.margin)} is {number(self.margin / mean)} times the baseline's "
                f"mean {self.metric.label}. It is in the metric's own unit: for 5%, write {0.05 * mean:.2g}."
            )
