"""The settings under `server`."""

import re
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, model_validator

from evalkit.errors import EvalkitError
from evalkit.json_data import Json
from evalkit.strict import Names, Strict
from evalkit.variants.settings import ResponseHandling
from evalkit.variants.texts import GENERATED

FROM_VARIABLE = "env:"
_SECRET = re.compile(r"(?i)-*([a-z]+[-_])*(api[-_]?key|token|secret|password)")


def _variable_name(name: str) -> str:
    if not name.isidentifier() or (len(name) > 19 and not name.isupper()):  # not echoed: it may be the secret itself
        raise ValueError("give the name of an environment variable, not its value")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


class ServerSettings(Strict):
    """What every server takes. One that can change its own presentation overrides the two methods."""

    kind: str  # stands for the server in labels
    defaults: ResponseHandling = Field(default_factory=ResponseHandling)

    def base_config(self, folder: Path) -> Json:
        """The server's own configuration, before any variant changes it."""
        return {}

    def configure(self, base: Json, chosen: Json, texts: Json, folder: Path) -> Json:
        """That configuration under the `chosen` presentation settings. `texts` are those of them that were read."""
        for key in ("languages", "hide", "description", "tool"):
            if chosen.get(key) not in (None, [], GENERATED):
                raise EvalkitError(
                    f"{key} is a setting of Console. Under server={self.kind}, use overrides.TOOL.description "
                    "or overrides.TOOL.parameters.NAME.enabled=false."
                )
        return {}


class ProcessSettings(ServerSettings):
    env: Names = Field(default_factory=list)  # the caller's variables that the server is given, by name

    @model_validator(mode="after")
    def _names_variables(self) -> Self:
        for name in self.env:
            _variable_name(name)
        return self


class StdioSettings(ProcessSettings):
    command: Names

    @model_validator(mode="after")
    def _has_a_command(self) -> Self:
        if not self.command:
            raise ValueError("server=stdio needs server.command=[PROGRAM,ARGUMENT,…]")
        for word, following in pairwise([*self.command, ""]):
            flag, joined, _ = word.partition("=")
            is_given = joined or (flag.startswith("-") and following and not following.startswith(("-", FROM_VARIABLE)))
            if _SECRET.fullmatch(flag) and is_given:
                raise ValueError(f"server.command is stored. Keep the secret out of it: {flag},{FROM_VARIABLE}VARIABLE")
        return self


class HttpSettings(ServerSettings):
    url: str
    headers: dict[str, VariableName] = Field(default_factory=dict)  # header → the variable that holds its value

    @model_validator(mode="after")
    def _has_a_url(self) -> Self:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("server=http needs server.url=http://HOST:PORT/PATH or https://…")
        if url.username or url.password or any(map(_SECRET.fullmatch, parse_qs(url.query))):
            raise ValueError("server.url is stored, so it may hold no secret; use server.headers.NAME=VARIABLE")
        return self
