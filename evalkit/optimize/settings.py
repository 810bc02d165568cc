"""The config keys `optimize` and `ablate`."""

from typing import Literal, Self

from pydantic import Field, model_validator

from evalkit.strict import Names, Strict


class SearchSettings(Strict):
    texts: Names = Field(["*"], min_length=1)  # the texts that may change, by name or pattern
    trials: int  # the most that run on the tuning tasks
    margin: float = Field(0.1, gt=0, lt=1)  # the largest fall of the pass rate that a shorter text may risk

    @property
    def seeks_gain(self) -> bool:
        """Whether the finalist must pass more, and not merely no less."""
        return False


class OptimizeSettings(SearchSettings):
    goal: Literal["passed", "tokens"] = "passed"
    trials: int = Field(300, ge=20)

    @property
    def seeks_gain(self) -> bool:
        return self.goal == "passed"

    @model_validator(mode="after")
    def _margin_has_a_use(self) -> Self:
        if self.goal == "passed" and "margin" in self.model_fields_set:
            raise ValueError("margin has a use only with optimize.goal=tokens")
        return self


class AblateSettings(SearchSettings):
    trials: int = Field(600, ge=20)
