"""The sandbox of one stdio server, and the proof that it hides the answers."""

import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import anyio

from evalkit.errors import EvalkitError
from evalkit.sandbox import bubblewrap
from evalkit.sandbox.bubblewrap import Access, is_own
from evalkit.sandbox.privacy import Privacy
from evalkit.sandbox.workspace import new_workspace, scratch_folder
from evalkit.servers.local.checkouts import Checkout, checkouts_folder
from evalkit.servers.local.code import task_files
from evalkit.servers.local.command import Command, install_folders
from evalkit.servers.settings import LocalSettings
from evalkit.support.paths import user_path

# In the home folder, besides those that `Privacy` names. Console's trials are denied that folder whole.
_CREDENTIALS = (
    ".claude .claude.json .codex .copilot .cursor .gemini .codeium .mcp-auth .git-credentials .npmrc .pypirc .pgpass "
    ".my.cnf .vault-token .password-store .terraform.d .cargo/credentials.toml .m2/settings.xml .huggingface .kaggle "
    ".local/share/keyrings .local/share/uv/credentials .mozilla .bash_history .zsh_history .python_history .bashrc "
    ".bash_profile .profile .zshrc .zshenv .zprofile .Renviron"
)
# What language tools keep in hidden folders, and a server may need to run.
_TOOLS = (
    ".cache/uv .cache/pipx .cache/pypoetry/virtualenvs .cache/pnpm .cache/yarn .cache/node .cache/deno .cache/go-build "
    ".cache/ms-playwright .cache/puppeteer .cache/huggingface/hub .config/uv .config/nvm .config/git/config"
)
_CLIENT_CONFIGS = (".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".envrc")
_MARKS_OF_CODE = (".git", "__init__.py", "__main__.py", "pyproject.toml", "package.json")
_KERNELS = {"proc", "sys", "dev", "run"}  # /run has the sockets of local services, which an overlay would cut off
_OTHER_DISKS = {"mnt", "media", "boot"}  # left read-only, unless the server lies there


def host_mounts(needed: Iterable[Path]) -> dict[Path, Access]:
    """Wherever the server could have written, it still can, until it ends."""
    tops = [path for path in Path("/").iterdir() if path.name not in _KERNELS | _OTHER_DISKS]
    places = [*tops, *needed, Path.home(), Path(tempfile.gettempdir()), Path("/var/tmp")]
    return {folder: Access.THROWAWAY for place in places if (folder := _overlay_root(place.resolve()))}


def trial_mounts(
    privacy: Privacy, project: Path, checkout: Checkout | None, needed: list[Path], granted: dict[Path, Access]
) -> dict[Path, Access]:
    """`needed` holds the server's code and data. `granted` can open credentials, but never answers."""
    home = Path.home()
    credentials = {(home / name).resolve() for name in _CREDENTIALS.split()}
    credentials |= {(project / name).resolve() for name in _CLIENT_CONFIGS}
    secrets = {*privacy.secret, *credentials}
    closed = {checkouts_folder()}
    if checkout:  # It has copies of the answers. The working tree's code must not stand in for its own.
        secrets |= {checkout.counterpart(path) for path in secrets} | {checkout.path / ".git"}
        closed.add(checkout.repository)
    answers = {path for path in secrets - credentials if not _is_credential(path)}
    closed |= _task_folders(answers, needed)
    answers |= {*_copies(answers), scratch_folder("trials")}

    tools = [(home / name).resolve() for name in _TOOLS.split()]
    mounts = host_mounts(needed) | dict.fromkeys(closed, Access.HIDDEN)
    mounts |= {path: Access.THROWAWAY for path in (*tools, *needed) if not (secrets | closed).isdisjoint(path.parents)}
    mounts |= dict.fromkeys(secrets, Access.HIDDEN)
    mounts |= {path: access for path, access in granted.items() if answers.isdisjoint(path.parents)}
    return mounts | dict.fromkeys(answers, Access.HIDDEN)


def holds_answers(path: Path, privacy: Privacy) -> bool:
    return any(place in privacy.secret and not _is_credential(place) for place in (path, *path.parents))


def installation_of(program: Path) -> list[Path]:
    """The folders that a program needs, such as its venv and that venv's Python."""
    folders = []
    for path in (program.parent.resolve() / program.name, program.resolve()):
        packages = [folder for folder in path.parents if folder.name == "node_modules"]
        is_venv = (path.parent.parent / "pyvenv.cfg").exists()
        is_python = path.parent.name == "bin" and path.name.startswith("python")
        folders += packages[-1:] or [path.parent.parent if is_venv or is_python else path]
    return folders


def _is_credential(secret: Path) -> bool:
    in_home = (Path.home() / secret.name).resolve() == secret
    return secret.name == ".env" or (in_home and secret.name.startswith(".") and secret.name != ".git")


def _task_folders(answers: set[Path], needed: list[Path]) -> set[Path]:
    """Other tasks, and data that checks read, lie beside a task file. Its folder is hidden, unless it has more uses."""
    in_use = [*needed, Path.home().resolve(), scratch_folder("trials")]
    folders = {path.parent for path in answers if os.path.isfile(path) and not path.name.startswith(".")}  # noqa: PTH113
    return {
        folder
        for folder in folders
        if not any(path.is_relative_to(folder) for path in in_use)
        and not any((folder / name).exists() for name in _MARKS_OF_CODE)
        and "src" not in folder.parts[-2:]
    }


def _copies(answers: set[Path]) -> Iterator[Path]:
    """What editors and Python leave beside a file: tasks.yaml~, .tasks.yaml.swp, __pycache__/checks.*.pyc."""
    files = [path for path in answers if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file may raise)
    for folder in {file.parent for file in files}:
        names = tuple(file.name for file in files if file.parent == folder)
        with suppress(OSError):
            yield from (path.resolve() for path in folder.iterdir() if path.name.lstrip(".#").startswith(names))
    for file in files:
        if file.suffix == ".py":
            yield from (file.parent / "__pycache__").glob(f"{file.stem}.*.pyc")


def _overlay_root(path: Path) -> Path | None:
    """The nearest writable folder, or the largest around it with no other user's folder in between."""
    writable = (folder for folder in (path, *path.parents)[:-1] if os.access(folder, os.W_OK) and folder.is_dir())
    root = next(writable, None)
    if root is None or root.parts[1] in _KERNELS:
        return None
    while len(root.parts) > 2 and is_own(root) and is_own(root.parent):
        root = root.parent
    return root


_PRINT_READABLE = 'for file; do head -c 1 "$file" >/dev/null 2>&1 && echo "$file"; done; true'


class Sandbox:
    def __init__(
        self, settings: LocalSettings, command: Command, checkout: Checkout | None, privacy: Privacy, folder: Path
    ) -> None:
        self._checkout, self._privacy, self._folder, self._network = checkout, privacy, folder, settings.network
        self._needed = [checkout.path if checkout else folder.resolve(), *command.sources(), *command.named_paths()]
        self._needed += installation_of(command.program())
        tasks = set(task_files(folder.resolve())) - set(self._needed)  # those that this run does not use too
        if checkout:
            tasks |= {checkout.counterpart(path) for path in tasks}
        self._hidden = dict.fromkeys([*settings.files_with_secrets(folder), *tasks], Access.HIDDEN)
        self._granted = dict.fromkeys(self._checked(settings.readable, "server.readable"), Access.THROWAWAY)
        self._granted |= dict.fromkeys(self._checked(settings.writable, "server.writable"), Access.WRITABLE)

    def for_trial(self, workspace: Path, cwd: Path) -> list[str]:
        """The words to put before the server's command."""
        mounts = trial_mounts(self._privacy, self._folder, self._checkout, self._needed, self._hidden | self._granted)
        return bubblewrap.command(mounts | {workspace: Access.WRITABLE}, cwd, network=self._network)

    def for_install(self, command: Command, workspace: Path, cwd: Path) -> list[str]:
        """No agent takes part, so nothing is hidden, and the package caches are the real ones."""
        writable = dict.fromkeys([*install_folders(command), workspace], Access.WRITABLE)
        return bubblewrap.command(host_mounts(self._needed) | self._granted | writable, cwd, network=True)

    async def prove(self, answers: Sequence[Path]) -> None:
        with new_workspace() as workspace, new_workspace() as neighbour:
            for folder in (workspace, neighbour):
                (folder / "probe.txt").write_text("probe")
            own, others = workspace / "probe.txt", [neighbour / "probe.txt", *answers]
            if self._checkout:
                others += map(self._checkout.counterpart, answers)
            probe = ["/bin/sh", "-c", _PRINT_READABLE, "sh", str(own), *map(str, others)]
            done = await anyio.run_process([*self.for_trial(workspace, workspace), *probe], check=False)
        readable = os.fsdecode(done.stdout).splitlines()
        if readable[:1] != [str(own)]:
            raise EvalkitError(f"The server's sandbox does not start: {os.fsdecode(done.stderr).strip()}")
        if readable[1:]:
            raise EvalkitError(f"The server can read {readable[1]}, so results could not be trusted.")

    def _checked(self, grants: list[str], key: str) -> list[Path]:
        paths = {(self._folder / user_path(written)).resolve(): written for written in grants}
        for path, written in paths.items():
            if not path.exists():
                raise EvalkitError(f"{key}: {written} does not exist.")
            if holds_answers(path, self._privacy):
                raise EvalkitError(f"{key}: {written} holds answers or results, which no server may see.")
        return list(paths)
