"""One job of a sweep, validated. Nothing deeper sees Hydra's objects."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, field_validator, model_validator

from evalkit.config.model import ClientSettings, ModelSettings
from evalkit.config.servers import ServerSettings, ToolOverride
from evalkit.strict import Names, Strict
from evalkit.tasks import Selection


class Bundle(Strict):
    """The presentation settings, which a named `variant` can hold too. None is unset."""

    languages: Names | None = None
    hide: Names | None = None
    description: str | None = None
    instructions: str | None = None
    tool: dict[str, Any] = Field(default_factory=dict)
    overrides: dict[str, ToolOverride] = Field(default_factory=dict)


class Limits(Strict):
    turns: PositiveInt = 30
    seconds: PositiveFloat = 600
    call_seconds: PositiveFloat = 330  # Console's own advice is a poll of 300 s
    startup_seconds: PositiveFloat = 60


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
    """What every job of a sweep must agree on."""

    tasks: Names | None = None
    select: Selection = Field(default_factory=Selection)
    data: str | None = None
    replay: ReplaySettings = Field(default_factory=ReplaySettings)
    repeats: PositiveInt | None = None
    limits: Limits = Field(default_factory=Limits)
    question: str | None = None
    exclude: list[dict[str, Any]] = Field(default_factory=list)
    results: str = Field("results", min_length=1)
    study: str | None = Field(None, min_length=1, max_length=80)
    baseline: str | None = None
    budget_usd: PositiveFloat | None = None
    seed: int = 0
    concurrency: PositiveInt | None = Field(None, le=1024)
    jobs: PositiveInt = 16


class Settings(Bundle, StudySettings):
    label: str | None = Field(None, min_length=1)
    variant: Bundle | None = None
    server: ServerSettings
    driver: Literal["scripted", "replay", "model"] = "scripted"
    model: ModelSettings | None = None
    client: ClientSettings = Field(default_factory=ClientSettings)

    @field_validator("model", mode="before")
    @classmethod
    def _names_a_provider(cls, model: Any) -> Any:
        if isinstance(model, dict) and "provider" not in model:
            raise ValueError("choose a provider too: model=anthropic, model=openai or model=compatible")
        return model

    @model_validator(mode="after")
    def _has_a_model(self) -> Self:
        if self.driver == "model" and self.model is None:
            raise ValueError("driver=model needs a model, such as model=anthropic model.name=NAME")
        return self
