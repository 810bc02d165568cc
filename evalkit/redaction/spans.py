"""Putting `[secret]` in place of what a search finds, in a text or in JSON data."""

import json
import re
from base64 import b64decode, b64encode
from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from evalkit.redaction.known import Extent

REDACTED = "[secret]"

Rewrite = Callable[[str], str]
Find = Callable[[str], Iterable[Extent]]

_PICTURES = (b"\x89PNG", b"\xff\xd8\xff", b"GIF8", b"RIFF")  # a pattern would match their bytes by chance
_STRING = re.compile(r'"(?:[^"\\\n]++|\\.)*+"?')  # the optional end keeps the search linear
_SCALAR = re.compile(rf"{_STRING.pattern}|-?\d[\d.eE+-]*")


def in_data(value: Any, change: Rewrite, in_pictures: Rewrite) -> Any:
    """JSON data, or bytes, with `change` applied to each text, key and whole number in it."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [in_data(item, change, in_pictures) for item in value]
    if isinstance(value, bytes):
        text = value.decode(errors="surrogateescape")
        return (in_pictures if value.startswith(_PICTURES) else change)(text).encode(errors="surrogateescape")
    if isinstance(value, dict):
        blobs = _blobs(value)
        changed = {key: in_data(blobs.get(key, item), change, in_pictures) for key, item in value.items()}
        changed |= {key: b64encode(changed[key]).decode() for key in blobs}
        return {change(key) if isinstance(key, str) else key: item for key, item in changed.items()}
    if type(value) is int and 1000 <= abs(value) < 10**100 and change(str(value)) != str(value):
        return REDACTED
    return value


def _blobs(block: dict[str, Any]) -> dict[str, bytes]:
    """What a block of MCP content holds in base64."""
    key = "blob" if "uri" in block else "data" if "mimeType" in block else None
    with suppress(KeyError, TypeError, ValueError):
        if key and b64encode(data := b64decode(block[key])).decode() == block[key]:
            return {key: data}
    return {}


def in_strings(text: str, find: Find, *, in_each_string: bool) -> str:
    """Redact inside the text's quoted strings, decoded: all with `in_each_string`, else those with escapes."""

    def in_string(quoted: re.Match[str]) -> str:
        if not (in_each_string or "\\" in quoted[0]):
            return quoted[0]
        try:
            decoded = json.loads(quoted[0], strict=False)
        except ValueError:
            return quoted[0]
        changed = in_text(decoded, find, in_each_string=in_each_string)
        return quoted[0] if changed == decoded else json.dumps(changed, ensure_ascii=quoted[0].isascii())

    return _STRING.sub(in_string, text) if '"' in text and (in_each_string or "\\" in text) else text


def in_text(text: str, find: Find, *, in_each_string: bool = False) -> str:
    """Redact what `find` finds, first in the quoted strings and then in the whole text. JSON stays valid."""
    text = in_strings(text, find, in_each_string=in_each_string)
    if not (spans := _outside_marks(text, find)):
        return text
    changed = _replaced(text, spans)
    if _is_json(text) and (any('"' in text[start:end] for start, end in spans) or not _is_json(changed)):
        return _without_scalars(text, spans)
    return changed


def _outside_marks(text: str, find: Find) -> list[Extent]:
    """The spans to redact, sorted and merged. An earlier `[secret]` is skipped, so a second pass changes nothing."""
    spans: list[Extent] = []
    offset = 0
    for part in text.split(REDACTED):
        for start, end in sorted(find(part)):
            if spans and offset + start <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], offset + end)
            elif start < end:
                spans.append((offset + start, offset + end))
        offset += len(part) + len(REDACTED)
    return spans


def _replaced(text: str, spans: list[Extent]) -> str:
    starts, ends = zip(*spans, strict=True)
    return REDACTED.join(text[after:before] for after, before in zip((0, *ends), (*starts, None), strict=True))


def _without_scalars(text: str, spans: list[Extent]) -> str:
    """JSON text with a quoted `[secret]` in place of each string or number that a span reaches into."""
    ends = [end for _, end in spans]

    def replace(scalar: re.Match[str]) -> str:
        at = bisect_right(ends, scalar.start())
        return f'"{REDACTED}"' if at < len(spans) and spans[at][0] < scalar.end() else scalar[0]

    return _SCALAR.sub(replace, text)


def _is_json(text: str) -> bool:
    try:
        return isinstance(json.loads(text), dict | list | str)
    except (ValueError, RecursionError):
        return False
