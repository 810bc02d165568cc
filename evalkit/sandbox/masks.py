"""Hiding a folder whole while parts of it stay usable, as a project and its `.venv`. A deny list cannot do that."""

import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache, lru_cache
from pathlib import Path, PurePath
from typing import Self

from evalkit.sandbox.privacy import Privacy, reached


@dataclass(frozen=True)
class Masks:
    """Bubblewrap mounts an empty folder over each of `emptied`, so that no later change in it shows."""

    emptied: frozenset[PurePath]
    restored: frozenset[PurePath]  # what is mounted back into those
    own: Path  # the trial's folder

    @classmethod
    def of(cls, privacy: Privacy, needed: Iterable[Path], granted: Iterable[Path], own: Path) -> Self:
        kept = set(map(PurePath, reached(needed)))
        spared = kept | set(map(PurePath, reached(path for path in granted if not privacy.is_secret(path))))
        emptied = _holders(privacy.secret, kept) | _holders(privacy.personal, spared)
        restored = {path for path in spared | {own} if not emptied.isdisjoint(_parents(path))}
        return cls(frozenset(emptied), frozenset(restored - emptied), own)

    def hide(self, path: PurePath) -> bool:
        """Whether a path is gone, so that it needs no denial."""
        return (
            self._nearest_mount(path) in self.emptied and path not in _parents(self.own) and path not in self.restored
        )

    def around(self, command: list[str], bubblewrap: Path) -> list[str]:
        """Only what can be seen changes. Console's own sandbox, inside this one, decides what can be written."""
        if not self.emptied:
            return command
        mounts = []
        for path in map(Path, sorted(self.emptied | self.restored)):  # a folder comes before what is in it
            if path in self.emptied:
                mounts += ["--tmpfs", str(path)]
            elif self._nearest_mount(path) in self.restored:
                continue
            elif path.is_symlink():
                mounts += ["--symlink", str(path.readlink()), str(path)]
            else:
                mounts += ["--bind-try", str(path), str(path)]
        return [str(bubblewrap), "--dev-bind", "/", "/", *mounts, "--", *command]

    def _nearest_mount(self, path: PurePath) -> PurePath | None:
        return next((above for above in _parents(path) if above in self.emptied or above in self.restored), None)


def _holders(private: Iterable[Path], kept: set[PurePath]) -> set[PurePath]:
    """The private folders that have something kept in them. The root cannot be emptied."""
    above = {parent for path in kept for parent in _parents(path)[:-1]}
    return {path for path in private if path in above and path not in kept and path.is_dir()}


@lru_cache(maxsize=4096)
def _parents(path: PurePath) -> tuple[PurePath, ...]:
    """Every trial asks about the same paths, and pathlib builds their parents slowly."""
    return tuple(path.parents)


@cache
def nesting_bubblewrap(console: Path) -> Path | None:
    """The bubblewrap that comes with Console, if this host lets one sandbox start inside another."""
    program = console.parent.parent / "libexec" / "bwrap"
    sandbox = [str(program), "--unshare-user", "--dev-bind", "/", "/", "--"]
    try:
        subprocess.run([*sandbox, *sandbox, "true"], capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return program
