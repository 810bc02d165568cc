"""The files that a task copies into each trial's workspace."""

import shutil
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path, PurePosixPath

from evalkit.errors import EvalkitError
from evalkit.files import MB, file_digest, require_file
from evalkit.paths import user_path

MAX_FILE_BYTES = 2000 * MB
MAX_FILES = 10_000


@dataclass(frozen=True)
class Input:
    name: str  # the path in the workspace
    source: Path
    digest: str

    def copy_into(self, workspace: Path) -> None:
        target = workspace / self.name
        target.parent.mkdir(parents=True, exist_ok=True)
        if not self.source.is_file() or file_digest(Path(shutil.copyfile(self.source, target))) != self.digest:
            raise EvalkitError(f"{self.source} changed while the study ran. Restore it, or start a new study.")
        target.chmod(self.source.stat().st_mode & 0o777 | 0o600)


def find_inputs(entries: list[str | dict[str, str]], folder: Path) -> list[Input]:
    """A path keeps its place below `folder`; one from elsewhere keeps its last name; a mapping gives the name."""
    inputs: dict[str, Input] = {}
    for entry in entries:
        for name, written in ({_default_name(entry): entry} if isinstance(entry, str) else entry).items():
            if _leaves(name):
                raise EvalkitError(f"files: {name!r} is outside the workspace. Give a relative name without ..")
            source = folder / user_path(written)
            for file in _files_at(source):
                found = _input(str(PurePosixPath(name, file.relative_to(source))), file)
                if inputs.setdefault(found.name, found) != found:
                    raise EvalkitError(f"files: two files would be named {found.name}. Rename one: {{NAME: PATH}}.")
                if len(inputs) > MAX_FILES:
                    raise EvalkitError(f"files: past the limit of {MAX_FILES:,} for one task. Name fewer.")
    for name in inputs:
        if name == "." or any(str(parent) in inputs for parent in PurePosixPath(name).parents):
            raise EvalkitError(f"files: {name} would need a file to be a folder. Rename one: {{NAME: PATH}}.")
    return list(inputs.values())


def visible_files(folder: Path) -> list[Path]:
    """Everything below the folder, less what editors, Git and Python leave there."""
    found = []
    for path in sorted(folder.iterdir()):
        if not path.name.startswith(".") and path.name not in ("__pycache__", "__MACOSX"):
            loops = path.is_symlink() and folder.resolve().is_relative_to(path.resolve())
            found += [] if loops else visible_files(path) if path.is_dir() else [path]
    return found


def _files_at(source: Path) -> list[Path]:
    if not source.is_dir():
        return [source]
    if not (files := visible_files(source)):
        raise EvalkitError(f"files: the folder {source} is empty.")
    return files


def _leaves(path: str) -> bool:
    return path.startswith(("/", "~/")) or ".." in PurePosixPath(path).parts


def _default_name(path: str) -> str:
    return PurePosixPath(path).name if _leaves(path) else path


def _input(name: str, file: Path) -> Input:
    require_file(file, MAX_FILE_BYTES)
    source, status = file.resolve(), file.stat()
    large = status.st_size > MB
    return Input(
        name, source, _digest_once(source, status.st_ctime_ns, status.st_size) if large else file_digest(source)
    )


@lru_cache(maxsize=4096)
def _digest_once(path: Path, changed: int, size: int) -> str:
    """Many tasks share one file. Only a large one is worth trusting its timestamp for."""
    return file_digest(path)
