"""The settings under `server`."""

import os
import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Literal, Self
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalkit.errors import EvalkitError
from evalkit.redaction import FROM_VARIABLE, keep_secret, setting_with_secret
from evalkit.servers.local.command import WORKSPACE, Command
from evalkit.support.json_data import Json, leaves, to_json
from evalkit.support.strict import Names, Strict
from evalkit.variants.settings import ResponseHandling
from evalkit.variants.texts import GENERATED

Revision = Literal["handshake", "stateless"]  # of MCP: those up to 2025-11-25, and the later ones
USUAL_FEATURES = frozenset({"roots", "elicitation"})  # what a client declares to a server, unless its driver differs


def variables(names: Iterable[str], key: str) -> dict[str, str]:
    """The values of the caller's variables, each of which is a secret from now on."""
    try:
        return {name: keep_secret(os.environ[name], name) for name in names}
    except KeyError as error:
        raise EvalkitError(f"{key} names the environment variable {error.args[0]}, which is not set.") from None


def _as_text(value: object) -> object:
    return to_json(value) if isinstance(value, bool) else value


def _variable_name(name: str) -> str:
    if not name.isidentifier() or (len(name) > 19 and not name.isupper()):  # not echoed: it may be the secret itself
        raise ValueError("give the name of an environment variable, not its value")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


class ServerSettings(Strict):
    """What every server takes. One that can change its own presentation overrides the two methods."""

    kind: str  # stands for the server in labels
    defaults: ResponseHandling = Field(default_factory=ResponseHandling)

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        if key := setting_with_secret(self.model_dump(exclude={"kind", "env", "headers"}, exclude_defaults=True)):
            raise ValueError(
                f"server.{key} is stored, so it may hold no secret. Name the secret's variable instead: in server.env, "
                f"as server.headers.HEADER=NAME, or as {FROM_VARIABLE}NAME in place of an argument"
            )
        return self

    def base_config(self, folder: Path) -> Json:
        """The server's own configuration, before any variant changes it."""
        return {}

    def configure(self, base: Json, chosen: Json, texts: Json) -> Json:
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


class ConnectionSettings(ServerSettings):
    """Of any MCP server that is not evalkit's own."""

    protocol: Revision | None = None  # by default the handshake, if the server takes it
    overlap: bool | None = None  # whether trials run side by side; by default, unless they can share state


class LocalSettings(ProcessSettings, ConnectionSettings):
    """Of a server that a command starts. A subclass says which command."""

    cwd: str | None = Field(None, min_length=1)  # by default the trial's workspace
    set_env: dict[str, Annotated[str, BeforeValidator(_as_text)]] = Field(default_factory=dict)
    ref: str | None = Field(None, min_length=1)
    build: str | list[str] | None = None
    sandbox: bool = True
    network: bool = True
    readable: Names = Field(default_factory=list)
    writable: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _all_take_effect(self) -> Self:
        if self.build and not self.ref:
            raise ValueError("server.build needs server.ref, such as server.ref=main,working-tree")
        if not self.sandbox and (self.readable or self.writable or not self.network):
            raise ValueError("server.readable, server.writable and server.network=false need the sandbox")
        if self.cwd and WORKSPACE in self.cwd and not self.cwd.startswith(WORKSPACE):
            raise ValueError(f"server.cwd can have {WORKSPACE} only at its start")
        for name in self.set_env:
            if name in self.env:
                raise ValueError(f"{name} is in both server.env and server.set_env")
        return self

    def command_in(self, folder: Path) -> Command:
        raise NotImplementedError

    @property
    def names(self) -> list[str]:
        """Those of the servers, where the settings can name several."""
        return []

    def is_remote(self, folder: Path) -> bool:
        """Whether there is no command after all, as for a config's entry with a URL."""
        return False

    def files_with_secrets(self, folder: Path) -> list[Path]:
        return []

    def parts(self, folder: Path) -> dict[str, str]:
        """What a resumed study must still match."""
        given = self.model_dump(
            include={"cwd", "set_env", "build", "network", "writable", "protocol"}, exclude_defaults=True
        )
        return {key: to_json(value) for key, value in leaves(given).items()}


class StdioSettings(LocalSettings):
    command: Names

    @model_validator(mode="after")
    def _has_a_command(self) -> Self:
        if not self.command:
            raise ValueError("server=stdio needs server.command=[PROGRAM,ARGUMENT,…]")
        return self

    def command_in(self, folder: Path) -> Command:
        return Command(self.command, folder, self.set_env, self.cwd)

    def parts(self, folder: Path) -> dict[str, str]:
        return {"command": shlex.join(self.command)} | super().parts(folder)


class HttpSettings(ConnectionSettings):
    url: str
    headers: dict[str, VariableName] = Field(default_factory=dict)  # header → the variable that holds its value

    @model_validator(mode="after")
    def _has_a_url(self) -> Self:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("server=http needs server.url=http://HOST:PORT/PATH or https://…")
        return self
