"""What needs care when a Git repository is among a task's files."""

import hashlib
import os
import re
import shutil
import subprocess
from pathlib import Path

from evalkit.errors import EvalkitError

_CREDENTIAL = re.compile(rb"https?://([^/\s@]+:[^/\s@]+|\w{32,})@|extraheader\s*=\s*\W?authorization", re.IGNORECASE)


def staged_digest(file: Path) -> str | None:
    """For a Git index, a digest of what is staged: its bytes also hold timestamps, which `git status` rewrites."""
    if file.name != "index" or not _is_git_folder(file.parent) or not shutil.which("git"):
        return None
    # Without fsmonitor, which is a command that the repository's own config may name.
    command = ["git", "--git-dir=.", "--work-tree=.", "-c", "core.fsmonitor=", "ls-files", "--stage", "-v", "-z"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    listing = subprocess.run(command, cwd=file.parent, env=environment, capture_output=True, check=False)
    if listing.returncode:  # a repository may be broken on purpose
        return None
    return hashlib.sha256(listing.stdout).hexdigest()


def refuse_credentials(file: Path) -> None:
    if file.name == "config" and _is_git_folder(file.parent) and _CREDENTIAL.search(file.read_bytes()):
        raise EvalkitError(f"files: {file} holds a password or token, which the agent could read. Remove it there.")


def history_elsewhere(path: Path, root: Path) -> bool:
    """Whether this is the `.git` file of a work tree or submodule, and trials would share the history that it names."""
    if path.name != ".git" or not path.is_file():
        return False
    history = Path(os.fsdecode(path.read_bytes()).removeprefix("gitdir:").strip())
    return history.is_absolute() or not (path.parent / history).resolve().is_relative_to(root)


def _is_git_folder(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()
