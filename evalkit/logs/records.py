"""A log file as JSON records. A line that cannot be read keeps its place, since it may have held a prompt."""

import gzip
import json
import re
import zlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.support.files import MB, require_file
from evalkit.support.json_data import Json

GAP = "unreadable line"  # the `type` of a record that replaces such a line. It has `may_hide_prompt`
_MAX_LOG_BYTES = 1000 * MB
_DEEPEST = 100  # levels of JSON; far deeper ones overflow the stack of whatever walks them
_OF_MODEL_OR_TOOL = re.compile(
    rb'"(?:type|role)": ?"(?:assistant|tool_result|reasoning|token_\w+|[aA]gent_?\w+|\w+_call\w*|McpToolCall)"'
)


def read_records(path: Path) -> list[Json]:
    """The records of a JSON or JSON Lines file. A record that was written twice is returned once."""
    content = _content(path)
    with suppress(ValueError, RecursionError):
        whole = parsed(content)
        return [record for record in (whole if isinstance(whole, list) else [whole]) if isinstance(record, dict)]
    records: list[Json] = []
    seen: set[str | bytes] = set()
    previous = b""
    for line in filter(None, map(bytes.strip, content.splitlines())):
        try:
            record = parsed(line)
        except (ValueError, RecursionError):
            is_record = line.startswith(b"{") or b'":' in line  # and not a message that the client printed
            record = {"type": GAP, "may_hide_prompt": is_record and not _OF_MODEL_OR_TOOL.search(line)}
        if isinstance(record, dict):
            identity = record["uuid"] if isinstance(record.get("uuid"), str) else line
            is_identified = "uuid" in record or "timestamp" in record
            if not (identity in seen if is_identified else line == previous and record.get("type") != GAP):
                records.append(record)
            if is_identified:
                seen.add(identity)
        previous = line
    return records


def time_span(records: list[Json]) -> tuple[datetime | None, float | None]:
    """When the records begin, in UTC, and the seconds until the last."""
    times = []
    for record in records:
        with suppress(KeyError, TypeError, ValueError, OverflowError):
            times.append(datetime.fromisoformat(record["timestamp"]).astimezone(UTC).replace(tzinfo=None))
    return (min(times), (max(times) - min(times)).total_seconds() or None) if times else (None, None)


def _content(path: Path) -> bytes:
    require_file(path, _MAX_LOG_BYTES)
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb") as file:
            content = file.read(_MAX_LOG_BYTES + 1) if path.suffix == ".gz" else file.read()
    except (OSError, EOFError, zlib.error) as error:
        raise EvalkitError(f"{path}: cannot be read ({error}).") from None
    if len(content) > _MAX_LOG_BYTES:
        raise EvalkitError(f"{path} expands past the limit of {_MAX_LOG_BYTES // MB:,} MB. Split it.")
    if content.startswith((b"\xff\xfe", b"\xfe\xff")):
        raise EvalkitError(f"{path} is not UTF-8 text. Save the file as UTF-8.")
    return content


def parsed(text: str | bytes) -> Any:
    """Parse JSON. Raises RecursionError if it is nested too deeply."""
    value = json.loads(text)
    level = [value]
    for _ in range(_DEEPEST):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [item for holder in holders for item in holder]):
            return value
    raise RecursionError
