"""A server's entry in a client's config, rewritten so that it starts `evalkit serve` in front of that server."""

import json
import re
import shlex
import shutil
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.redaction import REDACTED, keep_secret, may_be_secret, named_values, redact
from evalkit.servers.client_config import written_entry
from evalkit.support.json_data import Json

_FILTERS = {"includeTools": "--include", "enabled_tools": "--include"}
_FILTERS |= {"excludeTools": "--exclude", "disabled_tools": "--exclude"}
_OF_HTTP = ("url", "httpUrl", "headers", "http_headers", "env_http_headers", "bearer_token_env_var", "oauth", "auth")
_REFERENCE = re.compile(r"\$\{[^{}]*?(?::-([^{}]*))?\}|\$[A-Z_][A-Z\d_]*\b")  # with its default, if it has one


@dataclass
class OwnEntry:
    """The user's entry as it is written: its variables are named, and not filled in."""

    name: str
    keys: Json
    file: Path | None = None
    section: str = "mcpServers"
    withheld: list[str] = field(default_factory=list)  # new variables that replace secrets written in the entry

    @classmethod
    def read(cls, file: Path, name: str | None) -> "OwnEntry":
        section, name, keys = written_entry(file, name)
        if "--variant-file" in (keys.get("args") or ()):
            raise EvalkitError(
                f"The entry {name} in {file} starts evalkit serve already. Give its original config with --wrap."
            )
        return cls(name, keys, file, section)

    @classmethod
    def of_command(cls, name: str, command: str) -> "OwnEntry":
        try:
            program, *arguments = shlex.split(command)
        except ValueError:
            raise EvalkitError("--command needs a program and its arguments, quoted as in a shell.") from None
        return cls(name, {"command": program, "args": arguments})

    @property
    def is_codex(self) -> bool:
        return self.section == "mcp_servers"

    @property
    def _is_editors(self) -> bool:
        return self.section == "servers" or bool(self.file and self.file.parent.name in (".vscode", ".cursor"))

    def wrapped(self, variant_file: Path, project: Path) -> Json:
        """A client config with one entry, which starts `evalkit serve` in front of this server."""
        keys = self._without_secrets(dict(self.keys))
        arguments = ["serve", "--variant-file", self._place(variant_file, project)]
        for key, option in _FILTERS.items():  # the client will see other names, so it cannot apply these itself
            if (tools := keys.pop(key, None)) is not None:
                arguments += [f"{option}={tool}" for tool in tools] or [f"{option}="] * (option == "--include")
        if url := keys.get("httpUrl") or keys.get("url"):
            if keys.get("type") in ("sse", "ws"):
                raise EvalkitError(f"evalkit speaks stdio and Streamable HTTP, not {keys['type']}.")
            arguments += ["--url", url, *self._header_options(keys)]
            keys = {key: "stdio" if key == "type" else value for key, value in keys.items() if key not in _OF_HTTP}
        elif "command" in keys:
            arguments += ["--cwd", keys.pop("cwd")] if keys.get("cwd") else []
            arguments += ["--", keys["command"], *map(str, keys.get("args") or ())]
        elif self.file:
            raise EvalkitError(f"{self.file}, server {self.name}: it has neither a command nor a url.")
        else:  # evalkit's own Console, under these settings
            arguments += keys["args"]
        program, *start = _evalkit()
        own = {"command": program, "args": [*start, *arguments]}
        return {self.section: {self.name: own | {k: v for k, v in keys.items() if k not in own and v not in ({}, [])}}}

    def _place(self, variant_file: Path, project: Path) -> str:
        """The variant file's path for the entry. Inside a project it is relative, since clients start servers there."""
        is_projects = project != Path.home() and (self.file is None or self.file.is_relative_to(project))
        if not (is_projects and variant_file.is_relative_to(project)):
            return str(variant_file)
        return f"{'${workspaceFolder}/' * self._is_editors}{variant_file.relative_to(project)}"

    def _header_options(self, keys: Json) -> list[str]:
        """The `--header` options. Values move to variables in `keys`, since anyone can read a command's arguments."""
        passed_on = dict(keys.get("env_http_headers") or {})
        if token := keys.get("bearer_token_env_var"):
            passed_on["Authorization"] = f"Bearer {token}"
        if passed_on:
            keys["env_vars"] = [*keys.get("env_vars", ()), *(each.split()[-1] for each in passed_on.values())]
        for header, value in (keys.get("headers") or keys.get("http_headers") or {}).items():
            passed_on[header] = name = _variable_name(self.name, header)
            keys["env"] = keys.get("env", {}) | {name: value}
        keys |= self._without_secret_variables(keys)
        return [f"--header={header}={source}" for header, source in passed_on.items()]

    def _without_secrets(self, keys: Json) -> Json:
        named = {**(keys.get("env") or {}), **(keys.get("headers") or {}), **(keys.get("http_headers") or {})}
        words = [str(word) for word in (keys.get("command", ""), *(keys.get("args") or ()))]
        url = keys.get("httpUrl") or keys.get("url") or ""
        for name, value in named_values(words, [(name, str(value)) for name, value in named.items()], url):
            spelled = re.sub(r"(?i)^(bearer|basic|token) *$", "", _REFERENCE.sub(r"\1", value))
            if spelled and may_be_secret(name, spelled, is_variable=name in named and not _REFERENCE.search(value)):
                keep_secret(spelled, name)
        texts = {key: keys[key] for key in keys.keys() - {"env", "headers", "http_headers", *_OF_HTTP[-2:]}}
        keys |= {key: self._with_references(texts[key]) for key in keys if key in texts}
        return keys | self._without_secret_variables(keys)

    def _without_secret_variables(self, keys: Json) -> Json:
        env = keys.get("env") or {}
        secret = [name for name, value in env.items() if redact(str(value)) != str(value)]
        self.withheld += secret
        if self.is_codex:  # Codex lists the variables to pass on, and does not expand ${NAME}
            rest = {name: value for name, value in env.items() if name not in secret}
            return {"env": rest, "env_vars": [*keys.get("env_vars", ()), *secret]}
        return {"env": env | {name: self._reference(name) for name in secret}}

    def _with_references(self, value: Any) -> Any:
        def reference(_: object) -> str:
            self.withheld.append(name := _variable_name(self.name, f"secret {len(self.withheld) + 1}"))
            return self._reference(name)

        if isinstance(value, list):
            return [self._with_references(item) for item in value]
        return re.sub(re.escape(REDACTED), reference, redact(value)) if isinstance(value, str) else value

    def _reference(self, variable: str) -> str:
        return f"${{env:{variable}}}" if self._is_editors else f"${{{variable}}}"


def _variable_name(*words: str) -> str:
    return re.sub(r"\W|^(?=\d)", "_", "_".join(words), flags=re.ASCII).upper()


def _evalkit() -> list[str]:
    """The command that starts evalkit: plain `evalkit` if PATH finds this one, so that the entry is portable."""
    found = shutil.which("evalkit")
    is_this_one = found and Path(found).resolve().parent == Path(sys.executable).parent.resolve()
    return ["evalkit"] if is_this_one else [sys.executable, "-m", "evalkit"]


def as_toml(config: Json) -> str:
    """A config of one entry, as Codex reads it."""

    def inline(value: Any) -> str:
        if isinstance(value, dict):
            return f"{{ {', '.join(f'{inline(key)} = {inline(item)}' for key, item in value.items())} }}"
        return (
            f"[{', '.join(map(inline, value))}]" if isinstance(value, list) else json.dumps(value, ensure_ascii=False)
        )

    ((section, entries),) = config.items()
    ((name, keys),) = entries.items()
    return "\n".join([f"[{section}.{inline(name)}]", *(f"{key} = {inline(value)}" for key, value in keys.items())])
