"""Asking Git about the user's repository. Nothing here changes it."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from evalkit.errors import EvalkitError

_REDIRECTS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}


def git(folder: Path, *arguments: str) -> str:
    # In a hook, variables such as GIT_DIR would point every command at the user's own repository.
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, env=env)
    except FileNotFoundError:
        raise EvalkitError("Cannot find git. Is it installed, and on PATH?") from None
    if done.returncode:
        raise EvalkitError(f"git {arguments[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def repository_of(path: Path) -> Path | None:
    """A repository of the whole home folder holds its owner's settings, and is no project's."""
    root = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)
    return None if root == Path.home().resolve() else root


def commit_of(repository: Path, ref: str) -> str:
    for name in (ref, f"origin/{ref}"):  # CI's clones have no local branch but the one under test
        with suppress(EvalkitError):
            return git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    raise EvalkitError(
        f"server.ref: {repository} has no branch, tag or commit {ref!r}. In a shallow clone, fetch it first. "
        "The files as they are now are called working-tree."
    )


def tracked_files(repository: Path) -> list[Path]:
    return _listed(repository, "--cached", "--recurse-submodules")


def new_files(repository: Path) -> list[Path]:
    """Neither tracked nor ignored."""
    return _listed(repository, "--others", "--exclude-standard")


def _listed(repository: Path, *options: str) -> list[Path]:
    paths = (repository / name for name in git(repository, "ls-files", "-z", *options).split("\0") if name)
    return [path for path in paths if path.is_symlink() or path.is_file()]
