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
from evalkit.support.placeholders import PORT, names_in, without_placeholders
from evalkit.support.strict import Names, Strict
from evalkit.tasks.fields import Pattern, listed
from evalkit.variants.settings import ResponseHandling
from evalkit.variants.texts import GENERATED

Revision = Literal["handshake", "stateless"]  # of MCP: those up to 2025-11-25, and the later ones
USUAL_FEATURES = frozenset({"roots", "elicitation"})  # what a client declares to a server, unless its driver differs


def variables(names: Iterable[str], key: str) -> dict[str, str]:
    """Read environment variables, and register their values as secrets. `key` names the setting in errors."""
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
Patterns = Annotated[list[Pattern], BeforeValidator(listed)]


class OAuthSettings(Strict):
    """A client that was registered beforehand. With none, `evalkit login` registers one."""

    issuer: str | None = None
    client_id: str | None = None
    client_secret: VariableName | None = None
    redirect_uri: str | None = None
    scopes: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        if (self.client_secret and not self.client_id) or (self.client_id and not self.issuer):
            raise ValueError(
                "give both client_id and issuer, which is the URL of the server that registered the client"
            )
        return self

    @property
    def needs_no_browser(self) -> bool:
        """Whether the client logs in as itself, with the client credentials grant."""
        return bool(self.client_secret) and not self.redirect_uri


class ServerSettings(Strict):
    """The settings of every server. One that can configure its own texts overrides `base_config` and `configure`."""

    kind: str  # stands for the server in labels
    defaults: ResponseHandling = Field(default_factory=ResponseHandling)

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        stored = self.model_dump(
            exclude={"kind", "env", "headers", "oauth", "errors", "outages"}, exclude_defaults=True
        )
        if key := setting_with_secret(without_placeholders(stored)):
            raise ValueError(
                f"server.{key} is stored, so it must not hold a secret. Name its variable instead: in server.env, "
                f"as server.headers.HEADER=NAME, or as {FROM_VARIABLE}NAME in place of an argument"
            )
        return self

    def other_target(self, folder: Path) -> str | None:
        """The class that these settings need, if it is not the one that `server=` names."""
        return None

    def logins(self, folder: Path) -> list[tuple[str, OAuthSettings]]:
        """The URLs at which `evalkit login` can log in, each with its OAuth settings."""
        return []

    def base_config(self, folder: Path) -> Json:
        """The server's own configuration, before any variant changes it."""
        return {}

    def configure(self, base: Json, chosen: Json, texts: Json) -> Json:
        """The server's configuration under the `chosen` settings. `texts` holds their description and instructions."""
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
    """The settings of any MCP server that is not evalkit's own."""

    protocol: Revision | None = None  # by default the handshake, if the server takes it
    overlap: bool | None = None  # whether trials run side by side; by default, unless they may share a backend
    errors: Patterns = Field(default_factory=list)  # results that are the tool's errors, though not marked so
    outages: Patterns | None = None  # results that are the backend's fault; by default, errors with HTTP 502 to 504


class LocalSettings(ProcessSettings, ConnectionSettings):
    """The settings of a server that a command starts. A subclass says which command."""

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
        """The servers' names, for settings that can name several."""
        return []

    def is_remote(self, folder: Path) -> bool:
        """Whether the server is reached at a URL, and not started by a command."""
        return False

    def files_with_secrets(self, folder: Path) -> list[Path]:
        return []

    def refuse_settings_of_a_command(self, *allowed: str) -> None:
        """Refuse settings that need a command, such as `cwd`, for a server that has only a URL."""
        allowed += (*ConnectionSettings.model_fields, "env", "oauth")
        for key in sorted(self.model_dump(exclude_defaults=True).keys() - set(allowed)):
            raise EvalkitError(f"server.{key} is for a server that a command starts, and this one has only a URL.")

    def parts(self, folder: Path) -> dict[str, str]:
        """What a resumed study must still match."""
        keys = {"cwd", "set_env", "build", "network", "writable", "protocol", "errors", "outages"}
        given = self.model_dump(include=keys, exclude_defaults=True)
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


class HttpSettings(LocalSettings):
    """The settings of an HTTP server: one that is already running or, given a `command`, one for each trial."""

    url: str
    headers: dict[str, VariableName] = Field(default_factory=dict)  # header → the variable that holds its value
    oauth: OAuthSettings = Field(default_factory=OAuthSettings)
    command: Names = Field(default_factory=list)

    @model_validator(mode="after")
    def _can_be_reached(self) -> Self:
        url = urlsplit(self.url)
        if url.scheme not in ("http", "https") or not url.hostname:
            raise ValueError("server=http needs server.url=http://HOST:PORT/PATH or https://…")
        if len({bool(self.command), PORT in names_in(self.url), PORT in names_in([self.command, self.set_env])}) > 1:
            raise ValueError(
                "to start a server for each trial, write {port} in server.url, as in http://127.0.0.1:{port}/mcp, "
                "and in server.command or server.set_env"
            )
        if not self.network:
            raise ValueError("server.network=false would cut evalkit off from an HTTP server")
        if self.oauth.client_id and "authorization" in map(str.lower, self.headers):
            raise ValueError("server.oauth and server.headers.Authorization both say how to log in. Give one")
        return self

    def header_values(self) -> dict[str, str]:
        values = variables(self.headers.values(), "server.headers")
        return {header: keep_secret(values[name].strip(), header) for header, name in self.headers.items()}

    def other_target(self, folder: Path) -> str | None:
        return "evalkit.servers.started_http.StartedHttpServer" if self.command else None

    def logins(self, folder: Path) -> list[tuple[str, OAuthSettings]]:
        return [] if names_in(self.url) else [(self.url, self.oauth)]

    def is_remote(self, folder: Path) -> bool:
        return not self.command

    def command_in(self, folder: Path) -> Command:
        return Command(self.command, folder, self.set_env, self.cwd)

    def parts(self, folder: Path) -> dict[str, str]:
        command = {"command": shlex.join(self.command)} if self.command else {}
        protocol = {"protocol": self.protocol} if self.protocol else {}
        return {"url": self.url} | command | super().parts(folder) | protocol
