"""The settings that make a presentation."""

from typing import Any, Literal, Self

import jmespath
import regex
from pydantic import Field, PositiveInt, field_validator, model_validator

from evalkit.support.components import Component
from evalkit.support.json_data import Json, layered
from evalkit.support.strict import Names, Strict

LANGUAGES = ("r", "python", "sql")
DEFAULT_LANGUAGES = ["python", "sql"]


class TextFile(Strict):
    file: str


class Output(Strict):
    """What is done to a result on its way to the model, in this order."""

    select: str | None = None  # JMESPath
    format: Literal["json", "compact_json", "yaml", "csv", "markdown", "toon"] | None = None
    replace: dict[str, str] | None = None  # a key between slashes is a pattern
    function: str | None = Field(None, pattern=r".+\.py:\w+$")
    max_chars: PositiveInt | None = None

    @field_validator("select")
    @classmethod
    def _is_jmespath(cls, expression: str | None) -> str | None:
        if expression is not None:
            jmespath.compile(expression)  # its errors are ValueErrors
        return expression

    @field_validator("replace")
    @classmethod
    def _has_valid_patterns(cls, replacements: dict[str, str] | None) -> dict[str, str] | None:
        for old in replacements or ():
            try:
                regex.compile(pattern_in(old) or "")
            except regex.error as error:
                raise ValueError(f"{old} is no valid pattern: {error}") from None
            if not old:
                raise ValueError("the text to replace is empty")
        return replacements

    @property
    def given(self) -> Json:
        return self.model_dump(exclude_none=True)


def pattern_in(key: str) -> str | None:
    """The pattern, if a key of `output.replace` is one."""
    return key[1:-1] if len(key) > 2 and key[0] == key[-1] == "/" else None


class ParameterOverride(Strict):
    enabled: bool = True
    name: str | None = Field(None, min_length=1)
    keywords: Json = Field(default_factory=dict, alias="schema")  # laid over its schema; null removes one
    required: bool | None = None
    description: str | TextFile | None = None
    value: Any = None  # sent in place of a hidden parameter; null counts when it is written out
    parameters: dict[str, "ParameterOverride"] = Field(default_factory=dict)

    @property
    def is_fixed(self) -> bool:
        return "value" in self.model_fields_set

    @property
    def is_hidden(self) -> bool:
        return self.is_fixed or not self.enabled

    @property
    def changes_schema(self) -> bool:
        own = bool(self.name or self.keywords) or self.required is not None
        return own or any(each.changes_schema for each in self.parameters.values())

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.is_hidden and (self.name or self.keywords or self.required):
            raise ValueError("a hidden parameter takes no name, schema or required")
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
    annotations: Json = Field(default_factory=dict)  # null removes one
    parameters: dict[str, ParameterOverride] = Field(default_factory=dict)
    output: Output = Field(default_factory=Output)


class Bundle(Strict):
    """The presentation settings, which a named `variant` can hold too. None is unset."""

    languages: Names | None = None
    hide: Names | None = None
    description: str | None = None
    instructions: str | None = None
    tool: dict[str, Any] = Field(default_factory=dict)
    overrides: dict[str, ToolOverride] = Field(default_factory=dict)
    output: Output = Field(default_factory=Output)
    only: Names | None = None  # `all`, or the tools that stay visible
    tool_order: Literal["advertised", "reversed", "sorted", "shuffled"] | list[str] | None = None
    system: str | TextFile | None = None
    files: dict[str, str] | Names | None = None  # a mapping gives each its name in the workspace
    skills: Names | None = None


class NamedVariant(Bundle):
    """A file in conf/variant/."""

    server: Json = Field(default_factory=dict)  # settings on top of the run's server, or with `kind` another server


class VariantSettings(Bundle):
    """The presentation settings of one variant, and the named bundle that they add to."""

    label: str | None = Field(None, min_length=1)
    variant: NamedVariant | None = None
    variant_name: str | None = None  # the bundle's file in conf/variant/

    @model_validator(mode="before")
    @classmethod
    def _takes_the_variants_server(cls, data: Any) -> Any:
        variant = data.get("variant") if isinstance(data, dict) else None
        own = variant.get("server") if isinstance(variant, dict) else None
        if not own or not isinstance(own, dict) or "server" not in cls.model_fields:
            return data
        return data | {"server": _server_under(own, data.get("server", "console"))}


def _server_under(own: Json, given: Any) -> Component:
    is_stored = isinstance(given, dict) and "target" in given
    server = Component.model_validate(given) if is_stored else Component.written("server", given)
    if "kind" in own or "_target_" in own:
        other = Component.written("server", own.get("kind") or own)
        server = server if server.target == other.target else other
    options = {key: value for key, value in own.items() if key not in ("kind", "_target_")}
    return server.model_copy(update={"options": layered(server.options, options)})


def hidden_paths(mapping: Json) -> list[str]:
    """The parameters that a `tool` mapping or an override hides, such as `requirements.python`."""
    paths = []
    parameters = mapping.get("parameters")
    for name, settings in parameters.items() if isinstance(parameters, dict) else ():
        if isinstance(settings, dict):
            hidden = settings.get("enabled") is False or "value" in settings
            paths += [name] if hidden else [f"{name}.{path}" for path in hidden_paths(settings)]
    return paths
