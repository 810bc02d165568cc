"""Console's settings, and how a variant's presentation settings become Console's own configuration."""

import copy
from collections.abc import Iterator
from pathlib import Path
from typing import Self

from pydantic import Field, model_validator

from evalkit.errors import EvalkitError
from evalkit.redaction import keep_secret
from evalkit.servers.console.config import base_config
from evalkit.servers.console.replies import TOOL
from evalkit.servers.console.runtimes import find_console
from evalkit.servers.settings import ProcessSettings
from evalkit.support.json_data import Json, agreed, digest, layered, leaves
from evalkit.support.strict import Names
from evalkit.variants.settings import DEFAULT_LANGUAGES, hidden_paths

ENVIRONMENT_KEYS = ("environment.", "resolver.environment.")


def hiding(path: str) -> Json:
    """The `tool` mapping that hides one parameter, such as `requirements.python`."""
    mapping: Json = {"enabled": False}
    for name in reversed(path.split(".")):
        mapping = {"parameters": {name: mapping}}
    return mapping


def with_digests(config: Json) -> Json:
    config = copy.deepcopy(config)
    for environment in _environments(config):
        environment.update({name: digest(keep_secret(value, name)) for name, value in environment.items()})
    return config


def with_values(config: Json, source: Json) -> Json:
    """Undo `with_digests`, taking the values from `source`: the user's config, read again."""
    values = {digest(value): keep_secret(value, name) for each in _environments(source) for name, value in each.items()}
    config = copy.deepcopy(config)
    for environment in _environments(config):
        for name, value in environment.items():
            if value not in values:
                raise EvalkitError(f"server.config: environment.{name} has changed since the run began.")
            environment[name] = values[value]
    return config


def _environments(config: Json) -> Iterator[Json]:
    for section in (config, config.get("resolver") or {}):
        yield section.get("environment") or {}


class ConsoleSettings(ProcessSettings):
    version: str | None = Field(None, pattern=r"^\d[\w.]*$")
    executable: str | None = None
    python: str | None = None  # a venv, `managed`, or by default evalkit's own
    r: str | None = None  # by default the R on PATH
    config: str | None = None  # the user's Console config, or `discover`
    sandbox: bool = True
    readable: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _names_one_binary(self) -> Self:
        if self.version and self.executable:
            raise ValueError("give server.version or server.executable, not both")
        return self

    def base_config(self, folder: Path) -> Json:
        return with_digests(self.read_config(folder))

    def read_config(self, folder: Path) -> Json:
        """The user's config with its secrets, which no plan may hold."""
        if self.config is None:
            return {}
        return base_config(self.config, project=folder, executable=find_console(self.executable, self.version, folder))

    def configure(self, base: Json, chosen: Json, texts: Json) -> Json:
        tool = agreed(chosen.get("tool", {}), texts, "The description and instructions settings and `tool`", "tool.")
        for path in chosen.get("hide", []):
            if path in hidden_paths(base.get("tool", {})):
                switch = next(iter(leaves(hiding(path), "tool.")))
                raise EvalkitError(f"server.config hides {path} already. To compare, sweep {switch}=true,false.")
            tool = agreed(tool, hiding(path), "`hide` and `tool`", "tool.")
        if "description" in tool and "description" in chosen.get("overrides", {}).get(TOOL, {}):
            raise EvalkitError(f"The description is set twice: overrides.{TOOL}.description would replace the other.")
        tool = {key: value for key, value in layered(base.get("tool", {}), tool).items() if value is not None}
        languages = ({"languages": DEFAULT_LANGUAGES} | base | chosen)["languages"]
        return {**base, "languages": languages, "tool": tool}
