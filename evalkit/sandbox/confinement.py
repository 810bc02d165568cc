"""Decides what a sandboxed program sees of the host, builds its command, and proves that answers are hidden.

A server is the user's own code, so it sees the host without its secrets. A shell or a real client runs what the agent
writes, so personal files are hidden from it too.
"""

import os
import tempfile
from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path

import anyio

from evalkit.errors import EvalkitError
from evalkit.privacy import Privacy
from evalkit.privacy.places import backups_of
from evalkit.sandbox import bubblewrap
from evalkit.sandbox.bubblewrap import Access, is_own
from evalkit.sandbox.console import sandbox_command
from evalkit.sandbox.workspace import checkouts_folder, new_workspace, scratch_folder
from evalkit.support.paths import user_path

Mounts = dict[Path, Access]

# What language tools keep in hidden folders, and a server may need to run.
_TOOLS = (
    ".cache/uv .cache/pipx .cache/pypoetry/virtualenvs .cache/pnpm .cache/yarn .cache/node .cache/deno .cache/go-build "
    ".cache/ms-playwright .cache/puppeteer .cache/huggingface/hub .config/uv .config/nvm .config/git/config"
)
_MARKS_OF_CODE = (".git", "__init__.py", "__main__.py", "pyproject.toml", "package.json")
_KERNELS = {"proc", "sys", "dev", "run"}  # /run has the sockets of local services, which an overlay would cut off
_OTHER_DISKS = {"mnt", "media", "boot"}  # left read-only, unless the server lies there
# The sockets of local services, and the settings that an administrator gives the clients.
_SHARED = ("/run", "/tmp", "/var/tmp", "/etc/codex", "/etc/claude-code")
_PRINT_READABLE = 'for file; do head -c 1 "$file" >/dev/null 2>&1 && echo "$file"; done; true'


def confined(mounts: Mounts, workspace: Path, cwd: Path, *, network: bool) -> list[str]:
    """The sandbox command to put before a program. It uses Console's sandbox where our bubblewrap cannot start."""
    mounts = mounts | {workspace: Access.WRITABLE}
    if not bubblewrap.problem():
        return bubblewrap.command(mounts, cwd, network=network)
    hidden = {path for path, access in mounts.items() if access is Access.HIDDEN}
    shown = [path for path, access in mounts.items() if access is Access.THROWAWAY]
    writable = [path for path, access in mounts.items() if access is Access.WRITABLE and path.exists()]
    rules = workspace.parent / f"sandbox-{os.urandom(4).hex()}.json"  # a trial may have several servers
    return [*sandbox_command(hidden, shown, writable, rules, network=network), *starting_in(cwd, workspace)]


def starting_in(cwd: Path, workspace: Path) -> list[str]:
    """A command prefix that changes from the workspace to `cwd`. Empty if they are the same."""
    return [] if cwd == workspace else ["/bin/sh", "-c", 'cd "$0" && exec "$@"', str(cwd)]


def fallback_note() -> str | None:
    """A warning if Console's sandbox has to replace ours, or else None."""
    if cause := bubblewrap.problem():
        return (
            "The server runs under Console's sandbox, where writes outside the workspace fail. "
            f"evalkit's own sandbox cannot start: {cause}"
        )
    return None


async def prove(words_for: Callable[[Path], list[str]], answers: Sequence[Path]) -> None:
    """Raise unless a process in this sandbox can read its own workspace, and neither `answers` nor another's."""
    with new_workspace() as workspace, new_workspace() as neighbour:
        own, planted = workspace / "probe.txt", neighbour / "probe.txt"
        for file in (own, planted):
            file.write_text("probe")
        probe = ["/bin/sh", "-c", _PRINT_READABLE, "sh", *map(str, [own, planted, *answers])]
        done = await anyio.run_process([*words_for(workspace), *probe], cwd=workspace, check=False)
    readable = os.fsdecode(done.stdout).splitlines()
    if readable[:1] != [str(own)]:
        raise EvalkitError(
            f"The server's sandbox does not start: {os.fsdecode(done.stderr).strip()}\n"
            "`evalkit doctor` tells more. server.sandbox=false runs the server without one."
        )
    if readable[1:]:
        raise EvalkitError(f"The server can read {readable[1]}, so results could not be trusted.")


def grants(written: Iterable[str], key: str, privacy: Privacy, folder: Path) -> list[Path]:
    """Resolve the paths that the setting `key` opens to the sandbox. Refuses any that holds answers."""
    paths = {(folder / user_path(each)).resolve(): each for each in written}
    for path, each in paths.items():
        if not path.exists():
            raise EvalkitError(f"{key}: {each} does not exist.")
        if not privacy.answers.isdisjoint([path, *path.parents]):
            raise EvalkitError(f"{key}: {each} holds answers or results, which no server may see.")
    return list(paths)


def host_mounts(needed: Iterable[Path]) -> Mounts:
    """Mounts that let the server write wherever the user can. Its writes are discarded when it ends."""
    tops = [path for path in Path("/").iterdir() if path.name not in _KERNELS | _OTHER_DISKS]
    places = [*tops, *needed, Path.home(), Path(tempfile.gettempdir()), Path("/var/tmp")]
    return {folder: Access.THROWAWAY for place in places if (folder := _overlay_root(place.resolve()))}


def server_mounts(privacy: Privacy, needed: list[Path], granted: Mounts, closed: Collection[Path] = ()) -> Mounts:
    """A server's mounts. `needed` is its code and data, which stay visible even inside the `closed` folders.

    `granted` can expose credentials, but never answers.
    """
    secrets = privacy.secrets()
    closed = {*closed, checkouts_folder(), *_task_folders(privacy.answers, needed)}
    answers = {*privacy.answers, *backups_of(privacy.answers), scratch_folder("trials")}
    tools = [(Path.home() / name).resolve() for name in _TOOLS.split()]
    mounts = host_mounts(needed) | dict.fromkeys(closed, Access.HIDDEN)
    mounts |= {path: Access.THROWAWAY for path in (*tools, *needed) if not (secrets | closed).isdisjoint(path.parents)}
    mounts |= dict.fromkeys(secrets, Access.HIDDEN)
    mounts |= {path: access for path, access in granted.items() if answers.isdisjoint(path.parents)}
    return mounts | dict.fromkeys(answers, Access.HIDDEN)


def agent_mounts(privacy: Privacy, needed: list[Path], writable: list[Path], readable: Sequence[Path] = ()) -> Mounts:
    """The mounts of a shell or a real client. `readable` paths are visible, apart from the secrets in them."""
    shared = [Path(path).resolve() for path in (*_SHARED, tempfile.gettempdir())]
    mounts = dict.fromkeys([*shared, scratch_folder("trials"), checkouts_folder()], Access.HIDDEN)
    mounts |= {path: Access.THROWAWAY for path in (*needed, *readable) if not mounts.keys().isdisjoint(path.parents)}
    denied = [*map(Path, privacy.denied([*needed, *writable], readable)), *backups_of(privacy.answers)]
    return mounts | dict.fromkeys(denied, Access.HIDDEN) | dict.fromkeys(writable, Access.WRITABLE)


def installation_of(program: Path) -> list[Path]:
    """The folders that a program needs, such as its venv and that venv's Python."""
    folders = []
    for path in (program.parent.resolve() / program.name, program.resolve()):
        packages = [folder for folder in path.parents if folder.name == "node_modules"]
        is_venv = (path.parent.parent / "pyvenv.cfg").exists()
        is_python = path.parent.name == "bin" and path.name.startswith("python")
        folders += packages[-1:] or [path.parent.parent if is_venv or is_python else path]
    return folders


def _task_folders(answers: Collection[Path], needed: list[Path]) -> set[Path]:
    """The folders of task files, which are hidden because other answers lie there. Folders of code are spared."""
    in_use = [*needed, Path.home().resolve(), scratch_folder("trials")]
    folders = {path.parent for path in answers if os.path.isfile(path) and not path.name.startswith(".")}  # noqa: PTH113
    return {
        folder
        for folder in folders
        if not any(path.is_relative_to(folder) for path in in_use)
        and not any((folder / name).exists() for name in _MARKS_OF_CODE)
        and "src" not in folder.parts[-2:]
    }


def _overlay_root(path: Path) -> Path | None:
    """Where to mount an overlay for `path`: its nearest writable folder, widened while the parents are the user's."""
    writable = (folder for folder in (path, *path.parents)[:-1] if os.access(folder, os.W_OK) and folder.is_dir())
    root = next(writable, None)
    if root is None or root.parts[1] in _KERNELS:
        return None
    while len(root.parts) > 2 and is_own(root) and is_own(root.parent):
        root = root.parent
    return root
