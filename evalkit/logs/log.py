"""A recorded conversation, in one form for all clients."""

import json
import re
from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evalkit.calls import UNKNOWN_TOOL
from evalkit.support.json_data import Json

_MCP_NAME = re.compile(r"mcp__(?P<server>.+?)__(?P<tool>.+)")


@dataclass(frozen=True)
class TokenCount:
    input: int = 0  # cached ones included
    cached: int = 0
    output: int = 0

    def __add__(self, other: "TokenCount") -> "TokenCount":
        return TokenCount(self.input + other.input, self.cached + other.cached, self.output + other.output)

    @property
    def total(self) -> int:
        return self.input + self.output


@dataclass
class LoggedCall:
    name: str = UNKNOWN_TOOL  # a client names an MCP tool `mcp__SERVER__TOOL`
    arguments: Json = field(default_factory=dict)
    result: str | None = None
    given: str | None = None  # what the model got, where the client changed the result
    is_error: bool = False

    @property
    def mcp(self) -> tuple[str, str] | None:
        return mcp_name(self.name)


@dataclass
class Prompt:
    text: str
    is_typed: bool = True  # false for a client's own message, such as a notification, and for one that is lost


@dataclass
class LoggedReply:
    """The model's answer to one request."""

    text: str = ""
    reasoning: str = ""
    calls: list[LoggedCall] = field(default_factory=list)
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    may_lack_calls: bool = False  # a line after it could not be read

    def say(self, text: str) -> None:
        self.text = "\n\n".join(filter(None, [self.text, text]))


@dataclass
class Log:
    client: str | None  # `claude_code` or `codex`; None for a trace of chat messages
    entries: list[Prompt | LoggedReply] = field(default_factory=list)
    is_subagent: bool = False
    system: str = ""
    tools: list[Json] = field(default_factory=list)  # a trace's own definitions
    offered: list[str] = field(default_factory=list)  # the names of a client's tools, where it lists them
    model: str | None = None
    tokens: TokenCount | None = None  # without subagents
    subagent_tokens: TokenCount | None = None  # includes the client's own side requests
    cost_usd: float | None = None  # with subagents
    seconds: float | None = None
    started_at: datetime | None = None
    answer: str | None = None
    error: str | None = None  # why the client says that the run failed
    skipped: Counter[str] = field(default_factory=Counter)  # counts by kind, such as "lines that cannot be read"

    @property
    def replies(self) -> list[LoggedReply]:
        return [entry for entry in self.entries if isinstance(entry, LoggedReply)]

    @property
    def calls(self) -> list[LoggedCall]:
        return [call for reply in self.replies for call in reply.calls]

    @property
    def servers(self) -> set[str]:
        return {name[0] for call in self.calls if (name := call.mcp)}

    @property
    def last_reply(self) -> LoggedReply | None:
        """The last entry if it is a reply, or else None."""
        return self.entries[-1] if self.entries and isinstance(self.entries[-1], LoggedReply) else None

    def add_reply(self) -> LoggedReply:
        self.entries.append(reply := LoggedReply())
        return reply

    def add_gap(self, *, may_hide_prompt: bool) -> None:
        """Note that a line could not be read."""
        if reply := self.last_reply:
            reply.may_lack_calls = True
        if may_hide_prompt:
            self.entries.append(Prompt("", is_typed=False))


def mcp_name(name: str) -> tuple[str, str] | None:
    """The server and the tool, if this is a client's name for an MCP tool."""
    found = _MCP_NAME.fullmatch(name)
    return (found["server"], found["tool"]) if found else None


def content_text(content: Any) -> str:
    """A text, or the text of content blocks in any API's form."""
    match content:
        case None:
            return ""
        case str(text) | {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "tool_reference", "tool_name": str(name)}:
            return f"Loaded {name}"
        case {"type": str()}:
            return "[not text]"
        case list():
            return "\n".join(map(content_text, content))
    return json.dumps(content, ensure_ascii=False)


def count_in(usage: Any, *names: str) -> int:
    """The sum of the named counts in `usage`. A missing or null one counts as zero."""
    counts = [usage.get(name) for name in names] if isinstance(usage, dict) else []
    return sum(count for count in counts if type(count) is int and count > 0)
