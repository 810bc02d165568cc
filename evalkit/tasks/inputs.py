"""What a task puts into each trial's workspace: files, links and empty folders."""

import shutil
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePosixPath

from evalkit.errors import EvalkitError
from evalkit.files import MB, file_digest, require_file
from evalkit.paths import user_path
from evalkit.tasks import repositories
from evalkit.tasks.trees import Entry, walk

MAX_FILE_BYTES = 2000 * MB
MAX_FILES = 10_000
_EMPTY_FOLDER = "empty folder"  # in place of a digest


@dataclass(frozen=True)
class Input:
    name: str  # the path in the workspace
    source: Path  # with links resolved
    digest: str
    link: str | None = field(default=None, compare=False)  # where it points, if it arrives as a link
    mode: int = field(default=0o644, compare=False)
    folder_modes: tuple[int, ...] = field(default=(), compare=False)  # of the folders around it, innermost first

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
        """Returns the digest of what was copied."""
        shutil.copyfile(self.source, target)
        return repositories.staged_digest(self.source) or file_digest(target)


def find_inputs(entries: list[str | dict[str, str]], folder: Path) -> list[Input]:
    """A path keeps its place below `folder`; one from elsewhere keeps its last name; a mapping gives the name."""
    inputs: dict[str, Input] = {}
    for entry in entries:
        for name, written in ({_default_name(entry): entry} if isinstance(entry, str) else entry).items():
            if _leaves(name):
                raise EvalkitError(f"files: {name!r} is outside the workspace. Give a relative name without ..")
            for part in walk(folder / user_path(written), folder):
                found = _input(str(PurePosixPath(name, part.place)), part)
                if inputs.setdefault(found.name, found) != found:
                    raise EvalkitError(f"files: two files would be named {found.name}. Rename one: {{NAME: PATH}}.")
                if len(inputs) > MAX_FILES:
                    mend = "Name fewer; `git gc` packs a repository's history into a few"
                    raise EvalkitError(f"files: past the limit of {MAX_FILES:,} for one task. {mend}.")
    files = {name for name, found in inputs.items() if found.digest != _EMPTY_FOLDER}
    for name in inputs:
        if name == "." or any(str(parent) in files for parent in PurePosixPath(name).parents):
            raise EvalkitError(f"files: {name} would need a file to be a folder. Rename one: {{NAME: PATH}}.")
    return list(inputs.values())


def _leaves(path: str) -> bool:
    return path.startswith(("/", "~/")) or ".." in PurePosixPath(path).parts


def _default_name(path: str) -> str:
    return PurePosixPath(path).name if _leaves(path) else path


def _input(name: str, entry: Entry) -> Input:
    if entry.link is not None and not entry.source.is_file():
        digest = f"link to {entry.link}"
    elif entry.source.is_dir():
        digest = _EMPTY_FOLDER
    else:
        digest = _digest(entry.source)
    return Input(name, entry.source, digest, entry.link, entry.mode, entry.folder_modes)


def _digest(file: Path) -> str:
    require_file(file, MAX_FILE_BYTES)
    repositories.refuse_credentials(file)
    if staged := repositories.staged_digest(file):
        return staged
    status = file.stat()
    return _digest_once(file, status.st_ctime_ns, status.st_size) if status.st_size > MB else file_digest(file)


@lru_cache(maxsize=4096)
def _digest_once(path: Path, changed: int, size: int) -> str:
    """Many tasks share one file. Only a large one is worth trusting its timestamp for."""
    return file_digest(path)
