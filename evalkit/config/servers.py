"""Which server a variant runs on, and what the harness changes in its tools."""

import re
from itertools import pairwise
from typing import Annotated, Any, Literal, Self
from urllib.parse import parse_qs, urlsplit

from pydantic import AfterValidator, Field, model_validator

from evalkit.strict import Names, Strict

FROM_VARIABLE = "env:"
_SECRET = re.compile(r"(?i)-*([a-z]+[-_])*(api[-_]?key|token|secret|password)")


def _variable_name(name: str) -> str:
    if not name.isidentifier() or (len(name) > 19 and not name.isupper()):  # not echoed: it may be the secret itself
        raise ValueError("give the name of an environment variable, not its value")
    return name


VariableName = Annotated[str, AfterValidator(_variable_name)]


class TextFile(Strict):
    file: str


class ParameterOverride(Strict):
    enabled: bool = True
    description: str | TextFile | None = None
    value: Any = None  # sent in place of a hidden parameter; null counts when it is written out
    parameters: dict[str, "ParameterOverride"] = Field(default_factory=dict)

    @property
    def is_fixed(self) -> bool:
        return "value" in self.model_fields_set

    @property
    def is_hidden(self) -> bool:
        return self.is_fixed or not self.enabled

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.is_fixed and self.enabled and "enabled" in self.model_fields_set:
            raise ValueError("a fixed value hides the parameter, so enabled cannot be true")
        return self


class ResponseHandling(Strict):
    response_target: Literal["context", "display"] | None = None
    display_hint: str | None = None
    response_scheduling: str | None = None


class ToolOverride(ResponseHandling):
    visible: bool = True
    name: str | None = Field(None, pattern=r"^[A-Za-z0-9_.-]{1,128}$")
    title: str | None = None
    description: str | TextFile | None = None
    instructions: str | TextFile | None = None
    parameters: dict[str, ParameterOverride] = Field(default_factory=dict)


class _Server(Strict):
    defaults: ResponseHandling = Field(default_factory=ResponseHandling)


class _Process(_Server):
    env: Names = Field(default_factory=list)  # the caller's variables that the server is given, by name

    @model_validator(mode="after")
    def _names_variables(self) -> Self:
        for name in self.env:
            _variable_name(name)
        return self


class ConsoleSettings(_Process):
    kind: Literal["console"] = "console"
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


class StdioSettings(_Process):
    kind: Literal["stdio"]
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


class HttpSettings(_Server):
    kind: Literal["http"]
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


ServerSettings = Annotated[ConsoleSettings | StdioSettings | HttpSettings, Field(discriminator="kind")]
