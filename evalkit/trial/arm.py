"""What a trial runs: a variant on its server, under a driver, on one task."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from pydantic import BeforeValidator, Field, field_validator

from evalkit.drivers.model.settings import ClientSettings, ModelSettings
from evalkit.servers.base import Server
from evalkit.servers.settings import USUAL_FEATURES, variables
from evalkit.support.components import Component, load_target, parameter_names
from evalkit.tasks import Task
from evalkit.tasks.fields import listed
from evalkit.variants.bundle import VariantSettings
from evalkit.variants.diff import digests_of
from evalkit.variants.overlay import Overlay
from evalkit.variants.presentation import Digests, Presentation
from evalkit.variants.variant import Variant


def component(group: str) -> BeforeValidator:
    """Reads a setting that chooses a class, such as `driver`, as it is written or as it was stored."""

    def read(value: Any) -> Any:
        is_stored = isinstance(value, dict) and "target" in value and "_target_" not in value
        return value if is_stored or value is None else Component.written(group, value)

    return BeforeValidator(read)


def with_provider(settings: Any, group: str) -> Any:
    if isinstance(settings, dict) and "provider" not in settings:
        raise ValueError(f"choose a provider too: {group}=anthropic, openai, gemini, openrouter or compatible")
    return settings


class ArmSpec(VariantSettings):
    """One combination of a sweep: a presentation on a server, under a driver."""

    server: Annotated[Component, component("server")] = Field("console", validate_default=True)
    driver: Annotated[Component, component("driver")] = Field("scripted", validate_default=True)
    model: ModelSettings | None = None
    client: ClientSettings = Field(default_factory=ClientSettings)

    @field_validator("model", mode="before")
    @classmethod
    def _names_a_provider(cls, model: Any) -> Any:
        return with_provider(model, "model")

    @property
    def server_name(self) -> str:
        """What a real client calls the server."""
        name = self.server.options.get("name") or self.server.name
        return str(name[0] if isinstance(name, list) else name)

    def driver_takes(self, setting: str, folder: Path) -> bool:
        """Whether the driver's constructor names `model`, `client` or `recordings`."""
        return setting in parameter_names(load_target(self.driver.target, folder))


@dataclass(eq=False)
class Subject:
    """A variant, with what preflight sees of it and what the study calls it."""

    variant: Variant
    server: Server
    spec: ArmSpec  # the first that has this variant
    label: str
    features: frozenset[str] = USUAL_FEATURES  # what its client declares to the server
    advertised: Presentation = field(init=False)  # by the server
    presentation: Presentation = field(init=False)  # after `overrides`
    version: str = field(init=False)
    may_add_tools: bool = False  # the server has said that its list can change
    has_failed: bool = False  # whether its server has failed in a trial of this process
    lacks: dict[str, str] = field(default_factory=dict)  # by task, why it cannot be done under this variant
    takes_turns: set[str] = field(default_factory=set)  # the tasks whose trials run one at a time

    def credentials(self) -> dict[str, str]:
        """The variables that `server.env` names. A task's commands get them too."""
        return variables(listed(self.spec.server.options.get("env")), "server.env")

    def overlay(self, seed: str) -> Overlay:
        """The variant over all of the server's tools. Trials share one, unless the variant depends on their seed."""
        if any(axis.uses_seed(value) for axis, value in self.variant.levels):
            return Overlay(self.advertised, self.variant, seed)
        return self._shared_overlay

    @cached_property
    def _shared_overlay(self) -> Overlay:
        return Overlay(self.advertised, self.variant)

    @cached_property
    def digests(self) -> Digests:
        return digests_of(self.presentation, self.variant.server_name, self.version)


@dataclass(eq=False)
class Arm:
    """A variant under one driver, model and client. Each of the three has a label, and parts that identify it."""

    subject: Subject
    spec: ArmSpec
    driver: str
    driver_parts: dict[str, str]
    model: str | None = None
    model_parts: dict[str, str] = field(default_factory=dict)
    client: str | None = None

    @property
    def key(self) -> dict[str, str | None]:
        return {"variant": self.subject.label, "driver": self.driver, "model": self.model, "client": self.client}

    @property
    def driven_by(self) -> str:
        return ", ".join(filter(None, [self.driver, self.model, self.client]))


class Slot(NamedTuple):
    """One planned trial."""

    trial_id: str
    arm: Arm
    task: Task
    repeat: int  # from 0; those of a recheck are -1, -2, …
