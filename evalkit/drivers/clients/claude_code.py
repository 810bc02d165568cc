"""Claude Code: `claude --print`, and its use of Anthropic's Messages API."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from evalkit.blame import Event
from evalkit.drivers.clients.base import NEVER_MS, URL, Launch, RealClient, View, mcp_tool, own_name, texts
from evalkit.drivers.model.messages import ToolCall
from evalkit.drivers.model.wire.anthropic import read_call
from evalkit.support.json_data import Json, to_json
from evalkit.variants.presentation import Presentation

_SEARCH = "ToolSearch"
_RESOURCE_TOOLS = ("ListMcpResourcesTool", "ReadMcpResourceTool")  # it shows them only if a server has resources
_BUILTIN_TOOLS = ("Bash", "Read", "Write", "Edit", "Glob", "Grep")
_CUT_MARK = "… [truncated]"
_TURNED_OFF = (
    "DISABLE_TELEMETRY",
    "DISABLE_AUTOUPDATER",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_DISABLE_NONSTREAMING_FALLBACK",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
)
_TIMEOUTS = (
    "API_TIMEOUT_MS",
    "CLAUDE_STREAM_FIRST_BYTE_TIMEOUT_MS",
    "CLAUDE_STREAM_IDLE_TIMEOUT_MS",
    "MCP_TIMEOUT",
    "MCP_CONNECT_TIMEOUT_MS",
    "MCP_TOOL_TIMEOUT",
    "CLAUDE_CODE_MCP_TOOL_IDLE_TIMEOUT",
)
_DELTAS = {"text": "text_delta", "thinking": "thinking_delta", "signature": "signature_delta"}


class ClaudeCode(RealClient):
    title, command, package, provider = "Claude Code", "claude", "@anthropic-ai/claude-code", "anthropic"

    def launch(self, home: Path, key: str, system: str, *, resumes: bool) -> Launch:
        server = {"type": "http", "url": f"{URL}/mcp", "headers": {"Authorization": f"Bearer {key}"}}
        (home / "mcp.json").write_text(to_json({"mcpServers": {self.server: server}}), encoding="utf-8")
        (home / "system.md").write_text(system, encoding="utf-8")
        builtin_tools = [*(_BUILTIN_TOOLS if self.options.builtin_tools else ()), *_RESOURCE_TOOLS]
        builtin_tools += ["Skill"] if self.reads_project else []
        tools = [_SEARCH, *builtin_tools] if self.options.defer else builtin_tools
        arguments = ["--print", "--output-format", "stream-json", "--verbose"]
        arguments += (
            ["--setting-sources", "project"]
            if self.reads_project
            else ["--disable-slash-commands", "--setting-sources", ""]
        )
        arguments += ["--strict-mcp-config", "--mcp-config", str(home / "mcp.json")]
        arguments += ["--tools", ",".join(tools), "--allowedTools", ",".join([self.prefix, *builtin_tools])]
        arguments += ["--permission-mode", "dontAsk", "--append-system-prompt-file", str(home / "system.md")]
        if self.model:
            arguments.append(f"--model={self.model}")
        if resumes:
            arguments.append("--continue")
        variables = dict.fromkeys(_TURNED_OFF, "1") | dict.fromkeys(_TIMEOUTS, str(NEVER_MS))
        variables |= {"ANTHROPIC_BASE_URL": URL, "ANTHROPIC_API_KEY": key}
        variables |= {"CLAUDE_CODE_MAX_RETRIES": "0", "API_FORCE_IDLE_TIMEOUT": "0"}
        if self.reads_project:
            del variables["CLAUDE_CODE_DISABLE_CLAUDE_MDS"]
        if self.output_limit:  # Claude Code then fits its thinking budget to the limit
            variables["CLAUDE_CODE_MAX_OUTPUT_TOKENS"] = str(self.output_limit)
        return Launch(arguments, variables)

    def typed(self, prompt: str) -> str:
        return f" {prompt}" if prompt.startswith("/") else prompt  # it would be taken for a command

    def failure(self, events: list[Json]) -> tuple[Event, str] | None:
        result = next((event for event in reversed(events) if event.get("type") == "result"), None)
        if result is None:
            return Event.UNKNOWN, "it gave no result"
        if result.get("terminal_reason") in ("prompt_too_long", "blocking_limit"):
            return Event.LIMIT, "the model's context is full"
        if result.get("is_error"):  # its `subtype` says success even then
            return Event.UNKNOWN, str(result.get("result") or result.get("errors") or result.get("subtype"))
        return None

    def builtin_calls(self, event: Json) -> Iterator[tuple[str, Json]]:
        if self.options.builtin_tools and event.get("type") == "assistant":
            for call in self.calls(event["message"]):
                if call.name in _BUILTIN_TOOLS:
                    yield call.name, call.arguments or {}

    def stream(self, reply: Json) -> Iterator[Json]:
        message = {"id": "message", "type": "message", "role": "assistant"} | reply
        usage = reply.get("usage") or {"input_tokens": 0, "output_tokens": 0}
        yield {"type": "message_start", "message": message | {"content": [], "stop_reason": None, "usage": usage}}
        for index, block in enumerate(reply["content"]):
            deltas = [{"type": kind, field: block[field]} for field, kind in _DELTAS.items() if field in block]
            empty: Json = {field: "" for field in _DELTAS if field in block}
            if "input" in block:
                deltas.append({"type": "input_json_delta", "partial_json": read_call(block).written})
                empty["input"] = {}
            yield {"type": "content_block_start", "index": index, "content_block": block | empty}
            yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
            yield {"type": "content_block_stop", "index": index}
        yield {"type": "message_delta", "delta": {"stop_reason": reply["stop_reason"]}, "usage": usage}
        yield {"type": "message_stop"}

    def calls(self, reply: Json) -> list[ToolCall]:
        return [read_call(block) for block in reply["content"] if block["type"] == "tool_use"]

    def is_search(self, call: ToolCall) -> bool:
        return call.name == _SEARCH

    def results(self, request: Json) -> dict[str, str]:
        contents = [message["content"] for message in request["messages"] if isinstance(message["content"], list)]
        blocks = [block for content in contents for block in content if block["type"] == "tool_result"]
        return {block["tool_use_id"]: _result_text(block.get("content") or "") for block in blocks}

    def offered(self, request: Json) -> list[Json]:
        return list(request.get("tools") or [])

    def context(self, request: Json) -> list[str]:
        contents = [request.get("system") or [], *(message["content"] for message in request["messages"])]
        return [text for content in contents for text in texts(content)]

    def search(self, first: Json, presentation: Presentation) -> Json | None:
        if not (names := self._deferred_names(first)):
            return None
        query = {"query": f"select:{','.join(names)}", "max_results": len(names)}
        call = {"type": "tool_use", "id": "toolu_search", "name": _SEARCH, "input": query}
        return {"model": first["model"], "content": [call], "stop_reason": "tool_use"}

    def view(self, requests: list[Json], presentation: Presentation) -> View:
        first, last = requests[0], requests[-1]
        instructions = self._instructions(first, presentation)
        received = Presentation(instructions, self._read_tools(last, presentation))
        if not (deferred := self._deferred_names(first)):
            return View("up front", received, received, [])
        names = [own_name(name.removeprefix(f"{self.prefix}__"), presentation) for name in deferred]
        at_first = self._read_tools(first, presentation) + [{"name": name, "inputSchema": {}} for name in names]
        found = [tool for tool in self.offered(last) if tool["name"] in deferred]
        return View("search", Presentation(instructions, at_first), received, found)

    def _deferred_names(self, first: Json) -> list[str]:
        loaded = {tool["name"] for tool in self.offered(first) if not tool.get("defer_loading")}
        listed = re.findall(rf"(?m)^{self.prefix}__[\w-]+$", "\n".join(self.context(first)))
        return [name for name in dict.fromkeys(listed) if name not in loaded]

    def _read_tools(self, request: Json, presentation: Presentation) -> list[Json]:
        start = f"{self.prefix}__"
        return [
            mcp_tool(tool["name"].removeprefix(start), tool.get("description", ""), tool["input_schema"], presentation)
            for tool in self.offered(request)
            if tool["name"].startswith(start)
        ]

    def _instructions(self, first: Json, presentation: Presentation) -> str | None:
        """The server's instructions in the request. Nothing marks their end, so this takes the part that matches."""
        after = "\n".join(self.context(first)).partition(f"\n## {self.server}\n")[2].lstrip()
        instructions = (presentation.instructions or "").strip()
        kept = os.path.commonprefix([_unescaped(after), _unescaped(instructions)])  # noqa: RUF071 (not paths)
        if kept == _unescaped(instructions):
            return instructions or None
        return kept + _CUT_MARK if _unescaped(after).startswith(kept + _CUT_MARK) else kept or None


def _unescaped(text: str) -> str:
    """Undo Claude Code's escaping of <."""
    return text.replace("&lt;", "<")


def _result_text(content: str | list[Json]) -> str:
    loaded = [] if isinstance(content, str) else [block["tool_name"] for block in content if "tool_name" in block]
    return f"Loaded: {', '.join(loaded)}" if loaded else "\n".join(texts(content))
