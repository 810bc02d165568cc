"""Which parts of a folder reach a workspace, and in what form."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.tasks.repositories import history_elsewhere

# What editors, Python and macOS leave behind. It changes when the task does not.
_LITTER = ("__pycache__", "__MACOSX", ".DS_Store", "._*", ".*.sw?", ".#*", ".*_cache", ".ipynb_checkpoints", ".venv")
_CREDENTIAL_FOLDERS = (".ssh", ".aws", ".azure", ".docker", ".gnupg", ".kube")
_CREDENTIAL_FILES = (".env", ".env.*", ".netrc", ".git-credentials", ".npmrc", ".pypirc", ".mcp.json", ".claude.json")


@dataclass(frozen=True)
class Entry:
    """A file, a link or an empty folder."""

    place: Path  # below the path that the task names
    source: Path  # with links resolved
    mode: int = 0o644
    folder_modes: tuple[int, ...] = ()  # innermost first
    link: str | None = None


def walk(named: Path, tasks_folder: Path) -> Iterator[Entry]:
    root = _resolved(named)
    if not root.is_dir():
        yield Entry(Path(), root, _mode(root) | 0o600)
        return
    # A folder around the tasks is the user's project: its history holds the answers, and its .env the keys.
    tree = _Tree(root, with_dotfiles=not tasks_folder.resolve().is_relative_to(root))
    yield from tree.folder((root,), Path())


def visible_files(folder: Path) -> list[Path]:
    """The files below the folder, less dotfiles and litter."""
    found = []
    for path in sorted(folder.iterdir()):
        if _is_hidden(Path(path.name)) or _is_litter(Path(path.name)):
            continue
        if not path.is_dir():
            found.append(path)
        elif not folder.resolve().is_relative_to(path.resolve()):  # a link to a folder above would never end
            found += visible_files(path)
    return found


@dataclass(frozen=True)
class _Tree:
    root: Path
    with_dotfiles: bool

    def folder(self, trail: tuple[Path, ...], place: Path) -> Iterator[Entry]:
        """`trail` is the folder and those through which it was reached, innermost first."""
        modes = tuple(_mode(folder) | 0o700 for folder in trail)
        is_empty = True
        for path in sorted(trail[0].iterdir()):
            for entry in self._child(path, place / path.name, trail, modes):
                is_empty = False
                yield entry
        if is_empty:
            yield Entry(place, trail[0], modes[0], modes[1:])

    def _child(self, path: Path, place: Path, trail: tuple[Path, ...], modes: tuple[int, ...]) -> Iterator[Entry]:
        source = _resolved(path)
        is_own = trail[0] == self.root / place.parent  # not reached through a link
        if self._stays_behind(place) or history_elsewhere(path, self.root):
            return
        if is_own and self._holds(source):
            if path.is_symlink():
                yield Entry(place, source, folder_modes=modes, link=self._link_text(path, source))
                return
            if _is_hidden(place) and not (source.is_file() or source.is_dir()):  # such as a daemon's socket
                return
            # Where the whole folder is read-only, that protects the original and says nothing about the task.
            added_mode = 0 if _mode(self.root) & 0o200 else 0o600
        else:
            # What a link brings from elsewhere arrives as a copy, without anything hidden.
            if _is_hidden(place) or any(folder.is_relative_to(source) for folder in trail):
                return
            _refuse_private_target(path, source)
            added_mode = 0o600
        if source.is_dir():
            yield from self.folder((source, *trail), place)
        else:
            yield Entry(place, source, _mode(source) | added_mode | 0o400, modes)

    def _stays_behind(self, place: Path) -> bool:
        return _is_litter(place) or (_is_hidden(place) and not self.with_dotfiles)

    def _holds(self, source: Path) -> bool:
        return source.is_relative_to(self.root) and not self._stays_behind(source.relative_to(self.root))

    def _link_text(self, link: Path, source: Path) -> str:
        """As written, unless that goes by way of the folder's own name or place, which differ in a workspace."""
        written = link.readlink()
        steps = link.parent.relative_to(self.root) / written
        stops = [_resolved(self.root / step) for step in (steps, *steps.parents)]
        if not written.is_absolute() and all(stop.is_relative_to(self.root) for stop in stops):
            return os.readlink(link)  # noqa: PTH115 (Path would drop a leading ./, which Git sees as a change)
        return os.path.relpath(source, link.parent)


def _refuse_private_target(link: Path, target: Path) -> None:
    private_folders = (Path("/proc"), _resolved(Path.home() / ".config"))
    in_history = ".git" in target.parts and "annex" not in target.parts  # git-annex keeps its data there
    if (
        in_history
        or any(target.is_relative_to(folder) for folder in private_folders)
        or any(part in _CREDENTIAL_FOLDERS for part in target.parts)
        or any(fnmatchcase(target.name, pattern) for pattern in _CREDENTIAL_FILES)
    ):
        raise EvalkitError(f"files: {link} leads to {target}, which may hold secrets or answers. Remove the link.")


def _is_hidden(place: Path) -> bool:
    return any(part.startswith(".") for part in place.parts)


def _is_litter(place: Path) -> bool:
    if ".git" in place.parts:
        return False
    return any(fnmatchcase(part, pattern) for part in place.parts for pattern in _LITTER)


def _resolved(path: Path) -> Path:
    return Path(os.path.realpath(path))  # Path.resolve raises for a link to itself


def _mode(path: Path) -> int:
    return path.stat().st_mode & 0o777 if path.exists() else 0
