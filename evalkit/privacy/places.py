"""Where credentials and answers are usually kept."""

import json
import os
import pwd
import subprocess
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from urllib.parse import unquote, urlsplit

from evalkit.support.paths import SHIPPED

SYSTEM = ["/usr", "/etc", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/proc", "/dev", "/sys", "/run", "/var", "/nix"]
# Files and folders with these names hold credentials, wherever they are.
CREDENTIALS = [
    *(".ssh", ".aws", ".azure", ".docker", ".gnupg", ".kube", ".kaggle", ".terraform.d", ".password-store"),
    *(".netrc", ".git-credentials", ".npmrc", ".pypirc", ".pgpass", ".my.cnf", ".vault-token", ".Renviron"),
    *(".mcp-auth", ".mcp.json", ".claude.json"),
]
HOME_CREDENTIALS = [
    *(".config", ".cargo/credentials.toml", ".m2/settings.xml", ".huggingface", ".mozilla"),
    *(".local/share/keyrings", ".local/share/uv/credentials", ".bash_history", ".zsh_history", ".python_history"),
    *(".bashrc", ".bash_profile", ".profile", ".zshrc", ".zshenv", ".zprofile"),
]
# These hold credentials beside things that a user may well give an agent, such as skills and data sets.
HOME_OF_TOOLS = [".agents", ".cache", ".claude", ".codex", ".copilot", ".cursor", ".gemini", ".codeium"]
PROJECT_CREDENTIALS = [
    ".mcp.json",
    ".vscode/mcp.json",
    ".cursor/mcp.json",
    ".gemini/settings.json",
    ".codex/config.toml",
]
_TEMPLATES = (".example", ".sample", ".template", ".dist")
_ENV = ".env"  # how the name of a file of variables starts
_INSTALLED = {".git", "node_modules", "site-packages", "__pycache__", "pkgs"}
_MOST_FOLDERS = 10_000  # the limit on a search for `.env*` files, below each folder that a trial can read


def homes() -> set[Path]:
    found = {Path.home()}
    with suppress(KeyError):
        found.add(Path(pwd.getpwuid(os.getuid()).pw_dir))
    return found


def is_named_like_credentials(path: Path) -> bool:
    return path.name.startswith(_ENV) or any(part in CREDENTIALS for part in path.parts)


def is_template(path: Path) -> bool:
    """Whether this is a template, such as `.env.example`."""
    return path.name.endswith(_TEMPLATES)


def is_store(folder: Path) -> bool:
    return os.path.isfile(folder / "format.json") and os.path.isdir(folder / "studies")  # noqa: PTH112, PTH113 (never raise)


def is_git_folder(folder: Path) -> bool:
    return (folder / "HEAD").is_file() and (folder / "objects").is_dir()


def backups_of(paths: Collection[Path]) -> Iterator[Path]:
    """What editors and Python leave beside a file: tasks.yaml~, .tasks.yaml.swp, __pycache__/checks.*.pyc."""
    files = [path for path in paths if os.path.isfile(path)]  # noqa: PTH113 (Path.is_file may raise)
    for folder in {file.parent for file in files}:
        names = tuple(file.name for file in files if file.parent == folder)
        with suppress(OSError):
            yield from (path.resolve() for path in folder.iterdir() if path.name.lstrip(".#").startswith(names))
    for file in files:
        if file.suffix == ".py":
            yield from (file.parent / "__pycache__").glob(f"{file.stem}.*.pyc")


def env_files(folder: Path) -> Iterator[Path]:
    """The `.env*` files in this folder. A venv that is named `.env` does not count."""
    with suppress(OSError):
        for name in os.listdir(folder):  # noqa: PTH208 (faster)
            if name.startswith(_ENV) and not os.path.exists(folder / name / "pyvenv.cfg"):  # noqa: PTH110
                yield folder / name


def folders_with_env_files(root: Path) -> Iterator[Path]:
    """The folders below `root` with `.env*` files, nearest first. Installed packages and ~/.* are not searched."""
    waiting, home = deque([str(root)]), str(Path.home().resolve())
    for _ in range(_MOST_FOLDERS):
        if not waiting:
            return
        folder = waiting.popleft()
        with suppress(OSError):
            entries = list(os.scandir(folder))
            if any(entry.name.startswith(_ENV) for entry in entries):
                yield Path(folder)
            for entry in entries:
                is_foreign = entry.name in _INSTALLED or entry.path in SYSTEM or (folder, entry.name[0]) == (home, ".")
                if not is_foreign and entry.is_dir(follow_symlinks=False):
                    waiting.append(entry.path)


def own_roots() -> list[Path]:
    """Where evalkit's shipped files are, and the folder or wheel that it was installed from."""
    with suppress(PackageNotFoundError):
        url = urlsplit(json.loads(distribution("evalkit").read_text("direct_url.json") or "{}").get("url", ""))
        if url.scheme == "file":
            return [SHIPPED, Path(unquote(url.path))]
    return [SHIPPED]


def own_answers() -> Iterator[Path]:
    """The shipped suites, and their copies."""
    for root in own_roots():
        yield from (root / name for name in ("experiments", "results", "build", "dist"))
        yield from [history_of(root)] if (root / "pyproject.toml").exists() else [root]


def with_git(folders: Iterable[Path]) -> set[Path]:
    return {parent for folder in folders for parent in (folder, *folder.parents) if os.path.exists(parent / ".git")}  # noqa: PTH110


def history_of(root: Path) -> Path:
    """The folder of a work tree's history, which for a linked work tree or a submodule lies elsewhere."""
    history = root / ".git"
    if history.is_file():
        with suppress(OSError, subprocess.SubprocessError):
            command = ["git", "-C", str(root), "rev-parse", "--git-common-dir"]
            history = root / subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL).strip()
    return history.resolve()
