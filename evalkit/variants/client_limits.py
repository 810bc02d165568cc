"""Where real clients cut a presentation. tests/clients compares each limit with the version that is named here."""

from collections.abc import Callable, Iterator
from typing import Any

from evalkit.json_data import to_json
from evalkit.variants.presentation import Presentation
from evalkit.variants.schemas import parameters

CLAUDE_CODE = "Claude Code 2.1.358"
CLAUDE_CODE_CUT = 4096
CLAUDE_CODE_CUT_AFTER_SEARCH = 16_384
CODEX = "Codex 0.177.4"
CODEX_SUMMARY = 250
CODEX_SCHEMA_BYTES = 5000

_CODEX_KEEPS = {"type", "description", "enum", "required", "$ref", "minItems"}
# A schema's structure: the keywords whose values are schemas.
_NESTED = {"items", "additionalProperties", "anyOf", "oneOf", "allOf"}
_NAMED = {"properties", "$defs", "definitions"}


def past_limits(presentation: Presentation) -> Iterator[str]:
    instructions = presentation.instructions or ""
    if (length := _length(instructions)) > CLAUDE_CODE_CUT:
        yield f"the instructions have {length:,} characters; {CLAUDE_CODE} cuts them at {CLAUDE_CODE_CUT:,}."
    if (length := len(instructions.partition("\n")[0])) > CODEX_SUMMARY:
        yield f"the instructions' first line has {length:,} characters; {CODEX} first shows {CODEX_SUMMARY}."
    for tool in presentation.tools:
        name, schema = tool["name"], tool["inputSchema"]
        if (length := _length(tool.get("description") or "")) > CLAUDE_CODE_CUT:
            yield (
                f"the description of {name} has {length:,} characters; {CLAUDE_CODE} cuts it at "
                f"{CLAUDE_CODE_CUT:,} when it shows the tool up front, and at {CLAUDE_CODE_CUT_AFTER_SEARCH:,} "
                "after a search."
            )
        size = codex_schema_bytes(schema)
        if size > CODEX_SCHEMA_BYTES and any(text for _, text in parameters(schema, schema)):
            yield (
                f"the schema of {name} has {size:,} bytes; above {CODEX_SCHEMA_BYTES:,}, "
                f"{CODEX} drops every parameter's description."
            )


def codex_schema_bytes(schema: Any) -> int:
    """Codex measures a schema as compact JSON, without the keywords that it never sends."""
    return len(to_json(only_keywords(schema, lambda key, value: key in _CODEX_KEEPS)).encode())


def only_keywords(schema: Any, keeps: Callable[[str, Any], bool]) -> Any:
    """The schema's structure, with only those other keywords that `keeps` accepts."""
    if isinstance(schema, list):
        return [only_keywords(each, keeps) for each in schema]
    if not isinstance(schema, dict):
        return schema
    kept = {}
    for key, value in schema.items():
        if keeps(key, value):
            kept[key] = value
        elif key in _NESTED:
            kept[key] = only_keywords(value, keeps)
        elif key in _NAMED:
            kept[key] = {name: only_keywords(each, keeps) for name, each in value.items()}
    return kept


def _length(text: str) -> int:
    """As JavaScript counts, where most emoji are two characters."""
    return len(text.encode("utf-16-le", errors="replace")) // 2
