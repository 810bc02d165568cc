"""A whole reply as the events in which each API streams it."""

import base64
import json
import struct
import zlib

PIECE = 16  # characters in one event


def _pieces(text):
    return [text[start : start + PIECE] for start in range(0, len(text or ""), PIECE)]


def _messages(body, asked):
    usage = body.get("usage")
    opening = body | {"content": [], "stop_reason": None} | ({"usage": usage | {"output_tokens": 1}} if usage else {})
    yield {"type": "message_start", "message": opening}
    for index, block in enumerate(body["content"]):
        if block["type"] == "tool_use":
            written = block["input"] if isinstance(block["input"], str) else json.dumps(block["input"])
            empty = block | {"input": {}}
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in ["", *_pieces(written)]]
        else:
            kind = block["type"]
            empty = {"type": kind, kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in _pieces(block[kind])]
            if kind == "thinking":
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield {"type": "content_block_start", "index": index, "content_block": empty}
        for delta in deltas:
            yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    counts = {"usage": {"input_tokens": None, "output_tokens": usage["output_tokens"]}} if usage else {}
    yield {"type": "message_delta", "delta": {"stop_reason": body["stop_reason"]}, **counts}
    yield {"type": "message_stop"}


def _responses(body, asked):
    yield {"type": "response.created", "response": body | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(body["output"]):
        yield {"type": "response.output_item.added", "output_index": index, "item": {"type": item["type"]}}
        kind = {"reasoning": "reasoning_summary_text", "message": "output_text"}.get(item["type"])
        parts = item.get("summary") or item.get("content") or [{"text": item["arguments"]}]
        for piece in _pieces(parts[0].get("text")):
            yield {"type": f"response.{kind or 'function_call_arguments'}.delta", "output_index": index, "delta": piece}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{body['status']}", "response": body}


def _chat(body, asked):
    (choice,) = body["choices"]
    message, head = choice["message"], {"id": body["id"], "object": "chat.completion.chunk", "model": body["model"]}
    deltas = [{"role": "assistant", "content": ""}]
    for field in ("reasoning_content", "content", "refusal"):
        deltas += [{field: piece} for piece in _pieces(message.get(field))]
    for index, call in enumerate(message.get("tool_calls", [])):
        function = call["function"]
        deltas.append({"tool_calls": [call | {"index": index, "function": function | {"arguments": ""}}]})
        for piece in _pieces(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if "usage" in body and asked.get("stream_options", {}).get("include_usage"):
        yield head | {"choices": [], "usage": body["usage"]}
    yield "[DONE]"


EVENTS = {"anthropic": _messages, "openai": _responses, "compatible": _chat}
KEEP_ALIVES = {
    "anthropic": {"type": "ping"},
    "openai": {"type": "keepalive"},
    "compatible": {"choices": [{"index": 0, "delta": {"content": ""}, "finish_reason": None}]},
}


def server_sent(event):
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


def aws_frame(event):
    """Bedrock's binary framing: two lengths, their checksum, headers, the payload and a checksum of all."""
    fields = {b":message-type": b"event", b":event-type": b"chunk", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    lengths = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    frame = lengths + struct.pack(">I", zlib.crc32(lengths)) + headers + payload
    return frame + struct.pack(">I", zlib.crc32(frame))
