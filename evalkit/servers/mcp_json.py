"""A server as an MCP client's config describes it. Only the file's path and the entry's name are stored."""

from pathlib import Path
from typing import Self

from pydantic import PrivateAttr, model_validator

from evalkit.errors import EvalkitError
from evalkit.servers.client_config import Entry, read_entry
from evalkit.servers.http import HttpServer
from evalkit.servers.local.command import Command
from evalkit.servers.settings import LocalSettings, refuse_secret_arguments
from evalkit.servers.stdio import StdioServer
from evalkit.support.paths import user_path
from evalkit.support.strict import Names


class McpJsonSettings(LocalSettings):
    file: str = ".mcp.json"
    name: str | None = None
    args: Names | None = None  # in place of the entry's
    _identity: str | None = PrivateAttr(None)  # of the entry when it was first read

    @model_validator(mode="after")
    def _holds_no_secret(self) -> Self:
        refuse_secret_arguments(self.args or [], "server.args")
        return self

    def entry(self, folder: Path) -> Entry:
        entry = read_entry(folder / user_path(self.file), self.name, folder)
        self._identity = self._identity or entry.identity
        if entry.identity != self._identity:
            raise EvalkitError(f"The server's entry in {self.file} changed while the study ran. Restore it.")
        return entry

    def is_remote(self, folder: Path) -> bool:
        return self.entry(folder).url is not None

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


class RemoteEntryServer(HttpServer):
    """Takes the place of `McpJsonServer` when the entry has a URL."""

    def __init__(self, settings: McpJsonSettings, folder: Path) -> None:
        for key in sorted(settings.model_dump(exclude_defaults=True).keys() - {"kind", "file", "name", "defaults"}):
            raise EvalkitError(f"server.{key} is for a server that a command starts, and this entry has a URL.")
        self._entry_settings, self._folder = settings, folder

    def endpoint(self) -> tuple[str, dict[str, str]]:
        entry = self._entry_settings.entry(self._folder)
        return str(entry.url), entry.headers

    def parts(self) -> dict[str, str]:
        return self._entry_settings.parts(self._folder)
