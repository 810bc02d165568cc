"""The settings under `overrides` and `output`."""

from typing import Annotated, Any, Literal, Self

import jmespath
import regex
from pydantic import Field, PositiveInt, field_validator, model_validator

from evalkit.support.json_data import Json
from evalkit.support.strict import Strict

LANGUAGES = ("r", "python", "sql")
DEFAULT_LANGUAGES = ["python", "sql"]

ToolName = Annotated[str, Field(pattern=r"^[A-Za-z0-9_.-]{1,128}$")]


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
                raise ValueError(f"{old} is not a valid pattern: {error}") from None
            if not old:
                raise ValueError("the text to replace is empty")
        return replacements

    @property
    def given(self) -> Json:
        return self.model_dump(exclude_none=True)


def pattern_in(key: str) -> str | None:
    """The regular expression in a key of `output.replace` such as `/a+/`, or None if the key is plain text."""
    return key[1:-1] if len(key) > 2 and key[0] == key[-1] == "/" else None


class ParameterOverride(Strict):
    enabled: bool = True
    name: str | None = Field(None, min_length=1)
    keywords: Json = Field(default_factory=dict, alias="schema")  # laid over its schema; null removes one
    required: bool | None = None
    description: str | TextFile | None = None
    value: Any = None  # a fixed value, which hides the parameter. An explicit null is a value too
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
            raise ValueError("a hidden parameter cannot also set name, schema or required")
        if self.is_fixed and self.enabled and "enabled" in self.model_fields_set:
            raise ValueError("a fixed value hides the parameter, so enabled cannot be true")
        return self


class ResponseHandling(Strict):
    response_target: Literal["context", "display"] | None = None
    display_hint: str | None = None
    response_scheduling: str | None = None


class ToolOverride(ResponseHandling):
    visible: bool = True
    name: ToolName | None = None
    title: str | None = None
    description: str | TextFile | None = None
    instructions: str | TextFile | None = None
    annotations: Json = Field(default_factory=dict)  # null removes one
    parameters: dict[str, ParameterOverride] = Field(default_factory=dict)
    output: Output = Field(default_factory=Output)
    split: dict[ToolName, "ToolOverride"] | None = None  # the tools that are shown in its place

    @model_validator(mode="after")
    def _split_names_its_parts(self) -> Self:
        if self.split and (self.name or any(part.name or part.split for part in self.split.values())):
            raise ValueError(
                "the keys of split name the parts, so remove name from the tool and its parts, and do not split a part"
            )
        return self


def hidden_paths(mapping: Json) -> list[str]:
    """The parameters that a `tool` mapping or an override hides, such as `requirements.python`."""
    paths = []
    parameters = mapping.get("parameters")
    for name, settings in parameters.items() if isinstance(parameters, dict) else ():
        if isinstance(settings, dict):
            hidden = settings.get("enabled") is False or "value" in settings
            paths += [name] if hidden else [f"{name}.{path}" for path in hidden_paths(settings)]
    return paths


def outputs_of(shared: Output, overrides: dict[str, ToolOverride]) -> dict[str, Output]:
    """Each `output` that is set, by the name of its tool or part. The one for all tools is under `*`."""
    parts = {name: part for override in overrides.values() for name, part in (override.split or {}).items()}
    outputs = {"*": shared} | {name: override.output for name, override in (overrides | parts).items()}
    return {name: output for name, output in outputs.items() if output.given}
