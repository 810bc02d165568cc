"""The parts of a presentation that a real client cuts or drops before the model sees them."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from evalkit.support.json_data import Json, to_json
from evalkit.variants.diff import Change, diff_presentations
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
    """The text's length as JavaScript counts it, where most emoji are two characters."""
    return len(text.encode("utf-16-le", errors="replace")) // 2


def cuts(presentation: Presentation, sent: Json | None) -> list[Change]:
    """The instructions and descriptions that the model never gets whole, not even after a search.

    `sent` is the driver's record of what it sent. Only a real client makes cuts. A dropped text has `after` None.
    """
    if not sent or "received" not in sent:
        return []
    received = Presentation(**sent["received"])
    lost = []
    for change in diff_presentations(presentation, replace(received, extras=presentation.extras)):
        is_read = change.part == "instructions" or change.part.endswith(" description")  # titles are for people
        if change.kind == "prose" and is_read and _words(change.before) not in _words(change.after):
            lost.append(change)
    for tool in presentation.tools:
        if received.tool(tool["name"]) is None:
            lost.append(Change(tool["name"], "schema", to_json(tool), None))
    return [change for change in lost if not _has_moved(change, received)]


def describe_cuts(lost: list[Change]) -> str:
    """A summary such as "drops send.sql description; cuts instructions from 6,000 to 4,109 characters"."""
    dropped = [change.part for change in lost if not change.after]
    phrases = []
    if len(dropped) > 3:
        phrases.append(f"drops {len(dropped)} texts ({', '.join(dropped[:2])}, …)")
    elif dropped:
        phrases.append(f"drops {', '.join(dropped)}")
    for change in lost:
        if change.before and change.after:
            phrases.append(f"cuts {change.part} from {len(change.before):,} to {len(change.after):,} characters")
    return "; ".join(phrases)


def dropped_keywords(presentation: Presentation, sent: Json) -> list[str]:
    """The keywords, such as `default`, that are in the advertised schemas and in none that the model gets."""
    return sorted(set(_keywords(presentation)) - set(_keywords(Presentation(**sent["received"]))))


def _keywords(presentation: Presentation) -> Iterator[str]:
    schemas = Presentation(None, [{"name": t["name"], "inputSchema": t["inputSchema"]} for t in presentation.tools])
    for change in diff_presentations(Presentation(None, []), schemas):
        if change.kind == "schema" and isinstance(schema := json.loads(change.after or "null"), dict):
            yield from schema.keys() - {"name", "$schema"}
        elif change.kind == "prose" and change.part.endswith(" title"):
            yield "title"


def _has_moved(change: Change, received: Presentation) -> bool:
    """Whether the text only moved within the schema, as when Claude Code rewrites a root `anyOf`."""
    tool = received.tool(change.part.partition("/")[0])
    if tool is None:
        return False
    parts = diff_presentations(Presentation(None, []), Presentation(None, [tool]))
    return any(_words(part.after) == _words(change.before) for part in parts if part.kind == "prose")


def _words(text: str | None) -> str:
    return " ".join((text or "").split())
