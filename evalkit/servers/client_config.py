"""The servers in an MCP client's config: that of Claude Code or Desktop, Codex, Cursor, Gemini CLI or VS Code."""

import io
import os
import re
import tomllib
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, BaseModel, ConfigDict, Field, ValidationError

from evalkit.errors import EvalkitError, explain, suggest
from evalkit.redaction import is_secret_name, keep_secret, may_be_secret, named_values
from evalkit.support.files import read_text
from evalkit.support.json_data import Json, digest
from evalkit.support.paths import user_path

_VARIABLE = re.compile(r"\$\{([^{}]+)\}")
_BARE_VARIABLE = re.compile(r"\$([A-Za-z_]\w*)")  # only Gemini CLI reads these


class _Written(BaseModel):
    """A server's entry as written. Keys that concern only the client, such as `autoApprove`, are ignored."""

    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    type: str | None = None
    command: str | None = None
    args: list[str] = Field(default_factory=list)
    env: dict[str, str | bool | None] = Field(default_factory=dict)
    envFile: str | None = None
    cwd: str | None = None
    url: str | None = Field(None, validation_alias=AliasChoices("httpUrl", "url"))
    headers: dict[str, str] = Field(default_factory=dict)
    included: list[str] | None = Field(None, validation_alias=AliasChoices("includeTools", "enabled_tools"))
    excluded: list[str] = Field([], validation_alias=AliasChoices("excludeTools", "disabled_tools"))


@dataclass(frozen=True)
class Entry:
    """One server, with its variables filled in. It holds secrets, so it is read when it is needed, and never kept."""

    folder: Path  # the project that the file belongs to
    words: list[str] = field(default_factory=list, repr=False)
    env: dict[str, str] = field(default_factory=dict, repr=False)
    env_file: Path | None = None
    cwd: str | None = None
    url: str | None = field(default=None, repr=False)
    headers: dict[str, str] = field(default_factory=dict, repr=False)
    included: list[str] | None = None  # tools
    excluded: list[str] = field(default_factory=list)

    def keeps(self, tool: str) -> bool:
        return tool not in self.excluded and (self.included is None or tool in self.included)

    @property
    def identity(self) -> str:
        """A hash of the entry, which stays the same when a secret is replaced or the project moves."""
        named = self._named_values()  # secrets are found by a name's last word, to match stored digests
        keys = [re.escape(value) for name, value in named if value and is_secret_name(name, by_last_word=True)]
        left_out = re.compile(rf"(?<!\w)({'|'.join([*keys, re.escape(str(self.folder))])})(?!\w)")
        given = [f"{name}={value}" for name, value in sorted((self.env | self.headers).items())]
        return digest([left_out.sub("", text) for text in (*self.words, *given, self.cwd or "", self.url or "")])[:12]

    def keep_secrets(self) -> None:
        """Register the entry's values as secrets, except plainly harmless ones. A name may not reveal a secret."""
        given = self.env | self.headers
        for name, value in self._named_values():
            if may_be_secret(name, value, is_variable=name in given):
                keep_secret(value, name)

    def _named_values(self) -> list[tuple[str, str]]:
        return named_values(self.words, [*self.env.items(), *self.headers.items()], self.url or "")


def list_entries(file: Path) -> dict[str, str]:
    """Each server's name, and whether it is `stdio` or `http`."""
    return {
        name: "http" if entry.keys() & {"url", "httpUrl"} else "stdio" for name, entry in _entries(_read(file)).items()
    }


def read_entry(file: Path, name: str | None, project: Path) -> Entry:
    """Read one server's entry and fill in its variables. `name` may be None if the file has only one."""
    config = _read(file)
    name, keys = _chosen(config, name, file)
    try:
        written, folder = _Written.model_validate(keys), _folder_of(file, project)
        entry = _filled(
            written, folder, config, has_bare_variables=".gemini" in file.parts or file.name == "settings.json"
        )
        entry = replace(entry, included=written.included, excluded=written.excluded)
    except ValidationError as error:
        raise EvalkitError(f"{file}, server {name}: {explain(error)}") from None
    except EvalkitError as error:
        raise EvalkitError(f"{file}, server {name}: {error}") from None
    entry.keep_secrets()
    return entry


def written_entry(file: Path, name: str | None) -> tuple[str, str, Json]:
    """An entry as written, with no variables filled in: its section (such as `mcpServers`), name and keys."""
    config = _read(file)
    name, keys = _chosen(config, name, file)
    try:
        _Written.model_validate(keys)
    except ValidationError as error:
        raise EvalkitError(f"{file}, server {name}: {explain(error)}") from None
    if file.suffix == ".toml":
        return "mcp_servers", name, tomllib.loads(read_text(file))["mcp_servers"][name]
    return "servers" if config.get("servers") else "mcpServers", name, keys


def _chosen(config: Json, name: str | None, file: Path) -> tuple[str, Json]:
    if not (entries := _entries(config)):
        raise EvalkitError(f"server.file: {file} lists no server under mcpServers or servers.")
    if name is None and len(entries) > 1:
        raise EvalkitError(f"{file} lists several servers, so give server.name. {suggest('', entries)}")
    name = name or next(iter(entries))
    if name not in entries:
        raise EvalkitError(f"server.name: {file} has no server {name!r}. {suggest(name, entries)}")
    return name, entries[name]


def _read(file: Path) -> Json:
    try:
        config = _from_codex(tomllib.loads(read_text(file))) if file.suffix == ".toml" else _parsed(read_text(file))
    except (ValueError, RecursionError) as error:
        raise EvalkitError(
            f"{file} is not {'TOML' if file.suffix == '.toml' else 'JSON'}: {str(error).replace('<string>:', 'line ')}"
        ) from None
    if not isinstance(config, dict):
        return {}
    is_nested = isinstance(config.get("mcp"), dict) and "mcpServers" not in config  # VS Code's settings.json
    return config["mcp"] if is_nested else config


def _from_codex(config: Json) -> Json:
    """Convert Codex's config to the JSON form. Codex lists variables by name, where others write ${NAME}."""
    servers = {name: entry for name, entry in config.get("mcp_servers", {}).items() if isinstance(entry, dict)}
    for entry in servers.values():
        passed_on = [name for name in entry.get("env_vars", ()) if isinstance(name, str) and name in os.environ]
        entry["env"] = {name: f"${{{name}}}" for name in passed_on} | entry.get("env", {})
        entry["headers"] = entry.get("http_headers", {})
        entry["headers"] |= {header: f"${{{name}}}" for header, name in entry.get("env_http_headers", {}).items()}
        if token := entry.get("bearer_token_env_var"):
            entry["headers"]["Authorization"] = f"Bearer ${{{token}}}"
    return {"mcpServers": servers}


@lru_cache(maxsize=8)
def _parsed(text: str) -> Any:
    """Parse JSON with comments. Cached, since each trial reads the file again and the parser is slow."""
    import json5  # VS Code allows comments and trailing commas

    return json5.loads(text)


def _entries(config: Json) -> dict[str, Json]:
    listed = config.get("mcpServers") or config.get("servers")
    if not isinstance(listed, dict):  # a Claude plugin's file has its servers at the top
        listed = {
            name: each for name, each in config.items() if isinstance(each, dict) and each.keys() & {"command", "url"}
        }
    return {name: entry for name, entry in listed.items() if isinstance(entry, dict)}


def _folder_of(file: Path, project: Path) -> Path:
    """The project that a config file belongs to. A user-wide config applies to the current project."""
    folder = file.parent.parent if file.parent.name in (".vscode", ".cursor", ".gemini", ".codex") else file.parent
    is_a_projects = (file.name == ".mcp.json" or folder != file.parent) and folder != Path.home()
    return folder if is_a_projects else project


def _filled(written: _Written, folder: Path, config: Json, *, has_bare_variables: bool) -> Entry:
    def fill(text: str) -> str:
        text = _BARE_VARIABLE.sub(r"${\1}", text) if has_bare_variables and "mcpServers" in config else text
        return _VARIABLE.sub(lambda found: _value(found[1], folder, config.get("inputs")), text)

    if written.type in ("sse", "ws"):
        raise EvalkitError(f"evalkit speaks stdio and Streamable HTTP, not {written.type}.")
    if written.url:
        if not fill(written.url).startswith(("http://", "https://")):
            raise EvalkitError("url must start with http:// or https://.")
        return Entry(folder, url=fill(written.url), headers={key: fill(text) for key, text in written.headers.items()})
    if not written.command:
        raise EvalkitError("it has neither a command nor a url.")
    env_file = folder / user_path(fill(written.envFile)) if written.envFile else None
    env = _dotenv(env_file) if env_file else {}
    for name, value in written.env.items():
        if value is not None:
            env[name] = fill(value) if isinstance(value, str) else str(value).lower()
    words = [fill(word) for word in (written.command, *written.args)]
    return Entry(folder, words, env, env_file, fill(written.cwd) if written.cwd else None)


def _dotenv(file: Path) -> dict[str, str]:
    from dotenv import dotenv_values

    return {name: value or "" for name, value in dotenv_values(stream=io.StringIO(read_text(file))).items()}


def _value(variable: str, folder: Path, inputs: Any) -> str:
    predefined = {
        "workspaceFolder": str(folder),
        "workspaceRoot": str(folder),
        "CLAUDE_PROJECT_DIR": str(folder),
        "CLAUDE_PLUGIN_ROOT": str(folder),
        "workspaceFolderBasename": folder.name,
        "userHome": str(Path.home()),
        "pathSeparator": os.sep,
        "/": os.sep,
    }
    name, has_default, written_default = variable.removeprefix("env:").partition(":-")
    default = written_default if has_default else None
    if name in predefined:
        return predefined[name]
    if name.startswith("input:"):  # VS Code asks its user for these
        key = name.removeprefix("input:")
        declared = [each for each in inputs if isinstance(each, dict)] if isinstance(inputs, list) else []
        default = next((each.get("default") for each in declared if each.get("id") == key), None)
        name = re.sub(r"\W", "_", key).upper()
    if not name.isidentifier():
        raise EvalkitError(
            f"evalkit cannot fill in ${{{variable}}}, which only the client knows. Write its value, or ${{env:NAME}}."
        )
    if (value := os.environ.get(name)) is not None:
        return keep_secret(value, name) if may_be_secret(name, value, is_variable=True) else value
    if default is None:
        raise EvalkitError(f"${{{variable}}} needs the environment variable {name}, which is not set.")
    return str(default)
