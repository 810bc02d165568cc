"""What is private: the one list of paths that Console, stdio servers, shells and real clients are denied."""

import json
import os
import pwd
import stat
import subprocess
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import Self
from urllib.parse import unquote, urlsplit

from evalkit.support.paths import SHIPPED

_SYSTEM = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/proc", "/dev", "/sys", "/run", "/var", "/nix"]
_HOME_CREDENTIALS = (
    ".ssh .aws .azure .config .docker .gnupg .kube .netrc .agents .cache .claude .claude.json .codex .copilot .cursor "
    ".gemini .codeium .mcp-auth .git-credentials .npmrc .pypirc .pgpass .my.cnf .vault-token .password-store "
    ".terraform.d .cargo/credentials.toml .m2/settings.xml .huggingface .kaggle .local/share/keyrings "
    ".local/share/uv/credentials .mozilla .bash_history .zsh_history .python_history .bashrc .bash_profile .profile "
    ".zshrc .zshenv .zprofile .Renviron"
)
_PROJECT_CREDENTIALS = (
    ".mcp.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
)
_ENV = ".env"  # how the name of a file of variables starts
_INSTALLED = {".git", "node_modules", "site-packages", "__pycache__", "pkgs"}
_MOST_FOLDERS = 10_000  # that are searched for such files, below each folder that a trial can read


@dataclass(frozen=True)
class Privacy:
    answers: frozenset[Path]  # tasks, checks, results and Git history: hidden whatever the user grants
    personal: frozenset[Path]  # the home folder and the project: hidden from code that an agent writes
    credentials: frozenset[Path] = frozenset()
    env_folders: frozenset[Path] = frozenset()  # every `.env*` in these is a credential too, whenever it is made

    @classmethod
    def of(cls, answers: Collection[Path], project: Path) -> Self:
        homes = {Path.home()}
        with suppress(KeyError):
            homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir))
        projects = {project.absolute(), Path.cwd()}
        repositories = _with_git(projects | {path.resolve() for path in answers if SHIPPED not in path.parents})
        # An editor's backup lies beside a task file, and a denied file shows again once it is replaced.
        beside_answers = {path.resolve().parent for path in answers if path.is_file()}
        credentials = [home / name for home in homes for name in _HOME_CREDENTIALS.split()]
        credentials += [folder / name for folder in projects for name in _PROJECT_CREDENTIALS]
        return cls(
            answers=_resolved([*answers, *_own_answers(), *map(_history, repositories)]),
            personal=_resolved([*homes, *projects, *repositories, *beside_answers]),
            credentials=_resolved(credentials),
            env_folders=_resolved(
                [*homes, *_own_roots(), *projects, *(up for path in projects for up in path.parents)]
            ),
        )

    def showing(self, folders: Iterable[Path]) -> Self:
        """For trials that can read these folders: the `.env*` files anywhere below them are private too."""
        found = {below for folder in _resolved(folders) for below in _folders_with_env_files(folder)}
        return replace(self, env_folders=self.env_folders | found)

    def with_copies(self, copy_of: Callable[[Path], Path]) -> Self:
        """For trials that run in a copy of the project, which has the same private files."""
        doubled = {
            name: (paths := getattr(self, name)).union(map(copy_of, paths))
            for name in ("answers", "credentials", "env_folders")
        }
        return replace(self, **doubled)

    def secrets(self) -> set[Path]:
        """The answers and the credentials, as the host is now."""
        env_files = (path.resolve() for folder in self.env_folders for path in _env_files(folder))
        return {*self.answers, *self.credentials, *env_files}

    def is_secret(self, path: Path) -> bool:
        return not self.secrets().isdisjoint([path.resolve(), *path.resolve().parents])

    def denied(self, needed: Iterable[Path], granted: Iterable[Path] = ()) -> list[str]:
        """All that is private, as a deny list. A grant opens what is personal, but no secret."""
        kept = reached(needed)
        return outermost([*covering(self.secrets(), kept), *covering(self.personal, kept | reached(granted))])


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie inside no other."""
    found: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):  # in this order, what is inside a folder follows it
        if not found or not f"{path}/".startswith(f"{found[-1]}/"):
            found.append(path)
    return found


def reached(paths: Iterable[Path]) -> set[str]:
    """What must stay for these paths to be used: their targets, the links on the way, and the system's folders."""
    return {*_SYSTEM, *(hop for path in paths for hop in _hops(path))}


def covering(roots: Iterable[Path], kept: set[str]) -> Iterator[str]:
    """The existing files and folders that make up `roots`, less what is `kept`.

    A deny list may hold no link, and no parent of what must stay readable, so such a parent is listed entry by entry.
    This works on strings, since it runs for every trial and pathlib is several times slower.
    """
    holders = {path[:end] or "/" for path in kept for end, character in enumerate(path) if character == "/"}
    waiting = [str(root) for root in roots]
    while waiting:
        if (path := waiting.pop()) in kept:
            continue
        with suppress(OSError):
            mode = os.lstat(path).st_mode
            if path in holders:
                waiting += [entry.path for entry in os.scandir(path)]
            elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                yield path


@cache
def _hops(path: Path) -> tuple[str, ...]:
    """A path's target, and each symbolic link on the way there."""
    hops = [str(path.resolve())]
    for step in filter(Path.is_symlink, (path, *path.parents)):
        onward = os.path.normpath(step.parent.resolve() / step.readlink() / path.relative_to(step))
        hops += [str(step.parent.resolve() / step.name), *_hops(Path(onward))]
    return tuple(hops)


def _resolved(paths: Iterable[Path]) -> frozenset[Path]:
    return frozenset(path.resolve() for path in paths)


def _env_files(folder: Path) -> Iterator[Path]:
    """A venv that is named `.env` is none."""
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208 (faster)
            if name.startswith(_ENV) and not os.path.exists(folder / name / "pyvenv.cfg"):  # noqa: PTH110
                yield folder / name


def _folders_with_env_files(root: Path) -> Iterator[Path]:
    """The nearest first, outside installed packages and the home folder's hidden ones."""
    waiting, home = deque([str(root)]), str(Path.home().resolve())
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError):
            entries = list(os.scandir(folder))
            if any(entry.name.startswith(_ENV) for entry in entries):
                yield Path(folder)
            for entry in entries:
                is_foreign = entry.name in _INSTALLED or entry.path in _SYSTEM or (folder, entry.name[0]) == (home, ".")
                if not is_foreign and entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def _own_roots() -> list[Path]:
    """Where evalkit's shipped files are, and the folder or wheel that it was installed from."""
    with suppress(PackageNotFoundError):
        url = urlsplit(json.loads(distribution("evalkit").read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file":
            return [SHIPPED, Path(unquote(url.path))]
    return [SHIPPED]


def _own_answers() -> Iterator[Path]:
    """The shipped suites, and their copies."""
    for root in _own_roots():
        yield from (root / name for name in ("experiments", "results", "build", "dist"))
        yield from [_history(root)] if (root / "pyproject.toml").exists() else [root]


def _with_git(folders: Iterable[Path]) -> set[Path]:
    return {parent for folder in folders for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")}  # noqa: PTH110


def _history(root: Path) -> Path:
    """The folder of a work tree's history, which for a linked work tree or a submodule lies elsewhere."""
    history = root / ".git"
    if history.is_file():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "-C", str(root), "rev-parse", "--git-common-dir"]
            history = root / subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return history.resolve()
