"""A tool's reply as the client gets it under a variant that changes results."""

from dataclasses import dataclass

from evalkit.calls import Call, is_for_model
from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from evalkit.servers.replies import is_text_type, present, read_result
from evalkit.support.json_data import Json, to_json
from evalkit.variants.overlay import Overlay


@dataclass(frozen=True)
class Asked:
    """A call as the client wrote it, with what its reply needs."""

    tool: str
    arguments: Json
    advertised: Json  # the server's tool behind it
    overlay: Overlay


def own_result(text: str, *, is_error: bool) -> Json:
    """A result that the proxy gives by itself, without calling the server."""
    return {"content": [_text(text)], "isError": is_error, "resultType": "complete"}


def presented_result(result: Json, asked: Asked) -> Json:
    """The result as the variant presents it. Returns `result` itself if nothing changes or it is unreadable."""
    call = Call(asked.tool, asked.arguments, server_tool=asked.advertised["name"])
    try:
        read_result(call, result, asked.advertised.get("outputSchema"))
    except Exception:  # a malformed block can raise anything
        return result
    try:
        present(call, asked.overlay)
    except EvalkitError as error:
        if call.is_error:
            return result
        told = f"The tool ran, but evalkit serve could not reshape its result: {redact(str(error))}"
        return _with_blocks(result, [_text(told)]) | {"isError": True}
    blocks = result.get("content", [])
    if call.acknowledgement is not None:
        shown = blocks or [_text(to_json(call.structured))]
        to_user = [_meant_for("user", block) for block in shown]
        return _with_blocks(result, [_meant_for("assistant", _text(call.acknowledgement)), *to_user])
    if call.given is None:
        return result
    others = [block for block in blocks if not (is_for_model(block) and _is_text(block))]
    return _with_blocks(result, [_text(call.given), *others]) | {"isError": call.is_error}


def presented_error(error: Json, asked: Asked) -> Json:
    """A JSON-RPC error with the variant's `output` applied to its message, as in a trial."""
    call = Call(asked.tool, asked.arguments, server_tool=asked.advertised["name"], is_error=True)
    call.output = str(error.get("message", ""))
    try:
        present(call, asked.overlay)
    except EvalkitError:
        return error
    return error if call.given is None else error | {"message": call.given}


def _with_blocks(result: Json, blocks: list[Json]) -> Json:
    """The result with new content blocks. Structured content is dropped, or clients would show that instead."""
    return {key: value for key, value in result.items() if key != "structuredContent"} | {"content": blocks}


def _text(text: str) -> Json:
    return {"type": "text", "text": text}


def _meant_for(audience: str, block: Json) -> Json:
    return block | {"annotations": (block.get("annotations") or {}) | {"audience": [audience]}}


def _is_text(block: Json) -> bool:
    """Whether the block is wholly part of the reshaped text, and so need not be sent again."""
    if block["type"] == "resource" and "blob" in block["resource"]:
        return is_text_type(block["resource"].get("mimeType", ""))
    return block["type"] not in ("image", "audio")
