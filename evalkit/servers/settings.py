"""The settings under `server`."""

import re
import shlex
from itertools import pairwise
from pathlib import Path
from typing import Annotated, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from evalkit.errors import EvalkitError
from evalkit.redaction import is_secret_name
from evalkit.servers.local.command import WORKSPACE, Command
from evalkit.support.json_data import Json, leaves, to_json
from evalkit.support.strict import Names, Strict
from evalkit.variants.settings import ResponseHandling
from evalkit.variants.texts import GENERATED

FROM_VARIABLE = "env:"
_SECRET = re.compile(r"(?i)-*([a-z]+[-_])*(api[-_]?key|token|secret|password)")
_URL_WITH_PASSWORD = re.compile(r"://[^/\s:]*:[^/\s]+@")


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


class LocalSettings(ProcessSettings):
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
        for name, value in self.set_env.items():
            if is_secret_name(name) or _URL_WITH_PASSWORD.search(value):
                raise ValueError(f"server.set_env is stored. Export the secret, and give server.env={name}")
            if name in self.env:
                raise ValueError(f"{name} is in both server.env and server.set_env")
        return self

    def command_in(self, folder: Path) -> Command:
        raise NotImplementedError

    def is_remote(self, folder: Path) -> bool:
        """Whether there is no command after all, as for a config's entry with a URL."""
        return False

    def files_with_secrets(self, folder: Path) -> list[Path]:
        return []

    def parts(self, folder: Path) -> dict[str, str]:
        """What a resumed study must still match."""
        given = self.model_dump(include={"cwd", "set_env", "build", "network", "writable"}, exclude_defaults=True)
        return {key: to_json(value) for key, value in leaves(given).items()}


class StdioSettings(LocalSettings):
    command: Names

    @model_validator(mode="after")
    def _has_a_command(self) -> Self:
        if not self.command:
            raise ValueError("server=stdio needs server.command=[PROGRAM,ARGUMENT,…]")
        refuse_secret_arguments(self.command, "server.command")
        return self

    def command_in(self, folder: Path) -> Command:
        return Command(self.command, folder, self.set_env, self.cwd)

    def parts(self, folder: Path) -> dict[str, str]:
        return {"command": shlex.join(self.command)} | super().parts(folder)


def refuse_secret_arguments(words: list[str], key: str) -> None:
    for word, following in pairwise([*words, ""]):
        flag, joined, _ = word.partition("=")
        is_given = joined or (flag.startswith("-") and following and not following.startswith(("-", FROM_VARIABLE)))
        if _SECRET.fullmatch(flag) and is_given:
            raise ValueError(f"{key} is stored. Keep the secret out of it: {flag},{FROM_VARIABLE}VARIABLE")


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
