"""Reading a server's replies: what a model is given, what is stored, and what it means. See docs/results.md."""

from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic_core import from_json

from evalkit.blame import Event, Incident
from evalkit.calls import Call, Image, Outcome, is_for_model, reply_text
from evalkit.redaction import Converted, redacted, withheld
from evalkit.support.json_data import Json, to_json
from evalkit.variants.overlay import Overlay
from evalkit.variants.schemas import schema_problem

TOOLS_CHANGED = "the server's tool list or instructions changed during the study"
SERVER_GONE = "[the server has exited]"
_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that the providers take


class ServerFault(Incident):
    """The server, not the agent, failed."""

    def __init__(self, reason: str) -> None:
        super().__init__(Event.SERVER_FAULT, reason)


class Reader:
    """Decides the outcome of each call in a session. This base class knows only MCP, and no particular server."""

    tells_of_exit = True  # if the server exits, a call may be the cause, so the agent is told and goes on
    runs_calls_apart = False  # calls run in a worker, so they cannot block the server or garble its replies

    def read(self, call: Call, schema: Json) -> None:
        """Set a call's `outcome` and `printed` from its reply. Calls arrive in order."""
        call.printed = call.output
        if not call.is_error:
            call.outcome = Outcome.OK
        elif call.output == SERVER_GONE:
            call.outcome = Outcome.DIED
        else:  # MCP reports bad arguments and a tool's own failure alike
            call.outcome = Outcome.INVALID if schema_problem(call.arguments, schema) else Outcome.EXCEPTION

    def require_backend(self, call: Call) -> None:
        """Raise an Incident if the reply shows that the server's backend is down. Called after `read`."""

    def deals_with_running_work(self, arguments: Json) -> bool:
        """Whether a call with these arguments waits for, feeds or stops work that an earlier call left running."""
        return False

    def awaits_same_input(self, call: Call) -> bool:
        """Whether the work still waits for the input that this call gave it."""
        return False


def read_result(call: Call, result: Json, output_schema: Json | None) -> None:
    """Fill in a call from MCP's result, in its wire form."""
    blocks = result.get("content", [])
    call.is_error, call.structured = bool(result.get("isError")), result.get("structuredContent")
    shown = [block for block in blocks if is_for_model(block)]
    has_several_resources = sum(block["type"] == "resource" for block in shown) > 1
    texts = []
    for block in shown:
        if has_several_resources and block["type"] == "resource":
            texts.append(f"[{block['resource']['uri']}]")
        if isinstance(part := _for_model(block), Image):
            call.images.append(part)
        else:
            texts.append(part)
    is_null = "structuredContent" in result and output_schema is not None and not blocks
    if (call.structured is not None or is_null) and not _repeats(call.structured, blocks):
        texts.append(to_json(call.structured))
    if blocks and not texts and not call.images:
        texts.append("[the result is for the user only]")
    if output_schema is not None and not call.is_error and (problem := _output_problem(result, output_schema)):
        texts.insert(0, f"The tool's result does not fit its output schema: {problem}")
        call.is_error = True
    call.output = reply_text(texts)
    if not all(map(_is_plain, blocks)) or sum(block["type"] == "text" for block in blocks) > 1:
        call.content = blocks


def is_text_type(media_type: str) -> bool:
    return media_type.startswith("text/") or media_type.endswith(("/json", "+json", "/xml", "+xml"))


def _is_plain(block: Json) -> bool:
    return block["type"] in ("text", "image") and block.keys() <= {"type", "text", "data", "mimeType"}


def _for_model(block: Json) -> str | Image:
    match block:
        case {"type": "text", "text": text} | {"type": "resource", "resource": {"text": text}}:
            return str(text)
        case {"type": "image"}:
            return Image(block["mimeType"], b64decode(block["data"]))
        case {"type": "audio"}:
            return f"[{block['mimeType']} audio]"
        case {"type": "resource", "resource": resource}:
            media_type, data = resource.get("mimeType", "binary"), b64decode(resource["blob"])
            if media_type in _IMAGE_TYPES:
                return Image(media_type, data)
            if is_text_type(media_type):
                return data.decode(errors="replace")
            return f"[{resource['uri']}: {media_type}, {len(data):,} bytes]"
        case {"type": "resource_link"}:
            about = [block.get("title") or block["name"], block.get("mimeType"), block.get("description")]
            return f"[link to {block['uri']}: {'; '.join(filter(None, about))}]"
    return to_json(block)


def present(call: Call, overlay: Overlay) -> None:
    """Reshape a reply as the variant says. Secrets are removed first: once cut or converted, they could be missed."""
    overlay.present(call)
    if (given := call.given) is None:
        return

    def converted_after(removal: Callable[[Any], Any]) -> str:
        parts = {"output": call.output, "content": call.content, "structured": call.structured}
        if (cleaned := {name: removal(part) for name, part in parts.items()}) == parts:
            return given
        overlay.present(copy := replace(call, given=None, **cleaned))
        return copy.for_model

    call.given = converted_after(withheld)
    if (from_redacted := converted_after(redacted)) != call.given:
        call.given = Converted(call.given)
        call.given.from_redacted = from_redacted


def _repeats(structured: Any, blocks: list[Json]) -> bool:
    """Whether the content blocks already hold every value of the structured result."""
    known = set(_values(blocks))
    for block in blocks:
        with suppress(ValueError):
            known.update(_values(from_json(block.get("text", ""))))
    return bool(blocks) and known.issuperset(_values(structured))


def _values(data: Any) -> Iterator[Any]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values(item)
    else:
        yield data


def _output_problem(result: Json, schema: Json) -> str | None:
    if "structuredContent" not in result:
        return "it has no structured content"
    return schema_problem(result["structuredContent"], schema)


def mcp_result(call: Call) -> Json:
    """A call's reply in MCP's wire form: as the server sent it, unless the variant changes it."""
    if call.acknowledgement is not None:
        return {"content": [{"type": "text", "text": call.acknowledgement}]}
    blocks = call.content
    if blocks is None or call.given is not None:
        blocks = [{"type": "text", "text": call.for_model}] if call.for_model else []
        for image in call.images:
            blocks.append({"type": "image", "mimeType": image.media_type, "data": b64encode(image.data).decode()})
    # The clients show structured content in place of the text.
    structured = {} if call.structured is None or call.given is not None else {"structuredContent": call.structured}
    return {"content": blocks, "isError": call.is_error, **structured}
