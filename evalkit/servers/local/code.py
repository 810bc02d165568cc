"""Finds and hashes a server's own code, so that results of old code are never reused for new code.

Prose, tasks, variants and results are left out: adding those to a study must not make its server look new.
"""

import os
import re
import subprocess
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.privacy.places import is_store
from evalkit.servers.local.command import Command
from evalkit.support.files import MB, file_digest
from evalkit.support.json_data import digest

_REDIRECTS = {"GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE"}
_RUN_UNNAMED = {"setup", "hatch_build", "pdm_build", "sitecustomize", "__main__"}
_IMPORT_OF_ANY_NAME = re.compile(
    r"""\b(import_module|__import__|spec_from_file_location|run_path|run_module)\((?!\s*["'][\w.]+["']\s*\))"""
)
_CODE = re.compile(
    r"(?i).*\.(pyi?|[cm]?[jt]sx?|sh|r|rb|pl|php|lua|go|rs|java|kts?|scala|cs|fs|swift|exs?|c|cc|cpp|h|hpp|sql|toml)"
    r"|package\.json|go\.mod"
)
_PROSE = {".md", ".rst", ".txt", ".html", ".ipynb", ".png", ".svg"}
_TABLE_OR_PROSE = _PROSE | {".csv", ".tsv", ".jsonl", ".parquet"}
_MOST_DATA_BYTES = 4 * MB
_OF_THE_PROJECT = ("conf", "experiments", ".github", ".gitignore")
_THIRD_PARTY = {"node_modules", "site-packages", "__pycache__"}
_TASKS = re.compile(rb"""\b(prompt|table)["']?\s*:""")
_CHECK = re.compile(rb"""\bcheck["']?\s*:""")


def code_state(sources: Sequence[Path], project: Path, command: Command) -> str:
    """A digest of the code at `sources`, which come from `Command.sources`. Moving the project does not change it."""
    states = set()
    written = " ".join([*command.words, *command.env.values(), *(path.name for path in command.sources())])
    for source in sources:
        repository = repository_of(source)
        files = set(_code_of(repository, project.resolve())) if repository else set()
        if not any(file.is_relative_to(source) for file in files):  # no repository, or a build's ignored output
            files.update(_beside(source))
        if repository:
            files -= _unrelated_scripts(files, [repository, project.resolve()], written)
        states.add(files_state(files, repository or source))
    return digest(sorted(states))


def working_files(repository: Path) -> list[Path]:
    """The files that `git add --all` would commit, without stores and installed packages."""
    return _own([*tracked_files(repository), *new_files(repository)], repository)


def task_files(project: Path) -> Iterator[Path]:
    """The project's files that look like tasks, outside its packages. Without Git, only two levels are searched."""
    if repository := repository_of(project):
        files = [path for path in working_files(repository) if path.is_relative_to(project)]
    else:
        files = [*project.glob("*.y*ml"), *project.glob("*/*.y*ml")]
    for path in files:
        if path.suffix in (".yaml", ".yml") and not _is_in_package(path, project):
            with suppress(OSError):
                if _TASKS.search(text := path.read_bytes()) and _CHECK.search(text):
                    yield path.resolve()


def data_beside(folder: Path) -> Iterator[Path]:
    """The data files in a server's folder and one level below: everything but code, prose, tasks and results."""

    def listed(folder: Path) -> list[Path]:
        with suppress(OSError):
            return [path for path in folder.iterdir() if not path.name.startswith(".")]
        return []

    skipped = {*_THIRD_PARTY, *_OF_THE_PROJECT}
    below = [path for path in listed(folder) if path.name not in skipped and not is_store(path)]
    for path in (file for each in below for file in listed(each) or [each]):
        with suppress(OSError):
            if path.is_file() and not _CODE.fullmatch(path.name) and path.suffix.lower() not in {*_PROSE, ".log"}:
                is_yaml = path.suffix in (".yaml", ".yml")
                if not (is_yaml and _TASKS.search(text := path.read_bytes()) and _CHECK.search(text)):
                    yield path.resolve()


def data_state(path: Path) -> str:
    """A file's digest or, to keep every run fast, the size and date of a large file."""
    try:
        status = path.stat()
        return _state(path) if status.st_size <= _MOST_DATA_BYTES else f"{status.st_size} {status.st_mtime_ns}"
    except OSError:
        return "unreadable"


def files_state(files: Iterable[Path], root: Path) -> str:
    return digest({os.path.relpath(path, root): _state(path) for path in files})


def _code_of(repository: Path, project: Path) -> Iterator[Path]:
    tracked = set(tracked_files(repository))
    skipped = tuple(f"{project / name}/" for name in _OF_THE_PROJECT)
    for path in _own([*tracked, *new_files(repository)], repository):
        if f"{path}/".startswith(skipped):
            continue
        if _CODE.fullmatch(path.name) or (path in tracked and _is_resource(path, repository)):
            yield path


def _is_resource(path: Path, repository: Path) -> bool:
    """Whether the server may read this file, which is not code."""
    if _is_in_package(path, repository):
        return True
    if path.suffix in (".yaml", ".yml") and path.is_file():
        return not _TASKS.search(path.read_bytes())
    return path.suffix not in _TABLE_OR_PROSE or path.name.startswith("requirements")


def _is_in_package(path: Path, root: Path) -> bool:
    folders = path.relative_to(root).parents[:-1]
    return any(folder.name == "src" or os.path.exists(root / folder / "__init__.py") for folder in folders)  # noqa: PTH110 (Path.exists may raise)


def _own(files: list[Path], repository: Path) -> list[Path]:
    stores = tuple(f"{path.parent}/" for path in files if path.name == "format.json" and path.parent != repository)
    stores = tuple(store for store in stores if Path(store, "studies").is_dir() or len(os.listdir(store)) == 1)  # noqa: PTH208
    venvs = tuple(f"{path.parent}/" for path in files if path.name == "pyvenv.cfg")
    return [path for path in files if _THIRD_PARTY.isdisjoint(path.parts) and not str(path).startswith(stores + venvs)]


def _beside(source: Path) -> Iterator[Path]:
    """A guess at a server's code where Git cannot tell: the code in a script's folder and in packages below it."""
    if source.is_file():
        yield source
        source = source.parent
    for path in source.iterdir():
        if path.name in ("src", "lib") or os.path.isfile(path / "__init__.py"):  # noqa: PTH113 (Path.is_file may raise)
            inside = (file for file in path.rglob("*") if _THIRD_PARTY.isdisjoint(file.parts))
            yield from (file for file in inside if _CODE.fullmatch(file.name) and file.is_file())
        elif _CODE.fullmatch(path.name) and path.is_file():
            yield path


def _state(path: Path) -> str:
    if not path.is_file():
        return str(path.readlink())
    status = path.stat()
    return _digest(path, status.st_ctime_ns, status.st_size)


@lru_cache(maxsize=100_000)
def _digest(path: Path, changed: int, size: int) -> str:
    """A file's digest, cached by its timestamp and size, since every trial checks the code again."""
    return file_digest(path)


def _unrelated_scripts(files: Collection[Path], tops: Collection[Path], command: str) -> set[Path]:
    """The Python scripts directly in `tops` that neither the command nor the server's other files mention."""
    tops = [top for top in tops if not (top / "__init__.py").exists()]
    scripts = {file for file in files if file.parent in tops and file.suffix == ".py" and file.stem not in _RUN_UNNAMED}
    names = frozenset(script.stem for script in scripts)
    scripts = {script for script in scripts if script.stem not in _named_in(command, names)}
    unread = [file for file in files if file not in scripts]
    while unread and scripts:
        if (file := unread.pop()).is_file():
            named = _named_in_file(file, file.stat().st_ctime_ns, names)
            used = {script for script in scripts if script.stem in named}
            scripts -= used
            unread += used
    return scripts


@lru_cache(maxsize=100_000)
def _named_in_file(file: Path, changed: int, names: frozenset[str]) -> frozenset[str]:
    return _named_in(file.read_text(errors="replace"), names)


def _named_in(text: str, names: frozenset[str]) -> frozenset[str]:
    if _IMPORT_OF_ANY_NAME.search(text):
        return names
    return frozenset(name for name in names if name in text and re.search(rf"\b{re.escape(name)}\b", text))


def git(folder: Path, *arguments: str) -> str:
    """What a Git command prints."""
    # In a hook, variables such as GIT_DIR would point every command at the user's own repository.
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTS}
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], capture_output=True, env=env)
    except FileNotFoundError:
        raise EvalkitError("Cannot find git. Is it installed, and on PATH?") from None
    if done.returncode:
        raise EvalkitError(f"git {arguments[0]} failed in {folder}: {os.fsdecode(done.stderr).strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def repository_of(path: Path) -> Path | None:
    """The Git repository that holds `path`. One at the home folder is ignored: it holds settings, not a project."""
    root = next((folder for folder in (path, *path.parents) if (folder / ".git").exists()), None)
    return None if root == Path.home().resolve() else root


def commit_of(repository: Path, ref: str) -> str:
    for name in (ref, f"origin/{ref}"):  # CI's clones have no local branch but the one under test
        with suppress(EvalkitError):
            return git(repository, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
    raise EvalkitError(
        f"server.ref: {repository} has no branch, tag or commit {ref!r}. In a shallow clone, fetch it first. "
        "For your files as they are now, write server.ref=working-tree."
    )


def tracked_files(repository: Path) -> list[Path]:
    return _listed(repository, "--cached", "--recurse-submodules")


def new_files(repository: Path) -> list[Path]:
    """The files that Git neither tracks nor ignores."""
    return _listed(repository, "--others", "--exclude-standard")


def _listed(repository: Path, *options: str) -> list[Path]:
    paths = (repository / name for name in git(repository, "ls-files", "-z", *options).split("\0") if name)
    return [path for path in paths if path.is_symlink() or path.is_file()]
