"""Codex's logs: the rollouts in ~/.codex/sessions, and what `codex exec --json` prints.

A rollout has the model's own items, and beside them events that say what was typed and what each call did.
`codex exec` prints only such events. Their spelling differs between the two, and between versions.
"""

import json
import re
import shlex
from contextlib import suppress
from typing import Any

from evalkit.calls import UNKNOWN_TOOL
from evalkit.logs.log import Log, LoggedCall, LoggedReply, Prompt, TokenCount, content_text, count_in
from evalkit.logs.records import GAP, parsed, time_span
from evalkit.support.json_data import Json

_SHELL, _SCRIPTS = "exec_command", ("exec", "wait")  # in code mode, the model calls tools from scripts
_RESULT_HEADER = re.compile(
    r"(?:(?:Chunk ID|Wall time|Process|Exit code|Original token|Script|Total out).*\n)+Output:\n*"
)
_FAILED = re.compile(r"(?m)^(?:Process exited with code|Exit code:) -?[1-9]|^Script failed")
_REFUSED = re.compile(
    r"tool call (?:error|failed)|failed to parse function|unsupported call|\w+ (?:verification )?failed"
)
_WRITTEN_BY_THE_CLIENT = re.compile(r"\s*(?:<[a-z]+(?:_[a-z]+)+[ >]|<skill>|# AGENTS\.md)")


def is_codex(record: Json) -> bool:
    match record:
        case {"type": "session_meta" | "response_item" | "event_msg", "payload": dict()} | {"msg": {"type": str()}}:
            return True
        case {"type": "thread.started" | "turn.started" | "turn.completed" | "item.completed"} | {"record_type": _}:
            return True
    return False


def read_codex(records: list[Json]) -> list[Log]:
    events = [_event(record) for record in records]
    reader = _Reader(has_prompt_events=any(event.get("type") in ("user_message", "UserMessage") for event in events))
    for event in events:
        reader.read(event)
    reader.log.started_at, reader.log.seconds = time_span(records)
    return [reader.log]


def _event(record: Json) -> Json:
    """The record without its envelopes."""
    inner = record.get("payload", record.get("msg"))
    event = {"type": record.get("type")} | inner if isinstance(inner, dict) else record
    if isinstance(item := event.get("item"), dict):
        is_running = event.get("type") == "item.started" and item.get("status") == "in_progress"  # it may never end
        if is_running or event.get("type") in ("item_completed", "item.completed"):
            return {"type": item.get("item_type")} | item
    return event


class _Reader:
    def __init__(self, *, has_prompt_events: bool) -> None:
        self.log = Log("codex")
        self._has_prompt_events = has_prompt_events
        self._calls: dict[str, LoggedCall] = {}
        self._open_reply: LoggedReply | None = None  # the one that the model is still writing
        self._script: tuple[LoggedCall, LoggedReply, list[LoggedCall]] | None = None  # running, with its calls so far
        self._counted = TokenCount()  # the client's latest running total

    def read(self, event: Json) -> None:
        log, identity = self.log, str(event.get("call_id") or event.get("id") or id(event))
        match event:
            case {"type": kind, "may_hide_prompt": may_hide_prompt} if kind == GAP:
                log.add_gap(may_hide_prompt=may_hide_prompt)
            case {"type": "session_meta", "source": {"subagent": _}}:
                log.is_subagent = True
            case {"type": "turn_context", "model": str(model)} | {"model": str(model), "provider": _}:
                log.model = model
            case {"type": "thread.started"}:
                self._calls = {}  # ids start again
            case {"type": "task_started" | "turn_started" | "turn.started" | "compacted"} if log.last_reply:
                self._prompt("", is_typed=False)
            case {"type": "user_message", "message": said} | {"type": "UserMessage", "content": said}:
                self._prompt(content_text(said), is_typed=not _WRITTEN_BY_THE_CLIENT.match(content_text(said)))
            case {"prompt": str(text)} if len(event) == 1:
                self._prompt(text)
            case {"type": "message", "role": "user", "content": said}:
                is_typed = not self._has_prompt_events and not _WRITTEN_BY_THE_CLIENT.match(content_text(said))
                if is_typed or log.last_reply:  # if it was typed, an event follows
                    self._prompt(content_text(said) if is_typed else "", is_typed=is_typed)
            case {"type": "thread_rolled_back", "num_turns": int(turns)} if turns > 0:
                self._roll_back(turns)
            case {"type": "token_count", "info": {"total_token_usage": total} as info}:
                self._count(_tokens(total), _tokens(info.get("last_token_usage")))
            case {"type": "turn.completed", "usage": total}:
                self._count(_tokens(total), TokenCount())
                log.error = None
            case {"type": "turn.failed", "error": {"message": str(message)}} | {
                "type": "error",
                "message": str(message),
            }:
                log.error = message
            case _:
                self._read_models_item(event, identity)
                self._read_outcome(event, identity)

    def _read_models_item(self, event: Json, identity: str) -> None:
        match event:
            case (
                {"type": "message", "role": "assistant", "content": said}
                | {"type": "AgentMessage", "content": said}
                | {"type": "agent_message", "message": said}
                | {"type": "agent_message" | "assistant_message", "text": said}
            ):
                if not (reply := self._reply()).text.endswith(text := content_text(said)):  # as item and as event
                    reply.say(text)
            case {"type": "reasoning"}:
                self._reply().reasoning += content_text(event.get("summary") or event.get("text"))
            case {"type": "function_call" | "custom_tool_call", "name": str(name)} if identity not in self._calls:
                server = str(event.get("namespace") or "").removesuffix("__")
                name = f"{server}__{name}" if server.startswith("mcp__") else name
                call = self._call(identity, name, event.get("arguments", {"input": event.get("input")}))
                self._script = (call, self._reply(), []) if name in _SCRIPTS else None
            case {"type": "tool_search_call"} if identity not in self._calls:
                self._call(identity, "tool_search", event.get("arguments"))
            case {"type": "local_shell_call", "action": {"command": command}}:
                self._call(identity, _SHELL, {"cmd": _command(command)})
            case {"type": "web_search_call"}:
                self._call(identity, "web_search", event.get("action")).result = ""
            case {"type": "function_call_output" | "custom_tool_call_output" | "tool_search_output"}:
                self._give(identity, event["output"] if "output" in event else json.dumps(event.get("tools")))

    def _read_outcome(self, event: Json, identity: str) -> None:
        has_failed = event.get("status") in ("failed", "declined") or bool(event.get("exit_code"))
        match event:
            case {"type": "McpToolCall" | "mcp_tool_call", "server": _, "tool": _}:
                self._mcp_outcome(identity, event, event.get("result"), event.get("error"), has_failed)
            case {"type": "mcp_tool_call_end", "invocation": {"server": _, "tool": _} as asked, "result": dict(result)}:
                self._mcp_outcome(identity, asked, result.get("Ok"), result.get("Err"), False)
            case {"type": "exec_command_begin", "command": command} if identity not in self._calls:
                self._call(identity, _SHELL, {"cmd": _command(command)})
            case {"type": "CommandExecution" | "command_execution" | "exec_command_end"}:
                output = content_text(event.get("aggregated_output", event.get("stdout")))
                self._outcome(identity, _SHELL, {"cmd": _command(event.get("command"))}, output, has_failed)
            case {"type": "FileChange" | "file_change" | "patch_apply_end"}:
                output, changes = content_text(event.get("stdout")), {"changes": event.get("changes")}
                self._outcome(identity, "apply_patch", changes, output, has_failed or event.get("success") is False)
            case {"type": "WebSearch" | "web_search"}:
                self._outcome(identity, "web_search", {"query": event.get("query")}, "", has_failed)
            case {"type": "collab_tool_call", "tool": str(tool)}:
                self._outcome(identity, tool, {"prompt": event.get("prompt")}, "", has_failed)
        if event.get("status") == "in_progress" and (call := self._calls.get(identity)):
            call.result, call.is_error = None, False

    def _mcp_outcome(self, identity: str, asked: Json, result: Any, error: Any, has_failed: bool) -> None:
        name = f"mcp__{asked['server']}__{asked['tool']}"
        if isinstance(result, dict):
            content = result.get("content") or result.get("structured_content") or result.get("structuredContent")
            has_failed = has_failed or bool(result.get("isError") or result.get("is_error"))
        else:
            content, has_failed = error.get("message") if isinstance(error, dict) else error, True
        self._outcome(identity, name, asked.get("arguments"), content_text(content), has_failed).name = name

    def _outcome(self, identity: str, name: str, arguments: Any, result: str, is_error: bool) -> LoggedCall:
        if (call := self._calls.get(identity)) is None:
            if self._script:
                self._calls[identity] = call = LoggedCall(name, _arguments(arguments))
                self._script[2].append(call)
                self._script[1].calls.append(call)
            else:  # this call appears only as events, so the next item starts a new reply
                call, self._open_reply = self._call(identity, name, arguments), None
        call.result, call.is_error = result, is_error
        return call

    def _give(self, identity: str, output: Any) -> None:
        """Record a call's result as the model received it."""
        call = self._calls.get(identity) or self._call(identity, UNKNOWN_TOOL, {})
        text, has_failed = _without_header(content_text(output))
        if self._script and self._script[0] is call:
            (_, reply, made), self._script = self._script, None
            if made and not has_failed:  # the calls that it made take its place
                reply.calls[:] = [each for each in reply.calls if each is not call]
                call = made[0] if len(made) == 1 else call
        if call.result is None:
            call.result, call.is_error = text, has_failed
        elif text.strip() != call.result.strip():
            call.given = text
        self._open_reply = None

    def _call(self, identity: str, name: str, arguments: Any) -> LoggedCall:
        self._calls[identity] = call = LoggedCall(name, _arguments(arguments))
        self._reply().calls.append(call)
        return call

    def _reply(self) -> LoggedReply:
        self.log.error = None  # the run went on
        self._open_reply = (self.log.last_reply and self._open_reply) or self.log.add_reply()
        return self._open_reply

    def _prompt(self, text: str, *, is_typed: bool = True) -> None:
        self.log.entries.append(Prompt(text, is_typed))
        self._open_reply = self._script = None

    def _roll_back(self, turns: int) -> None:
        entries, before = self.log.entries, len(self.log.calls)
        typed = [at for at, entry in enumerate(entries) if isinstance(entry, Prompt) and entry.is_typed]
        del entries[typed[-turns] if len(typed) >= turns else 0 :]
        self.log.skipped["calls in branches that were rewound"] += before - len(self.log.calls)
        self._prompt("", is_typed=False)

    def _count(self, total: TokenCount, request: TokenCount) -> None:
        """Add a token count to the log. Codex may repeat a total, and a resumed session may restart from zero."""
        if total == self._counted or not total.total:
            return
        parts = zip(vars(total).values(), vars(self._counted).values(), strict=True)
        growth = TokenCount(*(max(0, new - old) for new, old in parts)) if total.input > self._counted.input else total
        self.log.tokens = (self.log.tokens or TokenCount()) + (request if request.total else growth)
        self._counted, self._open_reply = total, None
        if request.input and (reply := self.log.last_reply) and reply.input_tokens is None:
            reply.input_tokens, reply.cached_tokens, reply.output_tokens = request.input, request.cached, request.output


def _tokens(usage: Any) -> TokenCount:
    return TokenCount(*(count_in(usage, f"{kind}_tokens") for kind in ("input", "cached_input", "output")))


def _arguments(written: Any) -> Json:
    if isinstance(written, str):
        with suppress(ValueError, RecursionError):
            written = parsed(written or "{}")
    return written if isinstance(written, dict) else {} if written is None else {"input": written}


def _command(command: Any) -> str:
    """The shell command as the model wrote it, without the `bash -lc` around it."""
    words = command
    if isinstance(command, str):
        with suppress(ValueError):
            words = shlex.split(command)
    match words:
        case [_, "-lc" | "-c", str(script)]:
            return script
    return " ".join(map(str, command)) if isinstance(command, list) else content_text(command)


def _without_header(output: str) -> tuple[str, bool]:
    """The result itself, and whether the client marked it as a failure."""
    if header := _RESULT_HEADER.match(output):
        return output[header.end() :], bool(_FAILED.search(header[0]))
    if output.startswith('{"output":'):
        with suppress(ValueError, RecursionError, LookupError, TypeError):
            wrapped = json.loads(output)
            return content_text(wrapped["output"]), bool(wrapped["metadata"]["exit_code"])
    return output, bool(_REFUSED.match(output))
