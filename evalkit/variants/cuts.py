"""What a real client loses of a presentation on its way to the model."""

import json
from collections.abc import Iterator

from evalkit.json_data import Json, to_json
from evalkit.variants.diff import Change, diff_presentations
from evalkit.variants.presentation import Presentation


def cuts(presentation: Presentation, sent: Json | None) -> list[Change]:
    """The instructions and descriptions that the model never gets whole, not even after a search.

    `sent` is the driver's. There are no cuts unless that is a real client. `after` is None where a text is dropped.
    """
    if not sent or "received" not in sent:
        return []
    received = Presentation(**sent["received"])
    lost = []
    for change in diff_presentations(presentation, received):
        is_read = change.part == "instructions" or change.part.endswith(" description")  # titles are for people
        if change.kind == "prose" and is_read and _words(change.before) not in _words(change.after):
            lost.append(change)
    for tool in presentation.tools:
        if received.tool(tool["name"]) is None:
            lost.append(Change(tool["name"], "schema", to_json(tool), None))
    return [change for change in lost if not _has_moved(change, received)]


def describe_cuts(lost: list[Change]) -> str:
    """Such as "drops send.sql description; cuts instructions from 6,000 to 4,109 characters"."""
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
    """A client that rewrites a schema, as Claude Code does a root `anyOf`, keeps a parameter's text elsewhere in it."""
    tool = received.tool(change.part.partition("/")[0])
    if tool is None:
        return False
    parts = diff_presentations(Presentation(None, []), Presentation(None, [tool]))
    return any(_words(part.after) == _words(change.before) for part in parts if part.kind == "prose")


def _words(text: str | None) -> str:
    return " ".join((text or "").split())
