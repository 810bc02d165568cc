"""Finding the `mcp-console` executable: evalkit's own, the user's, or a published version."""

import os
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.support.paths import user_path

NAME = "mcp-console"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evalkit"


def find_console(executable: str | Path | None = None, version: str | None = None, folder: Path = Path()) -> Path:
    if executable:
        if not (found := shutil.which((folder / user_path(executable)).absolute()) or shutil.which(executable)):
            raise EvalkitError(f"server.executable: {executable} is not an executable file.")
        return Path(found).resolve()
    own, own_version = _own()
    return own if version in (None, own_version) else _published(str(version))


@cache
def _own() -> tuple[Path, str]:
    try:
        package = distribution(NAME)
        path = next(file for file in package.files or () if file.name == NAME)
    except (PackageNotFoundError, StopIteration):
        raise EvalkitError(f"Console is not installed. Run: {sys.executable} -m pip install {NAME}") from None
    return Path(path.locate()).resolve(), package.version


def _published(version: str) -> Path:
    home = cache_folder() / f"console-{version}"
    if not home.exists():
        home.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=home.parent) as scratch:
            venv = Path(scratch, "venv")
            install = [
                venv / "bin" / "python",
                "-m",
                "pip",
                "install",
                "-q",
                "--only-binary=:all:",
                f"{NAME}=={version}",
            ]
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
