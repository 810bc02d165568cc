"""The kinds of value in a task file, each with what the JSON Schema allows for it."""

import json
import re
from contextlib import suppress
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, ConfigDict, JsonValue, TypeAdapter, WithJsonSchema, WrapValidator

from evalkit.support.yaml_files import typed


def listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [] if value is None else [value]


def _text(value: Any) -> str:
    if isinstance(value, dict | list):
        raise ValueError("must be text. Quote text that starts with [ or {, or holds ': '")
    if value is None:
        raise ValueError("has no value. Quote the word null, and text that starts with #")
    return str(value)


def _filled(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty")
    return text


def _phrase(text: str) -> str:
    return text.removesuffix("\n")  # which YAML's `|` and `>` add


def _compiles(pattern: str) -> str:
    if "\b" in pattern:
        raise ValueError("holds a backspace, which is what \\b means in double quotes. Use single quotes")
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


def decoded(value: Any, kinds: type | tuple[type, ...] = (list, dict), parse_float: type = float) -> Any:
    """The list or mapping that a text holds as JSON, as a table's cell does. Any other value stays as it is."""
    if isinstance(value, str):
        with suppress(ValueError, RecursionError):
            if isinstance(data := json.loads(value, parse_float=parse_float), kinds):
                return data
    return value


def _json(value: Any) -> Any:
    return typed(decoded(value))


def one_or_several(kind: Any) -> WrapValidator:
    """For `kind | list[kind]`: a mistake is reported once, and not for each side of the union."""
    one, several = (TypeAdapter(each, config=ConfigDict(defer_build=True)) for each in (kind, list[kind]))

    def validate(value: Any, handler: object) -> Any:
        return (several if isinstance(value, list) else one).validate_python(value)

    return WrapValidator(validate)


Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Filled = Annotated[Text, AfterValidator(_filled)]
Phrase = Annotated[Filled, AfterValidator(_phrase)]
Phrases = Annotated[list[Phrase], BeforeValidator(listed, json_schema_input_type=Filled | list[Filled])]
Pattern = Annotated[Phrase, AfterValidator(_compiles)]
JsonData = Annotated[JsonValue, BeforeValidator(_json), WithJsonSchema({})]
Arguments = Annotated[dict[str, JsonValue], BeforeValidator(_json), WithJsonSchema({"type": "object"})]
