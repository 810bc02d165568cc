"""Launching Console for one trial: the variant's config, plus what isolates the trial."""

import copy
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evalkit.blame import Stop
from evalkit.calls import Call, Outcome
from evalkit.errors import EvalkitError
from evalkit.limits import Limits
from evalkit.privacy import Privacy
from evalkit.sandbox.console import Masks, helpers_of, nesting_bubblewrap
from evalkit.sandbox.processes import MARK
from evalkit.sandbox.sealing import sealed
from evalkit.sandbox.workspace import cache_folder, scratch_folder
from evalkit.servers.base import Reopen, Server
from evalkit.servers.console.behaviours import BEHAVIOURS
from evalkit.servers.console.config import resolve
from evalkit.servers.console.replies import TOOL, ConsoleReader, language_of
from evalkit.servers.console.runtimes import (
    SYSTEM_PATH,
    Runtime,
    configured_python,
    find_console,
    find_python,
    find_r,
    path_without_r,
)
from evalkit.servers.console.settings import ENVIRONMENT_KEYS, ConsoleSettings, with_values
from evalkit.servers.settings import variables
from evalkit.support.files import file_digest
from evalkit.support.json_data import Json, digest, layered, leaves, to_json
from evalkit.support.paths import user_path
from evalkit.variants.presentation import Presentation
from evalkit.variants.settings import LANGUAGES
from evalkit.variants.variant import Variant

if TYPE_CHECKING:
    from mcp import Client

    from evalkit.servers.session import Session

MANAGED = "managed"
# Trials run one to a core. A thread pool in each would make their times depend on their neighbours.
_DEFAULT_ENVIRONMENT = {"LANG": "C.UTF-8", "OPENBLAS_NUM_THREADS": "1"}
# With R present, R owns SQL. Handing it to Python's DuckDB gives every variant the same engine and the same tables.
_PYTHON_OWNS_SQL = {"language": "python", "code": "import duckdb\n_console.sql_connection(duckdb.connect())"}


class ConsoleServer(Server):
    kind = "console"
    Settings = ConsoleSettings
    behaviours = BEHAVIOURS

    def __init__(self, settings: ConsoleSettings, variant: Variant, privacy: Privacy, folder: Path) -> None:
        self.settings, self.variant, self.privacy = settings, variant, privacy
        self._project = folder
        config = self.config
        self.executable = find_console(settings.executable, settings.version, folder)
        resolved = resolve([config], "full", executable=self.executable, project=folder)
        self._has_profiles = "tempdir" in resolved.get("sandbox", {})  # both came with 0.0.6
        variables(settings.env, "server.env")
        for path in settings.readable:
            if not (folder / user_path(path)).exists():
                raise EvalkitError(f"server.readable: {path} does not exist.")
        if settings.sandbox:
            self.privacy = privacy.showing([*self._readable(), *self._grants("read_write")])
        self.python = self._choose_python()
        self.r, self._lacks_r = None, ""
        try:
            if "r" in config["languages"]:
                self.r = find_r(settings.r or config.get("r", {}).get("executable"), folder)
        except EvalkitError as error:  # Console lists R even where R is missing
            self._lacks_r = str(error)

    def check_ready(self) -> None:
        if self._lacks_r:
            raise EvalkitError(f"Variant {self.variant.name}: {self._lacks_r}")

    def transport(self, folder: Path) -> AbstractAsyncContextManager[Any]:
        from evalkit.servers.serving.links import plain_child

        config = {key: value for key, value in self.config.items() if key in ("languages", "tool")}
        config |= {"python": str(self.python.location), "cache": "host"} if self.python else {}
        words = [word for key, value in config.items() for word in ("-c", f"{key}={to_json(value)}")]
        if self.settings.config not in (None, "discover"):
            words += ["--config-file", str(folder / user_path(str(self.settings.config)))]
        return plain_child([str(self.executable), "serve", *words], {}, Path.cwd())

    @property
    def config(self) -> Json:
        """The variant's Console config, with the real values of its `environment` put back."""
        return with_values(self.variant.config, self._users_config)

    @cached_property
    def _users_config(self) -> Json:
        return self.settings.read_config(self._project)

    def __getstate__(self) -> dict[str, object]:
        """Leave the user's config out of a pickled plan, since it holds secrets. A cluster job reads it again."""
        return {name: value for name, value in vars(self).items() if name != "_users_config"}

    def connect(self, workspace: Path) -> AbstractAsyncContextManager["Client"]:
        from evalkit.servers.process import child_server  # it imports the mcp SDK, which is slow

        folder = workspace.parent
        # The worker sees only the workspace, so its home goes there. Console's own would make that read-only.
        (home := folder / "home").mkdir()
        (worker_home := workspace / ".agents" / "home").mkdir(parents=True, exist_ok=True)
        (temporary := folder / "tmp").mkdir()
        if self.python is None:
            (cache_folder() / MANAGED).mkdir(parents=True, exist_ok=True)
        environment = self._environment(worker_home) | ({} if self.settings.sandbox else {MARK: str(workspace)})
        bubblewrap = nesting_bubblewrap(self.executable) if self.settings.sandbox else None
        masks = None
        if bubblewrap:
            masks = Masks.of(
                self.privacy, self._needed(environment), self._readable(), self._grants("read_write"), folder
            )
        (file := folder / "console.json").write_text(to_json(self.launch_config(environment, masks)), encoding="utf-8")
        # --config-file turns off discovery of the user's own configuration.
        command = [str(self.executable), "serve", "--config-file", str(file)]
        launcher = {
            **dict.fromkeys(["LOGNAME", "SHELL", "TERM", "USER"], ""),  # the SDK would pass the caller's
            "HOME": str(home),
            "PATH": environment["PATH"],
            "TMPDIR": str(temporary),  # the worker's temporary files go below it, out of other trials' sight
            "MCP_CONSOLE_HOME": str(workspace / ".agents" / "console"),  # notices of cut output point in here
            **variables(self.settings.env, "server.env"),
        }
        if not self.settings.sandbox:
            command.append("--no-sandbox")
            launcher[MARK] = environment[MARK]
        if masks and bubblewrap:
            command = masks.around(command, bubblewrap)
        return child_server(command, workspace, launcher, sandboxed=self.settings.sandbox, revision="handshake")

    def reader(self) -> ConsoleReader:
        return ConsoleReader()

    def steadied(self, advertised: Presentation, workspace: Path) -> Presentation:
        """Remove the workspace's path from the description. Console puts it there before version 0.0.6."""
        if self._has_profiles:
            return advertised
        path = f"`{to_json(str(workspace))}`"
        tools = [{**tool, "description": tool["description"].replace(path, "workspace")} for tool in advertised.tools]
        return Presentation(advertised.instructions, tools)

    def parts(self) -> dict[str, str]:
        base = {key: value for key, value in self.variant.config.items() if key not in ("languages", "tool")}
        return {
            "Python": self.python.version if self.python else MANAGED,
            **({"executable": file_digest(self.executable)} if self.settings.executable else {}),
            "sandbox": "on" if self.settings.sandbox else "off",
            **{
                f"config {key}": sealed(value) if key.startswith(ENVIRONMENT_KEYS) else digest(value)
                for key, value in leaves(base).items()
            },
        }

    def runtimes(self) -> dict[str, str]:
        return {"R": self.r.version} if self.r else {}

    def unadvertised_parameters(self) -> dict[str, set[str]]:
        return {TOOL: {*self.variant.hidden, *(name for name in LANGUAGES if name not in self.variant.languages)}}

    async def prove_isolation(self, limits: Limits, answers: Sequence[Path]) -> None:
        from evalkit.servers.console.probes import probe

        # The probe drops the variant's overrides, which may hide the parameters that carry a cell.
        plain, own = copy.copy(self), self.variant
        languages = [language for language in own.languages if language != "r" or self.r]
        config = own.config | {"tool": {}, "languages": languages}
        plain.variant = Variant(own.name, own.server_name, {}, config, None, {}, own.defaults)
        if languages:
            await probe(plain, plain.variant, limits, answers, sandboxed=self.settings.sandbox)

    async def verify(self, session: "Session", result: Stop) -> None:
        """If no cell ever ran, check that the worker can start: its failure looks just like a rejected call."""
        from evalkit.servers.console.probes import any_cell_ran, require_worker

        outcomes = {call.outcome for call in session.calls}
        if result.status not in ("failed", "limit") or Outcome.DIED in outcomes or session.first_call_cancels:
            return
        has_cells = any(language_of(call.as_sent.arguments) for call in session.calls)
        if has_cells and Outcome.INVALID in outcomes and not any_cell_ran([*session.earlier, *session.calls]):
            await require_worker(session, self.variant.languages, restart=True)

    async def verify_deaths(self, calls: Sequence[Call], seconds: float, reopen: Reopen) -> None:
        from evalkit.servers.console.probes import verify_deaths

        is_sealed = self.settings.sandbox and not self._has_network and not self._grants("read_write")
        await verify_deaths(calls, seconds, self.variant.languages, reopen, may_repeat=is_sealed)

    def notes(self) -> Iterator[str]:
        """Warnings about anything that confines trials less than the defaults do."""
        if self._lacks_r:
            yield f"a run would stop here. {self._lacks_r}"
        if not self.settings.sandbox:
            yield "server.sandbox=false: trials run with your permissions, and can read the answers and your files."
            return
        if sys.platform == "linux" and not nesting_bubblewrap(self.executable):
            yield "This host cannot nest sandboxes, so a running trial may read what you save beside a venv."
        if self._has_network:
            yield "Your Console config lets trials use the network."
        if grants := self._grants("read_write"):
            yield f"Your Console config lets trials write to {', '.join(map(str, grants))}, so they can share state."
        if grants := self._grants("read_only"):
            yield f"Your Console config lets trials read {', '.join(map(str, grants))}."
        for path in filter(self.privacy.is_secret, self._configured("read_write") + self._configured("read_only")):
            yield f"Your Console config grants {path}, which stays hidden: it holds answers, results or credentials."
        if names := self.config.get("environment"):
            yield f"Your Console config gives trials the variables {', '.join(names)}."

    @property
    def _has_network(self) -> bool:
        return bool(self.config.get("sandbox", {}).get("network", "restricted") != "restricted")

    def _choose_python(self) -> Runtime | None:
        """The Python for cells, or None to let Console download an interpreter and packages."""
        if self.settings.python:
            return None if self.settings.python == MANAGED else find_python(self.settings.python, self._project)
        return configured_python(self.config.get("python"), self._project)

    def _environment(self, home: Path) -> dict[str, str]:
        own = {**self.config.get("environment", {}), **variables(self.settings.env, "server.env")}
        path = own.get("PATH", os.pathsep.join(SYSTEM_PATH)).split(os.pathsep)
        environment = {**_DEFAULT_ENVIRONMENT, **own, "HOME": str(home), "PATH": os.pathsep.join(path_without_r(path))}
        if self.r is None:
            environment.pop("R_HOME", None)
        else:
            environment.setdefault("R_LIBS", os.pathsep.join(map(str, self.r.libraries)))
            environment |= {"LD_PRELOAD": str(self.r.preload)} if self.r.preload else {}
        return environment

    def launch_config(self, environment: dict[str, str], masks: Masks | None = None) -> Json:
        config = {**self.config, "inherit_environment": False, "environment": environment}
        config["r"] = {"resolution": "disabled"}
        if self.r:
            config["r"] = {**config["r"], **self.config.get("r", {}), "executable": str(self.r.location)}
            if "sql" in config["languages"]:
                config.setdefault("startup", _PYTHON_OWNS_SQL)
        if self.python:
            # Under the managed cache the worker has no bytecode, and every trial compiles pandas again.
            config |= {"python": str(self.python.location), "cache": "host"}
        else:
            managed = self.config.get("python")
            if isinstance(managed, dict) and "first_available" in managed:
                managed = managed["first_available"][-1]
            config["python"] = managed if isinstance(managed, dict) and MANAGED in managed else None
            config["cache"] = {"directory": str(cache_folder() / MANAGED)}
        if not self.settings.sandbox:
            return {key: value for key, value in config.items() if key not in ("sandbox", "resolver")}
        # A grant of the workspace by path would put that path in the description, and so change it in every trial.
        sandbox: Json = {"filesystem": self._filesystem(environment, masks)}
        if self._has_profiles:
            sandbox |= {"profile": "workspace", "tempdir": MANAGED}
        else:
            sandbox["filesystem"]["read_write"].append(".")
        return {**config, "sandbox": layered(config.get("sandbox", {}), sandbox)}

    def _filesystem(self, environment: dict[str, str], masks: Masks | None) -> Json:
        answers = self.privacy.answers | {scratch_folder("trials"), *self._configured("deny")}
        granted = [*self._readable(), *self._grants("read_write")]
        denied = replace(self.privacy, answers=answers).denied(self._needed(environment), granted)
        grants = {access: list(map(str, self._grants(access))) for access in ("read_write", "read_only")}
        return grants | {"deny": [path for path in denied if not (masks and masks.hide(Path(path)))]}

    def _needed(self, environment: dict[str, str]) -> list[Path]:
        needed = [self.executable.parent.parent / "bin", helpers_of(self.executable), self.executable]
        needed += [path for runtime in (self.python, self.r) if runtime for path in runtime.needs]
        needed += [Path(folder) for folder in environment["PATH"].split(os.pathsep)]
        if self.python is None:
            needed.append(cache_folder() / MANAGED)
        return needed

    def _readable(self) -> list[Path]:
        return [*(self._project / user_path(path) for path in self.settings.readable), *self._grants("read_only")]

    def _configured(self, access: str) -> list[Path]:
        """The paths that the user's config lists under `access`, resolved from their project.

        Writable paths inside the project are left out, since the trial's workspace takes the project's place.
        """
        paths = map(Path, self.config.get("sandbox", {}).get("filesystem", {}).get(access, []))
        outside = (path for path in paths if access != "read_write" or path.is_absolute() or ".." in path.parts)
        return [(self._project / path).resolve() for path in outside]

    def _grants(self, access: str) -> list[Path]:
        """The configured paths, without any inside a secret folder. Granting one would override the folder's denial."""
        return [path for path in self._configured(access) if not self.privacy.is_secret(path)]
