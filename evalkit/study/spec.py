"""The typed settings of a run. They are stored with the run, so that the study can resume from any folder."""

import re
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypedDict, Unpack

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    field_validator,
    model_validator,
)

from evalkit.analysis.scorecard.rows import ScorecardRow
from evalkit.errors import EvalkitError, explain, suggest
from evalkit.limits import Limits
from evalkit.support.components import Component
from evalkit.support.json_data import Json, layered
from evalkit.support.strict import Names, Strict
from evalkit.tasks import Selection
from evalkit.trial.arm import ArmSpec, component, with_provider
from evalkit.trial.judge import JudgeSettings


class ReplaySettings(Strict):
    """Where recorded calls come from. With neither a study nor a recording, the tasks' first scripts are replayed."""

    study: str | None = None
    variant: str | None = None
    results: str | None = None
    recording: Names = Field(default_factory=list)
    files: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.study and self.recording:
            raise ValueError("give replay.study or replay.recording, not both")
        if (self.variant or self.results) and not self.study:
            raise ValueError("replay.variant and replay.results need replay.study=NAME")
        if self.files and not self.recording:
            raise ValueError("replay.files needs replay.recording=PATH")
        return self


class StudySettings(Strict):
    """What holds for every arm of a run."""

    tasks: Names | None = None
    select: Selection = Field(default_factory=Selection)
    data: str | None = None
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    repeats: PositiveInt | None = None
    stop: Literal["decided"] | None = None  # `repeats` is then the most that may run
    margin: float | None = Field(None, gt=0, lt=1)  # the largest loss of pass rate that counts as no worse
    effect: float | None = Field(None, gt=0, le=1)  # the difference in pass rate that a dry run plans for
    recheck: bool = True  # before a Ship, tasks that seem broken run again
    reuse: bool = False  # the baseline's trials from earlier studies
    reuse_days: PositiveFloat = 7
    limits: Limits = Field(default_factory=Limits)
    judge: JudgeSettings | None = None
    question: str | None = None
    scorecard: dict[str, ScorecardRow] = Field(default_factory=dict)  # by the name of its row
    baseline: str | None = None
    budget_usd: PositiveFloat | None = None
    seed: int = 0
    concurrency: PositiveInt | None = Field(None, le=1024)
    requests_at_once: PositiveInt | None = None
    jobs: PositiveInt = 16
    redact: Names = Field(default_factory=list)  # regular expressions for further text that is never stored

    @field_validator("redact")
    @classmethod
    def _are_patterns(cls, patterns: list[str]) -> list[str]:
        for pattern in patterns:
            try:
                if re.fullmatch(pattern, ""):
                    raise ValueError(f"'{pattern}' matches the empty text. Write + in place of *")
            except re.error as error:
                raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
        return patterns

    @field_validator("judge", mode="before")
    @classmethod
    def _names_a_provider(cls, judge: Any) -> Any:
        return with_provider(judge, "judge")

    @classmethod
    def validated(cls, values: Json) -> Self:
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise EvalkitError(f"Bad setting: {explain(error)}") from error


# These settings may change between the runs of one study.
OPERATIONAL = (
    "concurrency",
    "requests_at_once",
    "jobs",
    "budget_usd",
    "seed",
    "baseline",
    "launcher",
    "judge",
    "stop",
    "margin",
    "effect",
    "recheck",
    "reuse",
    "reuse_days",
    "redact",
    "scorecard",
)


class Regrading(TypedDict, total=False):
    """The keywords of `Study.regrade`. Values are checked when they are used."""

    judge: Any
    budget_usd: float | None
    concurrency: int | None
    tasks: str | list[str] | None
    data: str | None


class Changes(Regrading, total=False):
    """The keywords of `StudySpec.replace` and `Study.resume`."""

    select: Any
    replay: Any
    repeats: int | None
    stop: Literal["decided"] | None
    margin: float | None
    effect: float | None
    recheck: bool
    reuse: bool
    reuse_days: float
    limits: Any
    question: str | None
    scorecard: Any
    baseline: str | None
    seed: int
    requests_at_once: int | None
    jobs: int
    redact: str | list[str]
    arms: Any
    folder: Path | str
    launcher: Any
    command: list[str]


class StudySpec(StudySettings):
    """Every arm on every task. A setting that is not given is taken over from the study's earlier runs."""

    arms: list[ArmSpec] = Field(min_length=1)
    folder: Path = Field(default_factory=Path.cwd)  # where relative paths, conf/ and experiments/ are found
    launcher: Annotated[Component | None, component("hydra/launcher")] = None  # None is this process
    command: list[str] = Field(default_factory=list)  # only for the record

    @field_validator("folder")
    @classmethod
    def _absolute(cls, folder: Path) -> Path:
        return folder.expanduser().absolute()

    def replace(self, **settings: Unpack[Changes]) -> Self:
        """A copy with other values for settings of the whole run: `spec.replace(repeats=5)`."""
        return self.validated({**self._given(), **settings})

    def vary(self, *changes: Json) -> Self:
        """A copy whose arms are the first one under each change: `spec.vary({}, {"hide": "timeout_ms"})`."""
        for key in (key for change in changes for key in change if key not in ArmSpec.model_fields):
            raise EvalkitError(f"{key!r} is not a setting of an arm. {suggest(key, ArmSpec.model_fields)}")
        first = self.arms[0].model_dump(exclude_unset=True)
        return self.replace(arms=[layered(first, change) for change in changes], command=[])

    def __repr__(self) -> str:
        given = self.model_dump(include={"tasks", "repeats", "stop", "margin", "budget_usd"}, exclude_none=True)
        return (
            f"<StudySpec: {', '.join([f'{len(self.arms)} arms', *(f'{key}={value}' for key, value in given.items())])}>"
        )

    __str__ = __repr__

    def to_json(self) -> str:
        return self.replace().model_dump_json(exclude_unset=True)

    def refuse_unused_settings(self) -> None:
        """Refuse a model or replay setting that no driver would use, and a model driver without a model."""
        name = self.arms[0].driver.name
        replays = [arm.driver_takes("recordings", self.folder) for arm in self.arms]
        with_model = [arm for arm in self.arms if arm.driver_takes("model", self.folder)]
        for arm in with_model:
            if arm.model is None:
                raise EvalkitError(f"driver={arm.driver.name} needs a model, such as model=anthropic model.name=NAME.")
        if not with_model and any(arm.model for arm in self.arms):
            raise EvalkitError(f"A model is set, but driver={name} would not use it. Add driver=model.")
        if self.replay.model_fields_set and not any(replays):
            raise EvalkitError(f"replay.* is set, but driver={name} would not use it. Add driver=replay.")
        if self.replay.model_fields_set and not all(replays):
            raise EvalkitError("Recorded calls can only be replayed. Run the other drivers as a study of their own.")

    def _given(self) -> Json:
        return {name: getattr(self, name) for name in self.model_fields_set | {"folder"}}
