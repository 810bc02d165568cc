"""Console's own sandbox: its programs, its `sandbox` command, and the masks that go around it."""

import os
import subprocess
import sys
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, lru_cache
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path, PurePath
from typing import Self

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.privacy.deny_lists import covering, outermost, reached
from evalkit.support.json_data import to_json

NAME = "mcp-console"
_MOST_ENTRIES = 500  # of a folder that is mounted entry by entry


@cache
def own_console() -> tuple[Path, str]:
    """The executable that was installed with evalkit, and its version."""
    try:
        package = distribution(NAME)
        path = next(file for file in package.files or () if file.name == NAME)
    except (PackageNotFoundError, StopIteration):
        raise EvalkitError(f"Console is not installed. Run: {sys.executable} -m pip install {NAME}") from None
    return Path(path.locate()).resolve(), package.version


def helpers_of(console: Path) -> Path:
    """The folder of the programs that start its sandbox, bubblewrap among them."""
    return console.parent.parent / "libexec"


def sandbox_command(
    hidden: Collection[Path], shown: Collection[Path], writable: Collection[Path], file: Path, *, network: bool
) -> list[str]:
    """The command prefix that runs a program under `mcp-console sandbox`. Its rules are written to `file`."""
    console, _ = own_console()
    kept = reached([*shown, console, helpers_of(console)])
    filesystem = {"deny": outermost(covering(hidden, kept)), "read_write": list(map(str, writable))}
    rules = {"filesystem": filesystem, "network": "enabled" if network else "restricted"}
    file.write_text(to_json({"sandbox": rules}), encoding="utf-8")
    return [str(console), "sandbox", "--config-file", str(file), "--"]


@dataclass(frozen=True)
class Masks:
    """Folders that are hidden whole while parts of them stay usable, as a project and its `.venv`.

    A deny list cannot do that: a denied file shows again once it is replaced. So bubblewrap mounts an empty folder over
    each of `emptied`, in which no later change shows.
    """

    emptied: frozenset[PurePath]
    restored: frozenset[PurePath]  # what is mounted back into those
    own: Path  # the trial's folder

    @classmethod
    def of(
        cls, privacy: Privacy, needed: Iterable[Path], readable: Collection[Path], writable: Collection[Path], own: Path
    ) -> Self:
        secrets, kept = privacy.secrets(), set(map(PurePath, reached(needed)))
        granted = [path for path in (*readable, *writable) if not privacy.is_secret(path)]
        spared = kept | set(map(PurePath, reached(granted)))
        emptied = _holders(secrets, kept) | _holders(privacy.personal, spared)
        for folder, entries in _as_they_are_now(readable, writable, secrets, privacy.personal):
            emptied.add(folder)
            spared.update(entries)
        restored = {path for path in spared | {own} if not emptied.isdisjoint(_parents(path))}
        return cls(frozenset(emptied), frozenset(restored - emptied), own)

    def hide(self, path: PurePath) -> bool:
        """Whether the masks already hide `path`, so that it need not be denied."""
        return (
            self._nearest_mount(path) in self.emptied and path not in _parents(self.own) and path not in self.restored
        )

    def around(self, command: list[str], bubblewrap: Path) -> list[str]:
        """Wrap the command in the masks. They only hide paths; Console's sandbox inside decides what is writable."""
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


def _as_they_are_now(
    readable: Collection[Path], writable: Collection[Path], secrets: set[Path], personal: Collection[Path]
) -> Iterator[tuple[Path, list[Path]]]:
    """Folders to mount entry by entry, so that a secret saved there later stays hidden, each with its safe entries."""
    if not (shown := {path.resolve() for path in readable}):
        return
    for folder in {*personal, *(path.parent for path in secrets if os.path.isfile(path))}:  # noqa: PTH113
        line = (folder, *folder.parents)
        is_written = any(path.is_relative_to(folder) or path in line for path in writable)
        if folder.parents and not shown.isdisjoint(line) and secrets.isdisjoint(line) and not is_written:
            with suppress(OSError):
                if len(entries := [path for path in folder.iterdir() if path not in secrets]) <= _MOST_ENTRIES:
                    yield folder, entries


def _holders(private: Iterable[Path], kept: set[PurePath]) -> set[PurePath]:
    """The private folders that contain a `kept` path. The root is left out, since it cannot be emptied."""
    above = {parent for path in kept for parent in _parents(path)[:-1]}
    return {path for path in private if path in above and path not in kept and path.is_dir()}


@lru_cache(maxsize=4096)
def _parents(path: PurePath) -> tuple[PurePath, ...]:
    """`path.parents`, cached: every trial asks about the same paths, and pathlib is slow."""
    return tuple(path.parents)


@cache
def nesting_bubblewrap(console: Path) -> Path | None:
    """The bubblewrap that comes with Console, if this host lets one sandbox start inside another."""
    program = helpers_of(console) / "bwrap"
    sandbox = [str(program), "--unshare-user", "--dev-bind", "/", "/", "--"]
    try:
        subprocess.run([*sandbox, *sandbox, "true"], capture_output=True, timeout=60, check=True)
    except (OSError, subprocess.SubprocessError):
        return None
    return program
