"""A tool's result as a model is given it, and as it is stored. docs/results.md has the table."""

from base64 import b64decode, b64encode
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from pydantic_core import from_json

from evalkit.calls import Call, Image, is_for_model, reply_text
from evalkit.redaction import redacted
from evalkit.support.json_data import Json, to_json
from evalkit.variants.schemas import schema_problem

_IMAGE_TYPES = ("image/png", "image/jpeg", "image/gif", "image/webp")  # those that the providers take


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
    if call.structured is not None and not _repeats(call.structured, blocks):
        texts.append(to_json(call.structured))
    if blocks and not texts and not call.images:
        texts.append("[the result is for the user only]")
    if output_schema is not None and not call.is_error and (problem := _output_problem(result, output_schema)):
        texts.insert(0, f"The tool's result does not fit its output schema: {problem}")
        call.is_error = True
    call.output = reply_text(texts)
    if not all(map(_is_plain, blocks)):
        call.content = [_for_store(block) for block in blocks]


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
            if media_type.startswith("text/") or media_type.endswith(("/json", "+json", "/xml", "+xml")):
                return data.decode(errors="replace")
            return f"[{resource['uri']}: {media_type}, {len(data):,} bytes]"
        case {"type": "resource_link"}:
            about = [block.get("title") or block["name"], block.get("mimeType"), block.get("description")]
            return f"[link to {block['uri']}: {'; '.join(filter(None, about))}]"
    return to_json(block)


def _for_store(block: Json) -> Json:
    """Redacted here, since a secret is not recognised in the middle of base64."""
    stored = dict(block)
    for key in block.keys() & {"data", "blob"}:
        stored[key] = b64encode(redacted(b64decode(block[key]))).decode()
    if "resource" in block:
        stored["resource"] = _for_store(block["resource"])
    return stored


def _repeats(structured: Any, blocks: list[Json]) -> bool:
    """Whether the blocks hold every value of the structured result, as they do when it is their copy."""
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
