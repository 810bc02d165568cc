"""The config keys `optimize` and `ablate`."""

from typing import Literal

from pydantic import Field

from evalkit.support.strict import Names, Strict


class SearchSettings(Strict):
    texts: Names = Field(["*"], min_length=1)  # the texts that may change, by name or pattern
    trials: int  # the most that run on the tuning tasks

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


class AblateSettings(SearchSettings):
    trials: int = Field(600, ge=20)
