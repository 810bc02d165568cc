"""The check on every file that enters a workspace or a prompt."""

import filecmp
import os
from collections import defaultdict
from collections.abc import Collection
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.privacy import places
from evalkit.redaction import holds_credential

_SHORTEST_COPY = 20  # bytes; shorter files are often equal by chance
_LARGEST_SETTINGS = 1_000_000  # bytes

_ANSWERS = "holds answers. Name only the data, or move it to a folder of its own"
_RESULTS = "is in the store, with earlier trials' answers. Copy what the agent needs out of it"
_HISTORY = "is in a Git history, and may hold secrets or answers. Name the files themselves"
_KEYS = "holds your keys or other secrets. A server gets its variables from server.env"
_KEYS_BY_NAME = "may hold secrets. If it is made up, give it another name, and write {NAME: PATH} in files"
_KEYS_INSIDE = "holds a password or token, which the agent could read. Remove it there"


class Door:
    """Refuses private files. It scans the host once, so that each of many files is checked quickly."""

    def __init__(self, answers: Collection[Path], credentials: Collection[Path], project: Path) -> None:
        # Only files count as answers here, since a task's data may lie in the folder of its suite.
        self.answers = {path for path in answers if os.path.isfile(path)}  # noqa: PTH113 (Path.is_file may raise)
        self.answers |= set(places.backups_of(self.answers))
        tools = {(home / name).resolve() for home in places.homes() for name in places.HOME_OF_TOOLS}
        around = {*tools, *project.resolve().parents}  # a project may itself lie below ~/.config
        self._keys = {path for path in credentials if path not in around and not places.is_template(path)}
        self._in_store: dict[Path, bool] = {}
        self._by_size: dict[int, list[Path]] = defaultdict(list)
        for path in filter(os.path.isfile, self.answers | self._keys):
            self._by_size[path.stat().st_size].append(path)

    def admit(self, path: Path, setting: str, folder: Path | None) -> None:
        source = Path(os.path.realpath(path))  # Path.resolve raises for a link to itself
        is_folders_own = folder is not None and folder in source.parents
        why = self._by_place(source) or self._as_copy(source)
        if not (why or is_folders_own):  # a repository that a task names brings its own .git and .env
            why = _by_name(source)
        if why := why or self._by_content(source):
            link = f" by the link {path}" if path.is_symlink() else ""
            raise EvalkitError(f"{setting} would give the agent {source}{link}, which {why}.")

    def _by_place(self, source: Path) -> str | None:
        if source in self.answers:
            return _ANSWERS
        around = () if "skills" in source.parts else source.parents  # some clients keep theirs in ~/.config
        if not self._keys.isdisjoint([source, *around]) or source.is_relative_to("/proc"):
            return _KEYS
        is_wording = source.parent.name == "texts"  # a search keeps the texts that it tries in the store
        return _RESULTS if not is_wording and self._is_in_store(source.parent) else None

    def _is_in_store(self, folder: Path) -> bool:
        if folder not in self._in_store:
            self._in_store[folder] = any(map(places.is_store, [folder, *folder.parents]))
        return self._in_store[folder]

    def _as_copy(self, source: Path) -> str | None:
        if os.path.isfile(source) and (size := source.stat().st_size) >= _SHORTEST_COPY:  # noqa: PTH113
            for private in self._by_size.get(size, ()):
                if os.access(private, os.R_OK) and filecmp.cmp(source, private, shallow=False):
                    return f"is a copy of {private}, which {_ANSWERS if private in self.answers else _KEYS}"
        return None

    def _by_content(self, source: Path) -> str | None:
        """Why a file of settings is refused, if it holds a real key."""
        is_settings = (
            places.is_named_like_credentials(source)
            or (source.name == "config" and places.is_git_folder(source.parent))
            or (source.suffix in ("", ".json", ".toml") and source.parent.name in (*places.HOME_OF_TOOLS, ".vscode"))
        )
        if is_settings and source.is_file() and source.stat().st_size <= _LARGEST_SETTINGS:
            return _KEYS_INSIDE if holds_credential(source.read_text(errors="replace")) else None
        return None


def _by_name(source: Path) -> str | None:
    if ".git" in source.parts and "annex" not in source.parts:  # git-annex keeps its data there
        return _HISTORY
    return _KEYS_BY_NAME if places.is_named_like_credentials(source) and not places.is_template(source) else None
