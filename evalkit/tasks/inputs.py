"""What a task puts into each trial's workspace: files, links and empty folders."""

import hashlib
import os
import shutil
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.privacy.places import is_git_folder
from evalkit.support.files import MB, file_digest, require_file
from evalkit.support.paths import user_path

MAX_FILE_BYTES = 2000 * MB
MAX_FILES = 10_000
_ANY_STUDY = Privacy()  # keeps walks out of ~/.ssh and /proc. Each study checks again for its own answers
_EMPTY_FOLDER = "empty folder"  # in place of a digest
# Files that editors, Python and macOS leave behind. They are skipped, since they change when the task does not.
_LITTER = ("__pycache__", "__MACOSX", ".DS_Store", "._*", ".*.sw?", ".#*", ".*_cache", ".ipynb_checkpoints", ".venv")


@dataclass(frozen=True)
class Input:
    """A file, a link or an empty folder that each trial gets a copy of."""

    name: str  # the path in the workspace
    source: Path  # with links resolved
    digest: str
    link: str | None = field(default=None, compare=False)  # where it points, if it arrives as a link
    mode: int = field(default=0o644, compare=False)
    folder_modes: tuple[int, ...] = field(default=(), compare=False)  # of the folders around it, innermost first
    folder: Path | None = field(default=None, compare=False)  # the path in `files` that led to `source`

    def copy_into(self, workspace: Path) -> None:
        target = workspace / self.name
        target.parent.mkdir(parents=True, exist_ok=True)
        for folder, mode in zip(target.parents, self.folder_modes, strict=False):
            if folder != workspace:
                folder.chmod(mode)
        if self.link is not None:
            target.symlink_to(self.link)
            return
        if self.digest == _EMPTY_FOLDER:
            target.mkdir(exist_ok=True)
        elif not self.source.is_file() or self._copy(target) != self.digest:
            raise EvalkitError(f"{self.source} changed while the study ran. Restore it, or start a new study.")
        target.chmod(self.mode)

    def _copy(self, target: Path) -> str:
        """Copy the file with its timestamps, and return the digest of what was copied."""
        shutil.copyfile(self.source, target)
        status = self.source.stat()
        os.utime(target, ns=(status.st_atime_ns, status.st_mtime_ns))  # `make` and `ls -t` depend on these
        return _staged_digest(self.source) or file_digest(target)


@dataclass(frozen=True)
class _Found:
    """What a walk finds on the host, before it is named and digested as an Input."""

    place: Path  # below the path that the task names
    source: Path  # with links resolved
    mode: int = 0o644
    folder_modes: tuple[int, ...] = ()  # innermost first
    link: str | None = None


def find_inputs(entries: list[str | dict[str, str]], folder: Path) -> list[Input]:
    """The inputs that a task's `files` name.

    A path keeps its place below `folder`; one from elsewhere keeps its last name; a mapping gives the name.
    """
    inputs: dict[str, Input] = {}
    for entry in entries:
        for name, written in ({_default_name(entry): entry} if isinstance(entry, str) else entry).items():
            if _leaves(name):
                raise EvalkitError(f"files: {name!r} is outside the workspace. Give a relative name without ..")
            root = _resolved(folder / user_path(written))
            for part in _walk(folder / user_path(written), folder):
                found = _input(str(PurePosixPath(name, part.place)), part, root)
                if inputs.setdefault(found.name, found) != found:
                    raise EvalkitError(f"files: two files would be named {found.name}. Rename one: {{NAME: PATH}}.")
                if len(inputs) > MAX_FILES:
                    mend = "List fewer files. If a Git repository is among them, `git gc` packs its history"
                    raise EvalkitError(f"files: past the limit of {MAX_FILES:,} for one task. {mend}.")
    files = {name for name, found in inputs.items() if found.digest != _EMPTY_FOLDER}
    for name in inputs:
        if name == "." or any(str(parent) in files for parent in PurePosixPath(name).parents):
            raise EvalkitError(f"files: {name} needs a folder where a file would be. Rename one: {{NAME: PATH}}.")
    return list(inputs.values())


def _leaves(path: str) -> bool:
    return path.startswith(("/", "~/")) or ".." in PurePosixPath(path).parts


def _default_name(path: str) -> str:
    return PurePosixPath(path).name if _leaves(path) else path


def _input(name: str, entry: _Found, root: Path) -> Input:
    if entry.link is not None and not entry.source.is_file():
        digest = f"link to {entry.link}"
    elif entry.source.is_dir():
        digest = _EMPTY_FOLDER
    else:
        digest = _digest(entry.source)
    return Input(name, entry.source, digest, entry.link, entry.mode, entry.folder_modes, root)


def _digest(file: Path) -> str:
    require_file(file, MAX_FILE_BYTES)
    if staged := _staged_digest(file):
        return staged
    status = file.stat()
    return _digest_once(file, status.st_ctime_ns, status.st_size) if status.st_size > MB else file_digest(file)


@lru_cache(maxsize=4096)
def _digest_once(path: Path, changed: int, size: int) -> str:
    """A large file's digest, cached by its timestamp and size, since many tasks may share the file."""
    return file_digest(path)


def _walk(named: Path, tasks_folder: Path) -> Iterator[_Found]:
    _ANY_STUDY.admit(named, "files")
    root = _resolved(named)
    if not root.is_dir():
        yield _Found(Path(), root, _mode(root) | 0o600)
        return
    # A folder that contains the tasks is the user's project. Its dotfiles stay out: .git holds answers, .env keys.
    tree = _Tree(root, with_dotfiles=not tasks_folder.resolve().is_relative_to(root))
    yield from tree.folder((root,), Path())


def visible_files(folder: Path) -> list[Path]:
    """The files below the folder, without dotfiles and litter."""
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
    """A folder that a task names."""

    root: Path
    with_dotfiles: bool

    def folder(self, trail: tuple[Path, ...], place: Path) -> Iterator[_Found]:
        """Walk the folder `trail[0]`. The rest of `trail` are the folders through which it was reached."""
        modes = tuple(_mode(folder) | 0o700 for folder in trail)
        is_empty = True
        for path in sorted(trail[0].iterdir()):
            for entry in self._child(path, place / path.name, trail, modes):
                is_empty = False
                yield entry
        if is_empty:
            yield _Found(place, trail[0], modes[0], modes[1:])

    def _child(self, path: Path, place: Path, trail: tuple[Path, ...], modes: tuple[int, ...]) -> Iterator[_Found]:
        source = _resolved(path)
        is_own = trail[0] == self.root / place.parent  # not reached through a link
        if self._stays_behind(place) or _has_history_elsewhere(path, self.root):
            return
        if is_own and self._holds(source):
            if path.is_symlink():
                yield _Found(place, source, folder_modes=modes, link=self._link_text(path, source))
                return
            if _is_hidden(place) and not (source.is_file() or source.is_dir()):  # such as a daemon's socket
                return
            # A folder that is read-only as a whole is only being protected, so its copy is made writable.
            added_mode = 0 if _mode(self.root) & 0o200 else 0o600
        else:
            # The target of a link to elsewhere is copied, without its hidden files.
            if _is_hidden(place) or any(folder.is_relative_to(source) for folder in trail):
                return
            _ANY_STUDY.admit(path, "files")
            added_mode = 0o600
        if source.is_dir():
            yield from self.folder((source, *trail), place)
        else:
            yield _Found(place, source, _mode(source) | added_mode | 0o400, modes)

    def _stays_behind(self, place: Path) -> bool:
        return _is_litter(place) or (_is_hidden(place) and not self.with_dotfiles)

    def _holds(self, source: Path) -> bool:
        return source.is_relative_to(self.root) and not self._stays_behind(source.relative_to(self.root))

    def _link_text(self, link: Path, source: Path) -> str:
        """The target for the link's copy: the original's if that stays inside the folder, else a relative path."""
        written = link.readlink()
        steps = link.parent.relative_to(self.root) / written
        stops = [_resolved(self.root / step) for step in (steps, *steps.parents)]
        if not written.is_absolute() and all(stop.is_relative_to(self.root) for stop in stops):
            return os.readlink(link)  # noqa: PTH115 (Path would drop a leading ./, which Git sees as a change)
        return os.path.relpath(source, link.parent)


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


def _staged_digest(file: Path) -> str | None:
    """A digest of what a Git index has staged, or None for any other file.

    The index's own bytes will not do: they hold timestamps, which `git status` rewrites.
    """
    if file.name != "index" or not is_git_folder(file.parent) or not shutil.which("git"):
        return None
    # fsmonitor is turned off, since it would run a command from the repository's config.
    command = ["git", "--git-dir=.", "--work-tree=.", "-c", "core.fsmonitor=", "ls-files", "--stage", "-v", "-z"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    listing = subprocess.run(command, cwd=file.parent, env=environment, capture_output=True, check=False)
    if listing.returncode:  # a repository may be broken on purpose
        return None
    return hashlib.sha256(listing.stdout).hexdigest()


def _has_history_elsewhere(path: Path, root: Path) -> bool:
    """Whether `path` is a `.git` file that points outside `root`. Trials would share the history there."""
    if path.name != ".git" or not path.is_file():
        return False
    history = Path(os.fsdecode(path.read_bytes()).removeprefix("gitdir:").strip())
    return history.is_absolute() or not (path.parent / history).resolve().is_relative_to(root)
