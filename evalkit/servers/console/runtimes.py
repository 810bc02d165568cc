"""Finding the programs of a Console trial: `mcp-console` itself, and the Python and the R that its worker runs."""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from evalkit.errors import EvalkitError
from evalkit.sandbox.console import NAME, own_console
from evalkit.sandbox.workspace import cache_folder, scratch_folder
from evalkit.support.paths import user_path

SYSTEM_PATH = ("/usr/local/bin", "/usr/bin", "/bin")
INSTALL_R = "micromamba create -p ./r -c conda-forge r-base r-reticulate r-dbi r-duckdb r-nanoarrow"

_DESCRIBE = "import json,platform,sys; print(json.dumps([platform.python_version(), sys.prefix, sys.base_prefix]))"


def find_console(executable: str | Path | None = None, version: str | None = None, folder: Path = Path()) -> Path:
    """The user's executable, a published version, or by default evalkit's own."""
    if executable:
        if not (found := shutil.which((folder / user_path(executable)).absolute()) or shutil.which(executable)):
            raise EvalkitError(f"server.executable: {executable} is not an executable file.")
        return Path(found).resolve()
    own, own_version = own_console()
    return own if version in (None, own_version) else _published(str(version))


def _published(version: str) -> Path:
    home = cache_folder() / f"console-{version}"
    if not home.exists():
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            venv = Path(scratch, "venv")
            install = [venv / "bin/python", "-m", "pip", "install", "-q", "--only-binary=:all:", f"{NAME}=={version}"]
            for command in ([sys.executable, "-m", "venv", venv], install):
                done = subprocess.run([str(word) for word in command], capture_output=True, text=True)
                if done.returncode:
                    cause = (done.stderr or done.stdout).strip().rpartition("\n")[2]
                    raise EvalkitError(f"server.version: cannot install Console {version}: {cause}")
            # The binary is native and finds its helpers relative to itself, so the venv can be moved.
            try:
                venv.rename(home)
            except OSError:
                if not home.exists():  # otherwise another run was first
                    raise
    return (home / "bin" / NAME).resolve()


@dataclass(frozen=True)
class Runtime:
    location: Path  # as Console's config names it
    version: str
    needs: tuple[Path, ...]  # what the sandbox must leave readable
    libraries: tuple[Path, ...] = ()  # R's package folders: the user's own is not under the trial's HOME
    preload: Path | None = None


@cache
def find_python(choice: str | None, folder: Path) -> Runtime:
    """A venv or an interpreter; by default the one that runs evalkit."""
    if choice is None:
        executable = Path(sys.executable)
        version, prefix, base = platform.python_version(), sys.prefix, sys.base_prefix
    else:
        path = folder / user_path(choice)
        executable = path / "bin" / "python" if path.is_dir() else path
        try:
            answer = subprocess.check_output([executable, "-I", "-c", _DESCRIBE], stdin=subprocess.DEVNULL, timeout=60)
            version, prefix, base = json.loads(answer)
        except (OSError, ValueError, subprocess.SubprocessError):
            raise EvalkitError(f"server.python: {choice} is not a venv or a Python that runs.") from None
    # pyenv's folder holds interpreters only, and is not worth denying entry by entry.
    home = next((parent for parent in Path(base).parents if parent.name == ".pyenv"), Path(base))
    if prefix == base:
        return Runtime(executable, version, (executable, home))
    # Not the whole venv, which may be the project's own folder.
    own = (Path(prefix, name) for name in ("bin", "etc", "include", "lib", "lib64", "pyvenv.cfg", "share"))
    return Runtime(Path(prefix), version, (executable, *own, home))


def configured_python(selection: Any, folder: Path) -> Runtime | None:
    """What a Console config's `python` selects. None is a managed one, which Console downloads."""
    if not isinstance(selection, dict):
        return find_python(selection, folder)
    for candidate in selection.get("first_available", [selection]):
        if candidate == "active_venv":
            if active := os.environ.get("VIRTUAL_ENV"):
                return find_python(active, folder)
        elif "existing" not in candidate:
            return None
        # As in Console, only a path that is absent gives way to the next. One that is broken is an error.
        elif candidate is selection or os.path.lexists(folder / user_path(candidate["existing"])):
            return find_python(candidate["existing"], folder)
    raise EvalkitError("server.config: no candidate of python.first_available is available.")


def find_r(choice: str | None, folder: Path) -> Runtime:
    if not (found := shutil.which(folder / user_path(choice) if choice else "R")):
        missing = f"server.r: {choice} is not an executable" if choice else "R is not on PATH"
        raise EvalkitError(
            f"languages exposes r, but {missing}. Install it, for example with `{INSTALL_R}`, "
            "and then add server.r=./r/bin/R."
        )
    return _describe_r(Path(found).absolute())


@cache
def _describe_r(executable: Path) -> Runtime:
    code = "cat(as.character(getRversion()), R.home(), .libPaths(), sep='\\n')"
    try:
        command = [str(executable), "--vanilla", "--no-echo", "-e", code]
        answer = subprocess.check_output(command, stdin=subprocess.DEVNULL, text=True, timeout=60)
    except (OSError, subprocess.SubprocessError) as error:
        raise EvalkitError(f"The R at {executable} does not run: {error}") from None
    version, home, *folders = answer.strip().splitlines()
    libraries = tuple(map(Path, folders))
    needs = (executable, Path(home), *libraries)
    prefix = Path(home).parent.parent
    if not (prefix / "conda-meta").is_dir():
        return Runtime(executable, version, needs, libraries)
    # A Conda R needs its own C++ library, and the worker would load the system's older one first.
    library = prefix / "lib" / "libstdc++.so.6"
    return Runtime(executable, version, (*needs, prefix), libraries, library if library.exists() else None)


def path_without_r(folders: list[str]) -> list[str]:
    """PATH with R hidden: a folder that has R is replaced by a mirror without it. If Console finds R, R runs SQL."""
    return [str(_mirror(Path(folder))) if Path(folder, "R").exists() else folder for folder in folders]


def _mirror(folder: Path) -> Path:
    stamp = folder.stat()
    mirror = scratch_folder("bin") / f"{stamp.st_ino}-{stamp.st_mtime_ns}"
    if not mirror.exists():
        with tempfile.TemporaryDirectory(dir=mirror.parent) as scratch:
            (draft := Path(scratch, "bin")).mkdir()
            for name in set(os.listdir(folder)) - {"R", "Rscript"}:  # noqa: PTH208
                (draft / name).symlink_to(folder / name)
            with suppress(OSError):  # another run was first
                draft.rename(mirror)
    return mirror
