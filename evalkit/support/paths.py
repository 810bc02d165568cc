"""Paths as users write them, and where `conf/` and `experiments/` are: the user's own, then the shipped ones."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
SHIPPED = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parent


def user_path(written: str | Path) -> Path:
    return Path(os.path.expanduser(written))  # noqa: PTH111 (Path.expanduser raises for a name such as ~old.md)


def search_folders(relative: str, project: Path) -> list[Path]:
    """The folders at `relative` (such as `experiments/texts`) that exist, the project's first."""
    return [folder for root in dict.fromkeys([project.absolute(), SHIPPED]) if (folder := root / relative).is_dir()]


def project_path(written: str | Path, project: Path) -> Path:
    """A path as written in a project's settings. It stays relative, for messages, while the project is the cwd."""
    return user_path(written) if project == Path.cwd() else project / user_path(written)
