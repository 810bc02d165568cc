"""Commands such as `uvx` and `npx`, which install a server before they start it.

Their first start has no agent and may fill the package caches. Trials then find it all there, and download nothing.
"""

import fcntl
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import anyio

from evalkit.redaction import keep_secret
from evalkit.servers.local.command import Command
from evalkit.servers.workspace import scratch_folder

_INSTALLERS = {"uv", "uvx", "pipx", "npx", "npm", "pnpm", "yarn", "bunx"}
_CACHES = [".npm", ".cache/uv", ".local/share/uv", ".cache/pipx", ".cache/pnpm", ".cache/yarn", ".bun/install"]
_SETTING = re.compile(
    r"(?i)(uv|npm_config|pip)_\w+|(https?|all|no)_proxy|ssl_cert_(file|dir)|node_extra_ca_certs|xdg_(cache|data)_home"
)
_CREDENTIAL = re.compile(r"(?i)_auth|token|password|://[^/\s]*@")


def installs(command: Command) -> bool:
    return command.name in _INSTALLERS


@asynccontextmanager
async def one_at_a_time() -> AsyncIterator[None]:
    """Two variants of one server would otherwise unpack it into the same folder at once."""
    with (scratch_folder("locks") / "install").open("w") as lock:
        await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)
        yield


def install_folders(command: Command) -> list[Path]:
    """Where the first start may write. Those that it will need are made, since only what exists can be granted."""
    folders = [Path.home() / name for name in _CACHES]
    if command.name in ("uv", "uvx"):
        cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "uv"
        data = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local/share") / "uv"
        needed = [Path(os.environ.get("UV_CACHE_DIR") or cache), data]
        if command.name == "uv" and (project := command.uv_project()):
            needed.append(project / ".venv")
    elif command.name in ("npx", "npm"):
        needed = [Path(os.environ.get("npm_config_cache") or Path.home() / ".npm")]  # noqa: SIM112 (npm's spelling)
    else:
        needed = []
    for folder in needed:
        folder.mkdir(parents=True, exist_ok=True)
    return [folder.resolve() for folder in folders + needed]


def first_start_variables() -> dict[str, str]:
    """The user's registries, proxies and certificates."""
    found = {name: value for name, value in os.environ.items() if _SETTING.fullmatch(name)}
    for name, value in found.items():
        if _CREDENTIAL.search(f"{name}={value}"):
            keep_secret(value, name)
    return found


def trial_options(command: Command) -> list[str]:
    """So that a release in the middle of a study does not reach its later trials."""
    return ["--offline"] if command.name in ("uv", "uvx") and "--offline" not in command.words else []


def trial_variables() -> dict[str, str]:
    """The same without credentials. ~/.npmrc is hidden for its tokens, and so its other lines come this way."""
    found = {"npm_config_prefer_offline": "true", "npm_config_update_notifier": "false"}
    if (npmrc := Path.home() / ".npmrc").is_file():
        for name, value in re.findall(r"(?m)^([@\w:-]+) *= *(.*?) *$", npmrc.read_text(errors="replace")):
            found[f"npm_config_{name}"] = value
    found |= first_start_variables()
    return {name: value for name, value in found.items() if not _CREDENTIAL.search(f"{name}={value}")}
