"""The three APIs from the server's side. Written from the SDKs' types and the APIs' known errors, not from evalkit."""

import base64
import json
import re
import uuid
from hashlib import sha256


class Refusal(Exception):
    """The real API would answer HTTP 400."""


def need(condition, message):
    if not condition:
        raise Refusal(message)


def _new_id(prefix):
    return f"{prefix}_{uuid.uuid4().hex}"


def _sign(text):
    return sha256(text.encode()).hexdigest()


def _setting(body):
    """What Anthropic's newer models bind their thinking to."""
    return _sign(json.dumps([body.get("system"), body.get("tools")]))[:8]


def _written(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _check_name(name):
    need(re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name), f"name {name!r} does not match pattern '^[a-zA-Z0-9_-]+$'")


def _check_fields(value, allowed):
    for key in value:
        need(key in allowed.split(), f"Unknown parameter: '{key}'")


def _check_call(call):
    """vLLM and llama.cpp parse the history's arguments again, for their chat templates."""
    _check_name(call["name"])
    try:
        need(isinstance(json.loads(call["arguments"]), dict), "arguments must be an object")
    except ValueError as error:
        raise Refusal(f"arguments are not JSON: {error}") from None


def _check_image(media_type, data):
    need(media_type in ("image/png", "image/jpeg", "image/gif", "image/webp"), f"unsupported type {media_type}")
    need(media_type != "image/png" or base64.b64decode(data).startswith(b"\x89PNG"), "Could not process image")


def _check_image_url(url):
    _check_image(*url.removeprefix("data:").split(";base64,"))


class Api:
    prefix = "/v1"

    def __init__(self):
        self.reasoned = set()  # the ids of calls that came with reasoning, which must come back with them

    def _read_tools(self, request, definitions, schema_key):
        need(request.body.get("tools") != [], "tools: must not be empty")
        for tool in definitions:
            _check_name(tool["name"])
            need(isinstance(tool.get("description", ""), str), "description must be a string")
            schema = tool[schema_key]
            need(schema.get("type") == "object", "the schema must be of type object")
            need(not {"oneOf", "anyOf", "allOf"} & set(schema), "no oneOf, anyOf or allOf at the top level")
            described = {"description": tool["description"]} if "description" in tool else {}
            request.tools.append({"name": tool["name"], **described, "inputSchema": schema})
        need(len({tool["name"] for tool in request.tools}) == len(request.tools), "Tool names must be unique")

    def _call_ids(self, say, prefix):
        ids = [_new_id(prefix) for _ in say.calls]
        self.reasoned.update(ids if say.reasoning else [])
        return zip(ids, say.calls, strict=True)

    def error(self, fail):
        return {"error": {"message": fail.message, "type": "invalid_request_error", "param": None, "code": fail.code}}


class Messages(Api):
    prefix, path = "", "/v1/messages"
    fields = "model max_tokens messages system tools tool_choice thinking temperature cache_control output_config speed"

    def read(self, request):
        body = request.body
        need("anthropic-version" in request.headers, "anthropic-version: header is required")
        need("max_tokens" in body, "max_tokens: Field required")
        need(json.dumps(body).count('"cache_control"') <= 4, "A maximum of 4 blocks with cache_control may be provided")
        _check_fields(body, f"{self.fields} stream")
        for tool in body.get("tools", []):
            _check_fields(tool, "name description input_schema cache_control strict")
            for name in tool["input_schema"].get("properties", ()):
                need(re.fullmatch(r"[a-zA-Z0-9_.-]{1,64}", name), "Property keys should match pattern")
        self._read_tools(request, body.get("tools", []), "input_schema")
        request.system = self._text(body.get("system", ""), request)
        request.prompt = self._text(body["messages"][0]["content"], request)
        need(body["messages"][-1]["role"] == "user", "The conversation must end with a user message")
        pending = []
        for message in body["messages"]:
            need(message["role"] in ("user", "assistant") and message["content"], "messages: bad role or no content")
            self._text(message["content"], request)
            blocks = [] if isinstance(message["content"], str) else message["content"]
            answered = [block.get("tool_use_id") for block in blocks[: len(pending)]]
            need(set(answered) == set(pending), "tool_use ids were found without tool_result blocks immediately after")
            for block in blocks:
                self._read_block(block, request, pending)
            pending = [block["id"] for block in blocks if block["type"] == "tool_use"]
            current = [id_ for id_ in pending if _setting(body) in id_]
            need(self.reasoned.isdisjoint(current) or blocks[0]["type"] == "thinking", "Expected `thinking` first")
            request.turn += message["role"] == "assistant"

    def _read_block(self, block, request, pending):
        if block["type"] == "thinking":
            text, setting = block["signature"].split(".")
            need(text == _sign(block["thinking"]), "Invalid `signature` in `thinking` block")
            need(setting == _setting(request.body), "The block is bound to a different conversation. Remove the block")
        elif block["type"] == "tool_use":
            need(isinstance(block["input"], dict), "tool_use.input: Input should be a valid dictionary")
        elif block["type"] == "tool_result":
            need(block["tool_use_id"] in pending, "unexpected `tool_use_id` found in `tool_result` blocks")
            need(block.get("content") or not block.get("is_error"), "content cannot be empty if `is_error` is true")
            kinds = {part["type"] for part in block["content"]} if isinstance(block.get("content"), list) else {"text"}
            need(kinds == {"text"} or not block.get("is_error"), "all content must be `text` if `is_error` is true")
            request.results.append(self._text(block.get("content", ""), request))

    def _text(self, content, request):
        if isinstance(content, str):
            return content
        for block in content:
            need(block["type"] != "text" or block["text"].strip(), "text content blocks must be non-empty")
            if block["type"] == "image":
                need(len(block["source"]["data"]) <= 5 * 2**20, "image exceeds 5 MB maximum")
                _check_image(block["source"]["media_type"], block["source"]["data"])
                request.images += 1
        return "".join(block.get("text", "") for block in content)

    def reply(self, say, asked):
        signature = f"{_sign(say.reasoning)}.{_setting(asked)}"
        thinking = {"type": "thinking", "thinking": say.reasoning, "signature": signature}
        content = ([thinking] if say.reasoning else []) + [{"type": "text", "text": say.text}]
        for id_, (name, arguments) in self._call_ids(say, f"toolu_{_setting(asked)}"):
            content.append({"type": "tool_use", "id": id_, "name": name, "input": arguments})
        finished = "tool_use" if say.calls else "end_turn"
        stop = {"cut_off": "max_tokens", "refused": "refusal"}.get(say.ending, finished)
        body = {"id": _new_id("msg"), "type": "message", "role": "assistant", "model": asked["model"]}
        if say.tokens:
            total, cached, output = say.tokens
            body["usage"] = {"input_tokens": total - cached, "cache_read_input_tokens": cached, "output_tokens": output}
        return body | {"content": content, "stop_reason": stop}

    def error(self, fail):
        kinds = {401: "authentication", 404: "not_found", 429: "rate_limit", 500: "api", 529: "overloaded"}
        error = {"type": f"{kinds.get(fail.status, 'invalid_request')}_error", "message": fail.message}
        return {"type": "error", "error": error | ({"details": {"error_code": fail.code}} if fail.code else {})}


class Responses(Api):
    path = "/responses"
    fields = (
        "model input instructions tools tool_choice store include reasoning temperature max_output_tokens text "
        "service_tier"
    )

    def read(self, request):
        body = request.body
        _check_fields(body, f"{self.fields} stream")
        for tool in body.get("tools", []):
            _check_fields(tool, "type name description parameters strict")
            need(tool.get("strict") is False, "strict mode needs every property in `required`")
        self._read_tools(request, body.get("tools", []), "parameters")
        told = [item["content"][0]["text"] for item in body["input"][:1] if item.get("role") == "developer"]
        request.system, request.prompt = body.get("instructions", "".join(told)), body["input"][len(told)]["content"]
        pending, reasoned, replying = set(), False, False
        for item in body["input"]:
            kind = item.get("type", "message")
            from_model = kind in ("reasoning", "function_call") or item.get("role") == "assistant"
            request.turn += from_model and not replying
            replying, reasoned = from_model, from_model and (reasoned or kind == "reasoning")
            if kind == "reasoning":
                summary = item["summary"][0]["text"]
                need(item.get("encrypted_content") == _sign(summary), "Items are not persisted when `store` is false")
            elif kind == "function_call":
                _check_call(item)
                need(reasoned or item["call_id"] not in self.reasoned, "function_call without its reasoning item")
                pending.add(item["call_id"])
            elif kind == "function_call_output":
                need(item["call_id"] in pending, "No tool call found for function call output")
                pending.remove(item["call_id"])
                request.results.append(self._output(item["output"], request))
        need(not pending, "No tool output found for function call")

    def _output(self, output, request):
        if isinstance(output, str):
            return output
        for part in output:
            need(part["type"] in ("input_text", "input_image"), f"Invalid value: '{part['type']}'")
            if part["type"] == "input_image":
                _check_image_url(part["image_url"])
                request.images += 1
        return "".join(part.get("text", "") for part in output)

    def reply(self, say, asked):
        output = []
        if say.reasoning:
            summary = [{"type": "summary_text", "text": say.reasoning}]
            sealed = _sign(say.reasoning)
            output.append({"type": "reasoning", "id": _new_id("rs"), "summary": summary, "encrypted_content": sealed})
        if say.text:
            refusal = {"type": "refusal", "refusal": say.text}
            part = refusal if say.ending == "refused" else {"type": "output_text", "text": say.text, "annotations": []}
            message = {"type": "message", "id": _new_id("msg"), "role": "assistant", "status": "completed"}
            output.append(message | {"content": [part]})
        for id_, (name, arguments) in self._call_ids(say, "call"):
            made = {"type": "function_call", "id": _new_id("fc"), "call_id": id_, "name": name}
            output.append(made | {"arguments": _written(arguments)})
        body = {
            "id": _new_id("resp"),
            "object": "response",
            "model": asked["model"],
            "status": "completed",
            "error": None,
        }
        if say.ending == "cut_off":
            body |= {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}}
        if say.tokens:
            total, cached, written = say.tokens
            details = {"cached_tokens": cached}
            body["usage"] = {"input_tokens": total, "input_tokens_details": details, "output_tokens": written}
        return body | {"output": output}


class ChatCompletions(Api):
    path = "/chat/completions"

    def read(self, request):
        body = request.body
        definitions = [tool["function"] for tool in body.get("tools", [])]
        need(not any(tool.get("strict") for tool in definitions), "strict mode needs every property in `required`")
        self._read_tools(request, definitions, "parameters")
        texts = {message["role"]: message["content"] for message in reversed(body["messages"])}
        request.system, request.prompt = texts.get("system", ""), texts["user"]
        pending, previous = [], None
        for message in body["messages"]:
            role, content = message["role"], message["content"]
            need(role == "tool" or role != previous, "Conversation roles must alternate")
            previous = role
            if role == "tool":
                need(isinstance(content, str), "Images are only allowed for messages with role 'user'")
                need(message["tool_call_id"] in pending, "a 'tool' message must answer a preceding 'tool_calls'")
                pending.remove(message["tool_call_id"])
                request.results.append(content)
                continue
            need(not pending, "'tool_calls' must be followed by tool messages responding to each 'tool_call_id'")
            need(message.get("tool_calls") != [], "tool_calls: must not be empty")
            for made in message.get("tool_calls", []):
                _check_call(made["function"])
                need(made["id"] and made["id"] not in pending, "tool call ids must be given, and differ")
                need("reasoning_content" in message or made["id"] not in self.reasoned, "Missing `reasoning_content`")
                pending.append(made["id"])
            for part in content if isinstance(content, list) else []:
                if part["type"] == "image_url":
                    _check_image_url(part["image_url"]["url"])
                    request.images += 1
            request.turn += role == "assistant"
        need(not pending, "'tool_calls' must be followed by tool messages responding to each 'tool_call_id'")

    def reply(self, say, asked):
        message = {"role": "assistant", "content": say.text or None, "refusal": None}
        if say.ending == "refused":
            message |= {"content": None, "refusal": say.text}
        if say.reasoning:
            message["reasoning_content"] = say.reasoning
        if say.calls:
            message["tool_calls"] = [
                {"id": id_, "type": "function", "function": {"name": name, "arguments": _written(arguments)}}
                for id_, (name, arguments) in self._call_ids(say, "call")
            ]
        finish = "length" if say.ending == "cut_off" else "tool_calls" if say.calls else "stop"
        body = {"id": _new_id("chatcmpl"), "object": "chat.completion", "model": asked["model"]}
        if say.tokens:
            total, cached, output = say.tokens
            details = {"cached_tokens": cached}
            body["usage"] = {"prompt_tokens": total, "prompt_tokens_details": details, "completion_tokens": output}
            body["usage"]["total_tokens"] = total + output
        return body | {"choices": [{"index": 0, "message": message, "finish_reason": finish}]}


APIS = {"anthropic": Messages, "openai": Responses, "compatible": ChatCompletions}
