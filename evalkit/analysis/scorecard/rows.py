"""The setting `scorecard`: what each row asks."""

from typing import Self

from pydantic import Field, model_validator

from evalkit.analysis.metrics import METRICS
from evalkit.errors import suggest
from evalkit.support.strict import Names, Strict


class ScorecardRow(Strict):
    """One question. By default it compares the share of trials that passed and showed no behaviour to avoid."""

    tags: Names = Field(default_factory=list)  # it counts the tasks with any of these, or else all
    avoid: Names = Field(default_factory=list)  # behaviours, as `explain` names them; of an error, a part is enough
    unless: Names = Field(default_factory=list)  # tags of the tasks in which those behaviours are no fault
    conduct_only: bool = False  # a trial need not pass to count, so it can be stopped early
    metric: str = "passed"

    @model_validator(mode="after")
    def _takes_effect(self) -> Self:
        if self.metric not in METRICS:
            raise ValueError(f"unknown metric {self.metric!r}. {suggest(self.metric, METRICS)}")
        if self.avoid and self.metric != "passed":
            raise ValueError("give avoid or metric, not both. To have both, write two rows")
        if (self.unless or self.conduct_only) and not self.avoid:
            raise ValueError(f"{'unless' if self.unless else 'conduct_only'} needs avoid beside it")
        return self
