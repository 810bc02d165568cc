"""The kinds of value in a task file, each with what the JSON Schema allows for it."""

import re
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, JsonValue, WithJsonSchema

from evalkit.files import typed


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


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"is not a regular expression: {error}") from None
    return pattern


Text = Annotated[str, BeforeValidator(_text), WithJsonSchema({"type": ["string", "number", "boolean"]})]
Filled = Annotated[Text, AfterValidator(_filled)]
Texts = Annotated[list[Filled], BeforeValidator(listed, json_schema_input_type=Filled | list[Filled])]
Pattern = Annotated[Filled, AfterValidator(_compiles)]
Json = Annotated[JsonValue, BeforeValidator(typed), WithJsonSchema({})]
Arguments = Annotated[dict[str, JsonValue], BeforeValidator(typed), WithJsonSchema({"type": "object"})]
