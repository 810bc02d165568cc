"""What is private: the one list of paths that sandboxes deny, and that no workspace or prompt may be given."""

from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Self

from evalkit.privacy import places
from evalkit.privacy.deny_lists import covering, outermost, reached
from evalkit.privacy.door import Door
from evalkit.redaction import keep_credentials_in
from evalkit.support.paths import SHIPPED

_MOST_FILES, _LARGEST_FILE = 200, 200_000  # of a folder of credentials; bytes


@dataclass(frozen=True)
class Privacy:
    answers: frozenset[Path] = frozenset()  # tasks, checks, results and Git history: hidden whatever the user grants
    personal: frozenset[Path] = frozenset()  # the home folder and the project: hidden from code that an agent writes
    credentials: frozenset[Path] = frozenset()
    env_folders: frozenset[Path] = frozenset()  # every `.env*` in these is a credential too, whenever it is made
    project: Path = field(default_factory=Path)  # where the relative paths of settings start

    @classmethod
    def of(cls, answers: Collection[Path], project: Path) -> Self:
        homes, projects = places.homes(), {project.absolute(), Path.cwd()}
        repositories = places.with_git(projects | {path.resolve() for path in answers if SHIPPED not in path.parents})
        # An editor's backup lies beside a task file, and a denied file shows again once it is replaced.
        beside_answers = {path.resolve().parent for path in answers if path.is_file()}
        at_home = [*places.CREDENTIALS, *places.HOME_CREDENTIALS, *places.HOME_OF_TOOLS]
        credentials = [home / name for home in homes for name in at_home]
        credentials += [folder / name for folder in projects for name in places.PROJECT_CREDENTIALS]
        return cls(
            answers=_resolved([*answers, *places.own_answers(), *map(places.history_of, repositories)]),
            personal=_resolved([*homes, *projects, *repositories, *beside_answers]),
            credentials=_resolved(credentials),
            env_folders=_resolved(
                [*homes, *places.own_roots(), *projects, *(up for path in projects for up in path.parents)]
            ),
            project=project,
        )

    def admit(self, path: Path, setting: str, folder: Path | None = None) -> None:
        """Raise EvalkitError unless the file or folder at `path` may enter a workspace or a prompt.

        `folder` is the one that `setting` names, if `path` was found inside it.
        """
        self._door.admit(path, setting, folder)

    def keep_credentials(self, granted: Iterable[Path]) -> None:
        """Register for redaction the secrets that a server can read: in the project's `.env*` and in `granted`."""
        opened = [path for path in granted if self.is_secret(path) or places.is_named_like_credentials(path)]
        for path in (*places.env_files(self.project), *opened):
            with suppress(OSError):  # a server cannot read it either
                for file in (path, *islice(path.rglob("*"), _MOST_FILES)):
                    if file.is_file() and not places.is_template(file) and file.stat().st_size <= _LARGEST_FILE:
                        keep_credentials_in(file.read_text(errors="replace"))

    def tasks_in(self, folder: Path) -> set[Path]:
        """The task files in this folder, with their subfolders. They are left out when a variant gives the folder."""
        files = {path for path in self._door.answers if folder in path.parents and path.suffix != ".py"}
        return {file if file.parent == folder else file.parent for file in files}

    @cached_property
    def _door(self) -> Door:
        return Door(self.answers, self.secrets() - self.answers, self.project)

    def showing(self, folders: Iterable[Path]) -> Self:
        """A copy for trials that can read these folders, in which the `.env*` files below them are private too."""
        found = {below for folder in _resolved(folders) for below in places.folders_with_env_files(folder)}
        return replace(self, env_folders=self.env_folders | found)

    def with_copies(self, copy_of: Callable[[Path], Path]) -> Self:
        """A copy for trials that run in a copy of the project, in which the same files are private."""
        doubled = {
            name: (paths := getattr(self, name)).union(map(copy_of, paths))
            for name in ("answers", "credentials", "env_folders")
        }
        return replace(self, **doubled)

    def secrets(self) -> set[Path]:
        """The paths of the answers and the credentials, including the `.env*` files that exist right now."""
        env_files = (path.resolve() for folder in self.env_folders for path in places.env_files(folder))
        return {*self.answers, *self.credentials, *env_files}

    def is_secret(self, path: Path) -> bool:
        return not self.secrets().isdisjoint([path.resolve(), *path.resolve().parents])

    def denied(self, needed: Iterable[Path], granted: Iterable[Path] = ()) -> list[str]:
        """All that is private, as a deny list. `granted` can open personal files, but not secrets."""
        kept = reached(needed)
        return outermost([*covering(self.secrets(), kept), *covering(self.personal, kept | reached(granted))])


def _resolved(paths: Iterable[Path]) -> frozenset[Path]:
    return frozenset(path.resolve() for path in paths)
