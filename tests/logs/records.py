"""Records in the forms that Claude Code and Codex write."""

import json
from itertools import count

_ids = count()


def write(path, records):
    """A text stands for a line as it is."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join((each if isinstance(each, str) else json.dumps(each)) + "\n" for each in records))
    return path


def user(content, **marks):
    return {"type": "user", "message": {"role": "user", "content": content}, **marks}


def assistant(*blocks, tokens=100, output=10, cached=0, reply=None):
    usage = {"input_tokens": tokens - cached, "cache_read_input_tokens": cached, "output_tokens": output}
    content = [{"type": "text", "text": block} if isinstance(block, str) else block for block in blocks]
    message = {"id": reply or f"msg_{next(_ids)}", "model": "claude", "content": content, "usage": usage}
    return {"type": "assistant", "message": message | {"role": "assistant", "stop_reason": "end_turn"}}


def call(tool, result="ok", *, is_error=False, arguments=None, **counts):
    """The records of a call to the server `desk`, and of its result."""
    use = {"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": f"mcp__desk__{tool}", "input": arguments or {}}
    answer = {"type": "tool_result", "tool_use_id": use["id"], "content": result, "is_error": is_error}
    return [assistant(use, **counts), user([answer])]


def session(*records, parent=None):
    """Each record is the child of the one before."""
    linked = []
    for record in records:
        linked.append({"parentUuid": parent, "uuid": (parent := f"uuid-{next(_ids)}")} | record)
    return linked


def result(tokens, output, usd=0.01, *, with_subagents=None, **more):
    by_model = {"claude": {"inputTokens": with_subagents or tokens, "outputTokens": output}}
    usage = {"input_tokens": tokens, "output_tokens": output}
    return {
        "type": "result",
        "subtype": "success",
        "usage": usage,
        "modelUsage": by_model,
        "total_cost_usd": usd,
    } | more


def event(kind, **fields):
    return {"type": "event_msg", "payload": {"type": kind, **fields}}


def item(kind, **fields):
    return {"type": "response_item", "payload": {"type": kind, **fields}}


def old_codex_call(tool, text="ok"):
    """As Codex before 0.148 logs it."""
    identity, content = f"call_{next(_ids)}", [{"type": "text", "text": text}]
    asked = {"server": "desk", "tool": tool, "arguments": {"id": 7}}
    return [
        item("function_call", name=f"desk__{tool}", arguments='{"id": 7}', call_id=identity),
        event("mcp_tool_call_end", call_id=identity, invocation=asked, result={"Ok": {"content": content}}),
        item("function_call_output", call_id=identity, output=f"Wall time: 0.1 seconds\nOutput:\n{text}"),
    ]


def codex_count(total, request):
    usages = [{"input_tokens": tokens, "cached_input_tokens": 0, "output_tokens": 0} for tokens in (total, request)]
    return event("token_count", info=dict(zip(["total_token_usage", "last_token_usage"], usages, strict=True)))


CODEX_START = {"type": "session_meta", "payload": {"id": "session"}}
