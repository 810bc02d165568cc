"""A server as an MCP client's config describes it. Only the file's path and the entry's name are stored."""

from collections.abc import Callable
from functools import cached_property
from pathlib import Path

from pydantic import Field, PrivateAttr

from evalkit.errors import EvalkitError
from evalkit.servers.client_config import Entry, read_entry
from evalkit.servers.http import HttpServer
from evalkit.servers.local.command import Command
from evalkit.servers.settings import LocalSettings, OAuthSettings
from evalkit.servers.stdio import StdioServer
from evalkit.support.paths import user_path
from evalkit.support.strict import Names


class McpJsonSettings(LocalSettings):
    file: str = ".mcp.json"
    name: str | list[str] | None = None  # of several, the first is under test and gets the other settings
    args: Names | None = None  # in place of the entry's
    oauth: OAuthSettings = Field(default_factory=OAuthSettings)
    _identity: str | None = PrivateAttr(None)  # of the entry when it was first read

    @property
    def names(self) -> list[str]:
        return [self.name] if isinstance(self.name, str) else list(dict.fromkeys(self.name or []))

    def entry(self, folder: Path) -> Entry:
        entry = read_entry(folder / user_path(self.file), next(iter(self.names), None), folder)
        self._identity = self._identity or entry.identity
        if entry.identity != self._identity:
            raise EvalkitError(f"The server's entry in {self.file} changed while the study ran. Restore it.")
        return entry

    def tool_filter(self, folder: Path) -> Callable[[str], bool]:
        """The entry's filter on tools, as a function that holds none of the entry's secrets."""
        entry = self.entry(folder)
        return Entry(folder, included=entry.included, excluded=entry.excluded).keeps

    def is_remote(self, folder: Path) -> bool:
        return self.entry(folder).url is not None

    def other_target(self, folder: Path) -> str | None:
        if not self.is_remote(folder) and self.oauth != OAuthSettings():
            raise EvalkitError("server.oauth is for a server at a URL, and this entry has a command.")
        return "evalkit.servers.mcp_json.RemoteEntryServer" if self.is_remote(folder) else None

    def logins(self, folder: Path) -> list[tuple[str, OAuthSettings]]:
        entries = [
            self.entry(folder),
            *(read_entry(folder / user_path(self.file), name, folder) for name in self.names[1:]),
        ]
        return [(entry.url, self.oauth) for entry in entries if entry.url]

    def command_in(self, folder: Path) -> Command:
        entry = self.entry(folder)
        words = entry.words if self.args is None else [entry.words[0], *self.args]
        cwd = self.cwd if self.cwd is None or self.cwd.startswith("{") else str(folder / user_path(self.cwd))
        return Command(words, entry.folder, entry.env | self.set_env, cwd or entry.cwd, (entry.folder / ".venv",))

    def files_with_secrets(self, folder: Path) -> list[Path]:
        return [path.resolve() for path in (folder / user_path(self.file), self.entry(folder).env_file) if path]

    def parts(self, folder: Path) -> dict[str, str]:
        own = {} if self.args is None else {"args": repr(self.args)}
        return {"entry": self.entry(folder).identity} | own | super().parts(folder)


class McpJsonServer(StdioServer):
    kind = "mcp_json"
    Settings = McpJsonSettings

    def keeps(self, member: str, tool: str) -> bool:
        return self._keeps(tool)

    @cached_property
    def _keeps(self) -> Callable[[str], bool]:
        assert isinstance(self._settings, McpJsonSettings)
        return self._settings.tool_filter(self._folder)


class RemoteEntryServer(HttpServer):
    """Takes the place of `McpJsonServer` when the entry has a URL."""

    def __init__(self, settings: McpJsonSettings, folder: Path) -> None:
        settings.refuse_settings_of_a_command("file", "name")
        self._settings, self._folder, self._keeps = settings, folder, settings.tool_filter(folder)

    def keeps(self, member: str, tool: str) -> bool:
        return self._keeps(tool)

    def endpoint(self) -> tuple[str, dict[str, str], OAuthSettings]:
        assert isinstance(self._settings, McpJsonSettings)
        entry = self._settings.entry(self._folder)
        return str(entry.url), entry.headers, self._settings.oauth
