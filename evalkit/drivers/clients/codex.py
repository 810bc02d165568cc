"""Codex: `codex exec`, and its use of OpenAI's Responses API.

In code mode it offers no MCP tool to the model, which finds and calls them from scripts.
"""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import PositiveInt

from evalkit.blame import Event
from evalkit.drivers.clients.base import NEVER_MS, URL, Launch, Options, RealClient, View, mcp_tool, texts
from evalkit.drivers.model.messages import ToolCall
from evalkit.support.json_data import Json, leaves, to_json
from evalkit.variants.cuts import only_keywords
from evalkit.variants.presentation import Presentation

_DECLARATION = "exec tool declaration:\n```ts\n"
_COMMENT = re.compile(r"(?:^ *//.*\n)+", re.MULTILINE)
_IN_TYPES = {"type", "enum", "const", "required", "$ref"}  # what TypeScript can express, besides structure
_FEATURES_OFF = ("goals", "apps", "plugins", "sleep_tool", "image_generation")


class CodexOptions(Options):
    max_schema_bytes: PositiveInt | None = None


class Codex(RealClient):
    title, command, package, provider = "Codex", "codex", "@openai/codex", "openai"
    options_class = CodexOptions
    options: CodexOptions

    def launch(self, home: Path, key: str, system: str, *, resumes: bool) -> Launch:
        (home / ".codex").mkdir(exist_ok=True)
        settings = {name: value for name, value in leaves(self._config(system)).items() if value is not None}
        lines = [f"{name} = {to_json(value)}\n" for name, value in settings.items()]  # these values are TOML too
        (home / ".codex/config.toml").write_text("".join(lines), encoding="utf-8")
        command = ["exec", "resume", "--last"] if resumes else ["exec"]
        return Launch([*command, "--json", "--strict-config", "--skip-git-repo-check", "-"], {"RELAY_KEY": key})

    def _config(self, system: str) -> Json:
        builtin_tools = self.options.builtin_tools
        relay = {
            "name": "relay",
            "base_url": f"{URL}/v1",
            "env_key": "RELAY_KEY",
            "request_max_retries": 0,
            "stream_max_retries": 0,
            "stream_idle_timeout_ms": NEVER_MS,
        }
        server = {
            "url": f"{URL}/mcp",
            "bearer_token_env_var": "RELAY_KEY",
            "required": True,  # otherwise it goes on without the server, and reports success
            "default_tools_approval_mode": "approve",
            "startup_timeout_sec": NEVER_MS // 1000,
            "tool_timeout_sec": NEVER_MS // 1000,
            "tool_input_schema_max_bytes": self.options.max_schema_bytes,
            "omit_tools_from": None if self.options.defer else ["deferred", "code_mode"],
        }
        return {
            "model": self.model,
            "model_provider": "relay",
            "model_providers.relay": relay,
            f"mcp_servers.{self.server}": server,
            "developer_instructions": system,
            "approval_policy": "never",
            "sandbox_mode": "danger-full-access" if builtin_tools else "read-only",  # it is in evalkit's sandbox
            "check_for_update_on_startup": False,
            "analytics.enabled": False,
            "feedback.enabled": False,
            "project_doc_max_bytes": None if self.reads_project else 0,
            "web_search": "disabled",
            "agents.enabled": False,
            "skills.include_instructions": self.reads_project,
            "skills.bundled.enabled": False if self.reads_project else None,
            "features": dict.fromkeys(_FEATURES_OFF, False) | dict(shell_tool=builtin_tools, view_image=builtin_tools),
        }

    def failure(self, events: list[Json]) -> tuple[Event, str] | None:
        if any(event.get("type") == "turn.completed" for event in events):
            return None
        errors = [event["error"]["message"] for event in events if event.get("type") == "turn.failed"]
        return Event.UNKNOWN, errors[-1] if errors else "it did not finish its turn"

    def builtin_calls(self, event: Json) -> Iterator[tuple[str, Json]]:
        match event:
            case {"type": "item.started", "item": {"type": "command_execution", "command": command}}:
                yield "exec_command", {"cmd": command}
            case {"type": "item.completed", "item": {"type": "file_change", "changes": changes}}:
                yield "apply_patch", {"changes": changes}

    def stream(self, reply: Json) -> Iterator[Json]:
        reply = {"id": "response"} | reply
        yield {"type": "response.created", "response": {"id": reply["id"]}}
        for index, item in enumerate(reply["output"]):
            yield {"type": "response.output_item.done", "output_index": index, "item": item}
        yield {"type": "response.completed", "response": reply}

    def calls(self, reply: Json) -> list[ToolCall]:
        calls = []
        for item in reply["output"]:
            name = item.get("name", "")
            if (item.get("namespace") or "").startswith("mcp__"):
                name = f"{item['namespace']}__{name}"
            if item["type"] == "function_call":
                calls.append(ToolCall(item["call_id"], name, item["arguments"]))
            elif item["type"] == "custom_tool_call":
                calls.append(ToolCall(item["call_id"], name, to_json({"input": item["input"]})))
            elif item["type"] == "tool_search_call":
                calls.append(ToolCall(item["call_id"], "tool_search", to_json(item["arguments"])))
        return calls

    def is_search(self, call: ToolCall) -> bool:
        return call.name == "tool_search" or (call.name == "exec" and "ALL_TOOLS" in call.written)

    def results(self, request: Json) -> dict[str, str]:
        results = {}
        for item in request["input"]:
            if item.get("type") in ("function_call_output", "custom_tool_call_output"):
                results[item["call_id"]] = "\n".join(text.removesuffix("\n") for text in texts(item["output"]))
            elif item.get("type") == "tool_search_output":
                results[item["call_id"]] = to_json(item["tools"])
        return results

    def offered(self, request: Json) -> list[Json]:
        """The definitions of the tools, including any that a search has added."""
        return [tool for holder in (request, *request["input"]) for tool in holder.get("tools") or []]

    def context(self, request: Json) -> list[str]:
        messages = [item["content"] for item in request["input"] if item.get("type") == "message"]
        return [text for content in (request.get("instructions") or [], *messages) for text in texts(content)]

    def search(self, first: Json, presentation: Presentation) -> Json | None:
        mode, count = self._mode(first), len(presentation.tools)
        if mode == "code" and count:
            return {"output": [_look_up_in_code_mode(self.prefix, index) for index in range(count)]}
        if mode == "search":
            arguments = {"query": self.server, "limit": count + 100}  # its own deferred tools may match too
            call = {"type": "tool_search_call", "call_id": "search", "execution": "client", "arguments": arguments}
            return {"output": [call]}
        return None

    def view(self, requests: list[Json], presentation: Presentation) -> View:
        first, last = requests[0], requests[-1]
        mode = self._mode(first)
        if mode == "code":
            found = [json.loads(text.partition("Output:\n")[2]) for text in self.results(last).values()]
            found = [entry for entry in found if entry]
            received = _read_code_mode(found, self.prefix, presentation)
        else:
            found = self._namespaces(last)
            tools = [
                mcp_tool(tool["name"], tool["description"], tool["parameters"], presentation)
                for namespace in found
                for tool in namespace["tools"]
            ]
            received = Presentation(found[0]["description"] if found else None, tools)
        if mode == "up front":
            return View(mode, received, received, [])
        summary = "\n".join(self.context(first)).partition(f"\n- {self.prefix}: ")[2].partition("\n")[0]
        return View(mode, Presentation(summary or None, []), received, found)

    def _mode(self, first: Json) -> str:
        if self._namespaces(first):
            return "up front"
        return "search" if any(tool["type"] == "tool_search" for tool in self.offered(first)) else "code"

    def _namespaces(self, request: Json) -> list[Json]:
        return [tool for tool in self.offered(request) if tool.get("name") == self.prefix]


def _look_up_in_code_mode(prefix: str, index: int) -> Json:
    """A call that prints one of the server's tools. One call for all would outgrow the limit on a script's output."""
    script = f"text(ALL_TOOLS.filter(tool => tool.name.startsWith({to_json(prefix)}))[{index}] ?? null)"
    pragma = '// @exec: {"max_output_tokens": 1000000}'
    return {"type": "custom_tool_call", "call_id": f"look_{index}", "name": "exec", "input": f"{pragma}\n{script}"}


def _read_code_mode(entries: list[Json], prefix: str, presentation: Presentation) -> Presentation:
    """The presentation in `ALL_TOOLS`. An entry holds a tool's description, the instructions and a declaration."""
    instructions = (presentation.instructions or "").strip()
    has_instructions, tools = False, []
    for entry in entries:
        prose, _, declaration = entry["description"].rpartition(_DECLARATION)
        prose = prose.strip()
        if instructions and prose.endswith(instructions):
            has_instructions, prose = True, prose.removesuffix(instructions).strip()
        tool = mcp_tool(entry["name"].removeprefix(f"{prefix}__"), prose, {}, presentation)
        comments = {_one_line(re.sub(r"(?m)^ *//", "", comment)) for comment in _COMMENT.findall(declaration)}
        advertised = presentation.tool(tool["name"]) or tool
        tools.append(tool | {"inputSchema": _declared(advertised["inputSchema"], comments)})
    return Presentation(instructions if has_instructions else None, tools)


def _declared(schema: Any, comments: set[str]) -> Any:
    """The schema's types, with those of its descriptions that the declaration has as comments."""

    def keeps(key: str, value: Any) -> bool:
        return key in _IN_TYPES or (key == "description" and _one_line(str(value)) in comments)

    return only_keywords(schema, keeps)


def _one_line(text: str) -> str:
    return " ".join(text.split())
