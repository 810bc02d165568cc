"""Hashes what a server depends on besides its settings and code: its variables' values and its data files.

A study can resume after these change, as when a token is renewed. But its old trials are no longer reused for new ones.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from evalkit.privacy import Privacy
from evalkit.redaction import redact
from evalkit.sandbox.sealing import keyed_digest
from evalkit.servers.choose import server_settings
from evalkit.servers.local.code import data_beside, data_state
from evalkit.servers.mcp_json import McpJsonSettings
from evalkit.servers.settings import LocalSettings, ServerSettings
from evalkit.support.components import Component
from evalkit.support.json_data import digest, to_json
from evalkit.support.paths import user_path


def surroundings(server: Component, privacy: Privacy) -> str | None:
    """A digest of the server's variables and data files that is safe to store, or None if it has neither."""
    folder = privacy.project
    members = [settings := server_settings(server, folder)]
    for name in settings.names[1:] if isinstance(settings, LocalSettings) else ():
        options = {key: value for key, value in server.options.items() if key == "file"} | {"name": name}
        members.append(server_settings(server.model_copy(update={"options": options}), folder))
    found = {path for each in members for path in _data_files(each, folder)}
    files = {path for path in found if privacy.answers.isdisjoint([path, *path.parents])}
    credentials = privacy.secrets() if files else set()
    hidden = sorted(path for path in files if not credentials.isdisjoint([path, *path.parents]))
    values = [*(value for each in members for value in _secret_values(each, folder)), *map(data_state, hidden)]
    states = {os.path.relpath(path, folder.resolve()): data_state(path) for path in files.difference(hidden)}
    return digest([states, keyed_digest(to_json(values)) if values else None]) if states or values else None


def _secret_values(settings: ServerSettings, folder: Path) -> Iterator[str]:
    written = settings.model_dump(mode="json")
    names = [*written.get("env", ()), *written.get("headers", {}).values()]
    for name in sorted({*names, *re.findall(r"\benv:(\w+)", to_json(written))}):
        yield f"{name}={os.environ.get(name)}"
    if isinstance(settings, McpJsonSettings):
        entry = settings.entry(folder)
        texts = [*entry.words, *entry.env.values(), entry.url or "", *entry.headers.values()]
        yield from (text for text in texts if redact(text) != text)


def _data_files(settings: ServerSettings, folder: Path) -> Iterator[Path]:
    for name in getattr(settings, "readable", ()):
        path = (folder / user_path(name)).resolve()
        yield from [path] if path.is_file() else data_beside(path)
    if isinstance(settings, LocalSettings) and not settings.ref and not settings.is_remote(folder):
        for source in settings.command_in(folder).sources():
            yield from data_beside(source if source.is_dir() else source.parent)
