"""Which host paths a trial is denied.

Console's sandbox lets a cell read the whole host, less a list of paths. That list may hold no symbolic link, no path
inside another, and no parent of a path that the worker needs: a read-only grant does not reach through a denial. So a
folder that holds something needed is denied entry by entry. `masks.py` hides such folders whole where it can.
"""

import json
import os
import pwd
import stat
import subprocess
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evalkit.support.paths import SHIPPED

_SYSTEM = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/proc", "/dev", "/sys", "/run", "/var", "/nix"]
# The home folder is denied whole. These are named as well because they may be links to somewhere else.
_CREDENTIALS = [".ssh", ".aws", ".azure", ".config", ".docker", ".gnupg", ".kube", ".netrc", ".agents", ".cache"]


@dataclass(frozen=True)
class Privacy:
    secret: frozenset[Path]  # answers, results and credentials: hidden whatever the user's config grants
    personal: frozenset[Path]  # the home folder and the project: hidden, except for what is needed or granted

    @classmethod
    def of(cls, secrets: Collection[Path], project: Path) -> "Privacy":
        homes = {Path.home()}
        with suppress(KeyError):
            homes.add(Path(pwd.getpwuid(os.getuid()).pw_dir))
        secret = {*secrets, *_own_answers(), *(home / name for home in homes for name in _CREDENTIALS)}
        projects = {project.absolute(), Path.cwd()}
        secret |= {folder / ".env" for each in projects for folder in (each, *each.parents)}
        secret = {path.resolve() for path in secret}
        personal = homes | projects
        for repository in _with_git(projects | {path.resolve() for path in secrets if SHIPPED not in path.parents}):
            personal.add(repository)
            secret.add(_history(repository))
        # An editor's backup lies beside a task file, and a denied file shows again once it is replaced.
        personal |= {path.resolve().parent for path in secrets if path.is_file()}
        return cls(frozenset(secret), frozenset(path.resolve() for path in personal))

    def denied(self, needed: Iterable[Path], granted: Iterable[Path] = ()) -> list[str]:
        """The deny list as the host is now. A path that does not exist cannot be denied."""
        kept = reached(needed)
        spared = kept | reached(granted)
        paths = sorted([*_cover(self.secret, kept), *_cover(self.personal, spared)], key=lambda path: path.split("/"))
        outermost: list[str] = []
        for path in paths:  # in this order, what is inside a folder follows it
            if not outermost or not f"{path}/".startswith(f"{outermost[-1]}/"):
                outermost.append(path)
        return outermost

    def is_secret(self, path: Path) -> bool:
        return not self.secret.isdisjoint([path.resolve(), *path.resolve().parents])


def reached(paths: Iterable[Path]) -> set[str]:
    """What must stay for these paths to be used: their targets, the links on the way, and the system's folders."""
    return {*_SYSTEM, *(hop for path in paths for hop in _hops(path))}


def _cover(roots: Iterable[Path], kept: set[str]) -> Iterator[str]:
    """On strings, since this runs for every trial and pathlib is several times slower."""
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


def _own_answers() -> Iterator[Path]:
    """The shipped suites, and their copies in the folder or wheel that evalkit was installed from."""
    roots = [SHIPPED]
    with suppress(PackageNotFoundError):
        url = urlsplit(json.loads(distribution("evalkit").read_text("direct_url.json") or "{}").get("url", ""))
        roots += [Path(unquote(url.path))] if url.scheme == "file" else []
    for root in roots:
        yield from (root / name for name in ("experiments", "results", "build", "dist", ".env"))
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
