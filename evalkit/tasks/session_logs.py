"""First-call tasks from recorded sessions: the logs of Claude Code and Codex, and traces of chat messages.

A task's expected call is only what happened then. Nothing says that it was right.
"""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.redaction import REDACTED, scrubbed
from evalkit.support.files import MB, read_text
from evalkit.support.json_data import Json, digest, to_json
from evalkit.tasks.definitions import tool_definitions
from evalkit.tasks.fields import listed
from evalkit.tasks.history import Chat, UnreadableChat, is_message

TAG = "as-recorded"
LONGEST_RESULT = 8000  # characters
_MAX_LOG_BYTES = 1000 * MB
_MCP_NAME = re.compile(r"mcp__(?P<server>.+?)__(?P<tool>.+)")
# What Claude Code writes in the user's name.
_NOT_TYPED = re.compile(
    r"\s*(?:<(?:local-)?command-|<system-reminder>|<bash-|<task-notification>|\[Request interrupted)"
)


@dataclass
class RecordedSession:
    """One conversation, without its secrets. A client's calls to MCP tools are named `mcp__SERVER__TOOL`."""

    turns: list[Json]
    system: str = ""
    tools: list[Json] = field(default_factory=list)  # a trace's own definitions
    is_clients: bool = True  # its other calls are to the client's own tools

    @property
    def servers(self) -> set[str]:
        return {name["server"] for turn in self.turns if (name := _MCP_NAME.fullmatch(turn.get("call", "")))}


@dataclass(frozen=True)
class Extract:
    """Which of a session's moments become tasks, and what those hold."""

    server: str | None = None
    each: int = 3  # tasks for one message of the user's
    back: int = 2  # earlier messages of the user's that a history goes back to
    arguments: bool = False  # whether the recorded arguments are expected too

    def tasks(self, session: RecordedSession) -> Iterator[Json]:
        exchanges = _exchanges(session.turns)
        earlier: list[list[Json]] = []
        for exchange in exchanges:
            own = [turn for turn in (self._own(turn, session) for turn in exchange) if turn]
            before = [turn for turns in earlier[max(0, len(earlier) - self.back) :] for turn in turns]
            # A call that failed, or that the user refused, is not one to expect.
            places = [at for at, turn in enumerate(own) if "call" in turn and not turn.get("is_error")]
            for at in places[: self.each]:
                yield self._task(session, [*before, *own[:at]], self._expected(own[at]), exchanges[0][0])
            if exchange[1:] and not any("call" in turn for turn in exchange):
                yield self._task(session, [*before, own[0]], "none", exchanges[0][0])
            earlier.append([turn for turn in own if "call" not in turn or "result" in turn])

    def _own(self, turn: Json, session: RecordedSession) -> Json | None:
        """The turn, with the server's own name for its tool. A call to anything else is left out."""
        if "call" not in turn:
            return turn
        if len(turn.get("result", "")) > LONGEST_RESULT:
            turn = turn | {"result": f"{turn['result'][:LONGEST_RESULT]}\n[the rest is left out]"}
        if (name := _MCP_NAME.fullmatch(turn["call"])) and self.server:
            return turn | {"call": name["tool"]} if name["server"] == self.server else None
        return None if session.is_clients else turn

    def _expected(self, call: Json) -> Json:
        arguments = {name: value for name, value in call["arguments"].items() if REDACTED not in to_json(value)}
        return {"tool": call["call"]} | ({"arguments": arguments} if self.arguments and arguments else {})

    def _task(self, session: RecordedSession, turns: list[Json], expected: Any, first: Json) -> Json:
        turns = [turn for turn in turns if "call" not in turn or "result" in turn]
        while "assistant" in turns[-1]:  # what it said as it made the call
            turns.pop()
        asked = {"history": turns[:-1], "prompt": turns[-1]["user"]} if "user" in turns[-1] else {"history": turns}
        task = {"system": session.system, **asked, "tools": [] if self.server else session.tools}
        task = {key: value for key, value in task.items() if value} | {"check": {"first_call": expected}}
        return {"id": f"recorded-{digest(task)[:8]}", "tags": [TAG], "cluster": f"session-{digest(first)[:8]}"} | task


def _exchanges(turns: list[Json]) -> list[list[Json]]:
    """Each message of the user's, with all that answered it."""
    starts = [at for at, turn in enumerate(turns) if "user" in turn]
    return [turns[start:end] for start, end in zip(starts, [*starts[1:], None], strict=False)]


def read_sessions(path: Path) -> list[RecordedSession]:
    """Empty for a file of any other kind, as a client's folder holds many."""
    records = [record for record in _records(path) if isinstance(record, dict)]
    if any(record.get("type") == "session_meta" for record in records):
        return [RecordedSession(_chat(_codex_messages(records)).turns)]
    if any("parentUuid" in record for record in records):
        turns = _chat(_claude_code_messages(records)).turns
        return [RecordedSession([turn for turn in turns if not _NOT_TYPED.match(turn.get("user", ""))])]
    if records and is_message(records[0]):
        records = [{"messages": records}]
    return [session for record in records if (session := _trace(record, path))]


def _records(path: Path) -> list[Any]:
    text = read_text(path, limit=_MAX_LOG_BYTES)
    with suppress(ValueError):
        return list(listed(json.loads(text)))
    records, lines = [], text.split("\n")
    for number, line in enumerate(lines, start=1):
        try:
            records += [json.loads(line)] if line.strip() else []
        except ValueError:
            if number < len(lines) or not records:  # a client that is still running may have written half a line
                raise EvalkitError(
                    f"{path}, line {number}: not JSON. A log is one JSON value, or one on each line."
                ) from None
    return records


def _chat(messages: Iterable[Any]) -> Chat:
    chat = Chat(for_other_parts="[not text]")
    for message in messages:
        with suppress(UnreadableChat):  # such as a system message in mid-conversation
            chat.add(message)
    return Chat(scrubbed(chat.system), scrubbed(chat.turns))


def _claude_code_messages(records: list[Json]) -> Iterator[Any]:
    for record in records:
        is_aside = any(map(record.get, ("isSidechain", "isMeta", "isCompactSummary", "isApiErrorMessage")))
        if record.get("type") in ("user", "assistant") and not is_aside:
            yield record.get("message")


def _codex_messages(records: list[Json]) -> Iterator[Json]:
    """From its finished items, which name the MCP calls that a script made too."""
    for record in records:
        match record.get("payload"):
            case {"type": "item_completed", "item": {"type": "UserMessage", "content": content}}:
                yield {"role": "user", "content": content}
            case {"type": "item_completed", "item": {"type": "AgentMessage", "content": content}}:
                yield {"role": "assistant", "content": content}
            case {"type": "item_completed", "item": {"type": "McpToolCall", "server": server, "tool": tool} as item}:
                result = item.get("result") or {"content": to_json(item.get("error")), "isError": True}
                use = {"type": "tool_use", "name": f"mcp__{server}__{tool}", "input": item.get("arguments")}
                reply = {"type": "tool_result", "content": result.get("content"), "is_error": result.get("isError")}
                yield from ({"role": "assistant", "content": [use]}, {"role": "user", "content": [reply]})
            case {"type": "item_completed", "item": {"type": "CommandExecution" | "FileChange" | "WebSearch" as kind}}:
                yield from ({"type": "function_call", "name": kind}, {"type": "function_call_output"})


def _trace(record: Json, path: Path) -> RecordedSession | None:
    """A conversation, or a request with its response."""
    request, response = (
        record[key] if isinstance(record.get(key), dict) else record for key in ("request", "response")
    )
    asked = request.get("messages") or request.get("input")
    messages = [{"role": "user", "content": asked}] if isinstance(asked, str) else list(listed(asked))
    if not any(map(is_message, messages)):
        return None
    messages += [choice.get("message") for choice in listed(response.get("choices"))[:1]]
    messages += [response] if is_message(response) else listed(response.get("output"))
    chat = _chat([{"role": "system", "content": request.get("instructions") or request.get("system")}, *messages])
    named = [
        tool for tool in listed(request.get("tools")) if isinstance(tool, dict) and tool.keys() & {"name", "function"}
    ]
    try:
        tools = tool_definitions(named)
    except ValueError as error:
        raise EvalkitError(f"{path}: {error}.") from None
    return RecordedSession(chat.turns, "\n\n".join(chat.system), tools, is_clients=False)
