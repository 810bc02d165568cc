"""A command as its user would run it in their project, made to work from a trial's workspace."""

import fcntl
import os
import re
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

import anyio

from evalkit.errors import EvalkitError
from evalkit.redaction import holds_secret, keep_secret
from evalkit.sandbox.workspace import scratch_folder
from evalkit.support.paths import user_path

WORKSPACE = "{workspace}"
_SCRIPTS = {".py", ".js", ".mjs", ".cjs", ".ts", ".mts", ".sh", ".r", ".rb", ".pl", ".php", ".jar", ".dll"}
_NEED_THEIR_PROJECT = {"npm", "pnpm", "yarn", "cargo", "go", "make", "poetry", "pdm", "hatch"}  # as the cwd
_RUN_PUBLISHED_CODE = {"uvx", "npx", "bunx", "pipx", "docker", "podman"}
_UV_FOLDER_OPTIONS = {"--directory", "--project", "--from", "--with-editable"}
_INSTALLED = {"node_modules", "site-packages"}


@dataclass(frozen=True)
class Command:
    """A server's command line and environment. They may hold secrets, so a Command is never stored."""

    words: list[str]
    folder: Path  # where its relative paths start
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    venvs: tuple[Path, ...] = ()  # searched for the program before evalkit's own

    @property
    def name(self) -> str:
        return Path(self.words[0]).name

    @property
    def own_cwd(self) -> Path | None:
        """The folder in which the command starts, or None if that is in the trial's workspace."""
        if self.cwd is None:
            is_published = self.words[1:2] in (["dlx"], ["exec"])
            return self.folder if self.name in _NEED_THEIR_PROJECT and not is_published else None
        return None if WORKSPACE in self.cwd else Path(os.path.normpath(self.folder / user_path(self.cwd)))

    @property
    def base(self) -> Path:
        """The folder in which the command's script, module or package is looked for."""
        return self.own_cwd or self.folder

    def program(self) -> Path:
        written = self.words[0]
        if "/" in written:
            found = shutil.which(self.base / user_path(written)) or shutil.which(self.folder / user_path(written))
        else:  # evalkit's own environment counts whether or not it is activated
            search = [*(venv / "bin" for venv in self.venvs), Path(sys.executable).parent]
            search += [*map(Path, os.get_exec_path()), self.base, self.base / ".venv/bin"]
            found = shutil.which(written, path=os.pathsep.join(map(str, search)))
        if not found:
            raise EvalkitError(f"server.command: cannot find the program {written!r}. Is it installed, and on PATH?")
        return Path(found).absolute()

    def scripts(self) -> dict[str, Path]:
        """The scripts that the arguments name. A script runs from its own folder, beside what it imports."""
        return {name: self.base / name for name in self._files() if Path(name).suffix.lower() in _SCRIPTS}

    def data_files(self) -> list[str]:
        """The other files of the project that the arguments name. They are copied into the workspace."""
        others = [name for name in self._files() if name not in self.scripts() and not Path(name).is_absolute()]
        return [] if self.own_cwd else others

    def uv_project(self) -> Path | None:
        named = [path for path in self._uv_folders().values() if (path / "pyproject.toml").is_file()]
        if named or self.name != "uv" or "run" not in self.words or "--no-project" in self.words:
            return next(iter(named), None)
        return next((path for path in (self.base, *self.base.parents) if (path / "pyproject.toml").is_file()), None)

    def import_folders(self) -> list[Path]:
        return [folder for folder in (self.base, self.base / "src") if folder.is_dir()]

    def module(self) -> Path | None:
        """The project's own package that `python -m` names."""
        return self._package(next((name for flag, name in pairwise(self.words) if flag == "-m"), ""))

    def sources(self) -> list[Path]:
        """The user's own files and folders that the command takes its code from. Empty for a published server."""
        found = [*self.scripts().values(), self.module(), self.uv_project(), *self._programs_sources()]
        if self.name not in _RUN_PUBLISHED_CODE:
            found.append(self.own_cwd)
        return [path.resolve() for path in found if path and _INSTALLED.isdisjoint(path.resolve().parts)]

    def named_paths(self) -> list[Path]:
        """The existing paths that an argument or a variable gives as absolute."""
        texts = [*(word.rpartition("=")[2] for word in self._expanded()), *self.env.values()]
        return [Path(text).resolve() for text in texts if text.startswith("/") and os.path.exists(text)]  # noqa: PTH110 (any text)

    def arguments(self, places: dict[str, str]) -> list[str]:
        """The arguments, with the paths of code made absolute. `places` says where the data files are."""
        places = places | {name: str(path) for name, path in (self.scripts() | self._uv_folders()).items()}
        arguments = [places.get(str(Path(word)), word) for word in self._expanded()]
        if self.name == "npx" and (self.base / "node_modules").is_dir():
            return ["--prefix", str(self.base), *arguments]
        return arguments

    def variables(self) -> dict[str, str]:
        """The command's variables, and those such as PYTHONPATH that find the project from another folder."""
        found = {}
        if self.module():
            found["PYTHONPATH"] = os.pathsep.join(map(str, self.import_folders()))
        if self.name == "npx" and (programs := self.base / "node_modules/.bin").is_dir():
            found["PATH"] = os.pathsep.join([str(programs), *os.get_exec_path()])
        if (project := self.uv_project()) and not self._uv_folders():
            found["UV_PROJECT"] = str(project)
        return found | self.env

    def _expanded(self) -> list[str]:
        return [str(user_path(word)) if word.startswith("~/") else word for word in self.words[1:]]

    def _files(self) -> list[str]:
        if self.name == "uv" and "--directory" in self.words:  # uv starts there, and finds them itself
            return []
        return [str(Path(word)) for word in self._expanded() if os.path.isfile(self.base / word)]  # noqa: PTH113 (any text)

    def _uv_folders(self) -> dict[str, Path]:
        if self.name not in ("uv", "uvx"):
            return {}
        named = [Path(word) for flag, word in pairwise(self._expanded()) if flag in _UV_FOLDER_OPTIONS]
        return {str(path): self.base / path for path in named if os.path.isdir(self.base / path)}  # noqa: PTH112 (any text)

    def _package(self, module: str) -> Path | None:
        top = module.partition(".")[0]
        paths = [folder / name for folder in self.import_folders() for name in (top, f"{top}.py")]
        return next((path for path in paths if top.isidentifier() and path.exists()), None)

    def _programs_sources(self) -> Iterator[Path | None]:
        try:
            program = self.program()
        except EvalkitError:  # a build may yet make it
            return
        if not (program.parent.parent / "pyvenv.cfg").exists():
            if "/" in self.words[0] and program.resolve().is_relative_to(self.folder.resolve()):
                yield program
            return
        with program.open(errors="replace") as file:  # the script that pip writes for a package's command
            for module in re.findall(r"^from ([\w.]+) import", file.read(1000), re.MULTILINE):
                yield self._package(module)


_INSTALLERS = {"uv", "uvx", "pipx", "npx", "npm", "pnpm", "yarn", "bunx"}
_CACHES = [".npm", ".cache/uv", ".local/share/uv", ".cache/pipx", ".cache/pnpm", ".cache/yarn", ".bun/install"]
_SETTING = re.compile(
    r"(?i)(uv|npm_config|pip)_\w+|(https?|all|no)_proxy|ssl_cert_(file|dir)|node_extra_ca_certs|xdg_(cache|data)_home"
)


def installs(command: Command) -> bool:
    return command.name in _INSTALLERS


@asynccontextmanager
async def one_at_a_time() -> AsyncIterator[None]:
    """Hold the install lock, so that two variants of a server do not unpack it into one folder at once."""
    with (scratch_folder("locks") / "install").open("w") as lock:
        await anyio.to_thread.run_sync(fcntl.flock, lock, fcntl.LOCK_EX, abandon_on_cancel=True)
        yield


def install_folders(command: Command) -> list[Path]:
    """The folders that an install may write to. Needed ones are created, since only existing paths can be granted."""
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
    """The user's variables for registries, proxies and certificates, which an install needs."""
    found = {name: value for name, value in os.environ.items() if _SETTING.fullmatch(name)}
    for name, value in found.items():
        if holds_secret(name, value):
            keep_secret(value, name)
    return found


def trial_options(command: Command) -> list[str]:
    """Options that keep uv offline, so that a new release cannot reach a study's later trials."""
    return ["--offline"] if command.name in ("uv", "uvx") and "--offline" not in command.words else []


def trial_variables() -> dict[str, str]:
    """The installers' variables for a trial, without credentials. They stand in for ~/.npmrc, which is hidden."""
    found = {"npm_config_prefer_offline": "true", "npm_config_update_notifier": "false"}
    if (npmrc := Path.home() / ".npmrc").is_file():
        for name, value in re.findall(r"(?m)^([@\w:-]+) *= *(.*?) *$", npmrc.read_text(errors="replace")):
            found[f"npm_config_{name}"] = value
    found |= first_start_variables()
    return {name: value for name, value in found.items() if not holds_secret(name, value)}
