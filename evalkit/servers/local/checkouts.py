"""A Git revision of the user's server, checked out and built once in evalkit's cache."""

import fcntl
import os
import re
import shlex
import shutil
import subprocess
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from evalkit.errors import EvalkitError
from evalkit.redaction import redact
from evalkit.sandbox.workspace import checkouts_folder
from evalkit.servers.local.code import commit_of, files_state, git, repository_of, working_files
from evalkit.servers.local.command import Command
from evalkit.support.json_data import digest

WORKING_TREE = "working-tree"


def repository_for(command: Command) -> Path:
    for path in (*command.sources(), command.base.resolve()):
        if repository := repository_of(path):
            return repository
    raise EvalkitError(f"server.ref needs a Git repository, and {command.base} is not in one. Point server.cwd at one.")


@dataclass(frozen=True)
class Checkout:
    repository: Path
    path: Path

    @classmethod
    def built(cls, repository: Path, ref: str, build: str | list[str] | None) -> Self:
        """The checkout of `ref`, which is made and built on first use. Other runs wait for that build."""
        files = working_files(repository) if ref == WORKING_TREE else None
        commit = commit_of(repository, "HEAD" if ref == WORKING_TREE else ref)
        key = digest([str(repository), commit if files is None else files_state(files, repository), build])[:16]
        home = checkouts_folder() / key
        checkout = cls(repository, home / "tree" / repository.name)
        home.mkdir(parents=True, exist_ok=True)
        with (home / "lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not (home / "built").exists():
                shutil.rmtree(home / "tree", ignore_errors=True)  # what a failed build left
                checkout._fill(commit, files)
                if build:
                    checkout._build(build if isinstance(build, str) else shlex.join(build), ref)
                (home / "built").touch()
        return checkout

    def counterpart(self, path: Path) -> Path:
        """Where a path of the working tree lies in the checkout. Any other path is returned unchanged."""
        return self.path / path.relative_to(self.repository) if path.is_relative_to(self.repository) else path

    def moved(self, command: Command) -> Command:
        """The same command on the checkout's code."""
        folder = self.counterpart(command.folder.resolve())
        folder.mkdir(parents=True, exist_ok=True)  # the revision may be older than the project's folder
        moved = Command(
            words=[self._moved_text(word, command.base) for word in command.words],
            folder=folder,
            env={name: self._moved_text(value, command.base) for name, value in command.env.items()},
            cwd=str(self.counterpart(command.own_cwd.resolve())) if command.own_cwd else command.cwd,
            venvs=(self.counterpart(command.base.resolve()) / ".venv", command.base / ".venv"),
        )
        # An interpreter that the build did not make is the working tree's.
        own = command.base / command.words[0]
        if (own.parent.parent / "pyvenv.cfg").exists() and not (moved.base / moved.words[0]).exists():
            moved = replace(moved, words=[str(own), *moved.words[1:]])
        # The checkout's packages come before any installed copy of them.
        imports = [*map(str, moved.import_folders()), *filter(None, [moved.env.get("PYTHONPATH")])]
        return replace(moved, env=moved.env | {"PYTHONPATH": os.pathsep.join(imports)})

    def _moved_text(self, text: str, base: Path) -> str:
        if text.startswith(("~/", "../", "/")) and ":" not in text:
            path = (base / os.path.expanduser(text)).resolve()  # noqa: PTH111
            if path.is_relative_to(self.repository):
                return str(self.counterpart(path))
        return re.sub(rf"(?<![\w/.]){re.escape(str(self.repository))}(?![\w.-])", lambda _: str(self.path), text)

    def _fill(self, commit: str, files: list[Path] | None) -> None:
        """Clone the repository. Builds often need Git, and `git worktree` would alter the user's repository."""
        git(self.repository, "clone", "--quiet", "--shared", "--no-checkout", ".", str(self.path))
        if git(self.repository, "rev-parse", "--is-shallow-repository").strip() == "true":  # so nothing was shared
            git(self.path, "fetch", "--quiet", "--depth=1", str(self.repository), commit)
        if files is None:
            git(self.path, "checkout", "--quiet", "--detach", commit)
            if (self.path / ".gitmodules").exists():
                git(self.path, "submodule", "update", "--quiet", "--init", "--recursive")
            return
        git(self.path, "reset", "--quiet", commit)
        for file in files:
            self.counterpart(file).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(file, self.counterpart(file), follow_symlinks=False)

    def _build(self, line: str, ref: str) -> None:
        # uv would otherwise install into the venv that the user has activated, which every revision shares.
        env = {name: value for name, value in os.environ.items() if name != "VIRTUAL_ENV"}
        done = subprocess.run(
            line, shell=True, cwd=self.path, env=env, stdin=subprocess.DEVNULL, capture_output=True, errors="replace"
        )
        if done.returncode:
            said = redact(done.stdout + done.stderr).strip()[-1500:]
            raise EvalkitError(f"server.build ended with status {done.returncode} for {ref}, in {self.path}:\n{said}")
