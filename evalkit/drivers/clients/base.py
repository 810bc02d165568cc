"""What evalkit must know of a real client: how to start it, and how to read what it sends."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple

from evalkit.blame import Event
from evalkit.drivers.model.messages import ToolCall
from evalkit.support.json_data import Json
from evalkit.support.strict import Strict
from evalkit.variants.presentation import Presentation

PORT = 8900  # always free, since each client has a network of its own
URL = f"http://127.0.0.1:{PORT}"
NEVER_MS = 24 * 3600 * 1000  # for a client's own timeouts. evalkit's limits end a trial.


class Options(Strict):
    """The settings under `driver`."""

    executable: str | None = None
    server_name: str | None = None
    builtin_tools: bool = False
    defer: bool = True


class Launch(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]


class View(NamedTuple):
    """A presentation as it reaches the model through a client. Tools have the server's own names."""

    mode: str  # how the model gets the tools: `up front`, `search` or `code`
    first: Presentation
    received: Presentation  # the most that it gets: after a search, if there is one
    found: list[Json]  # what that search gave the model, in the client's own form


@dataclass(frozen=True)
class RealClient(ABC):
    title: ClassVar[str]
    command: ClassVar[str]
    package: ClassVar[str]  # on npm
    provider: ClassVar[str]  # whose API it speaks
    options_class: ClassVar[type[Options]] = Options

    options: Options
    server: str  # the name under which the client knows the MCP server
    model: str | None = None  # None leaves the choice to the client
    output_limit: int | None = None
    reads_project: bool = False  # its AGENTS.md or CLAUDE.md, and its skills

    @property
    def prefix(self) -> str:
        return f"mcp__{self.server}"

    @abstractmethod
    def launch(self, home: Path, key: str, system: str, *, resumes: bool) -> Launch:
        """Write its settings into `home`. The prompt will be on standard input."""

    def typed(self, prompt: str) -> str:
        """The prompt, in a form that the client passes on as text."""
        return prompt

    @abstractmethod
    def failure(self, events: list[Json]) -> tuple[Event, str] | None:
        """What went wrong according to the events that the client printed. Its exit status is not reliable."""

    @abstractmethod
    def builtin_calls(self, event: Json) -> Iterator[tuple[str, Json]]:
        """The name and arguments of each call to a built-in tool that a printed event announces."""

    @abstractmethod
    def stream(self, reply: Json) -> Iterator[Json]:
        """A whole reply as the events of its API."""

    @abstractmethod
    def calls(self, reply: Json) -> list[ToolCall]:
        """The tool calls in a reply. A call to one of the server's tools is named `PREFIX__TOOL`."""

    @abstractmethod
    def is_search(self, call: ToolCall) -> bool: ...

    @abstractmethod
    def results(self, request: Json) -> dict[str, str]:
        """The text of each tool's result, by the id of its call."""

    @abstractmethod
    def offered(self, request: Json) -> list[Json]:
        """The definitions of the tools."""

    @abstractmethod
    def context(self, request: Json) -> list[str]:
        """The texts of a first request, the prompt among them."""

    def system_text(self, first: Json, prompt: str) -> str:
        """All that a first request tells the model, apart from the prompt and the tools."""
        return "\n\n".join(text for text in self.context(first) if text.strip() != prompt.strip())

    @abstractmethod
    def search(self, first: Json, presentation: Presentation) -> Json | None:
        """A reply to the first request that asks for all the server's tools; None if they are in it already."""

    @abstractmethod
    def view(self, requests: list[Json], presentation: Presentation) -> View:
        """What the model got, read from the first request and, after a search, from the second."""


def own_name(shown: str, presentation: Presentation, description: str = "") -> str:
    """Undo a client's renaming of a tool. Clients replace punctuation, and shorten names that are long or collide."""
    if presentation.tool(shown):
        return shown
    alike = [tool for tool in presentation.tools if identifier(tool["name"]) == identifier(shown)]
    described = [tool for tool in presentation.tools if description and tool.get("description") == description]
    return next((tools[0]["name"] for tools in (alike, described) if len(tools) == 1), shown)


def identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)


def mcp_tool(shown: str, description: str, schema: Json, presentation: Presentation) -> Json:
    return {"name": own_name(shown, presentation, description), "description": description, "inputSchema": schema}


def texts(content: str | list[Json]) -> list[str]:
    """The texts of a message or a result, in either API's form."""
    if isinstance(content, str):
        return [content]
    return [block["text"] for block in content if "text" in block]
