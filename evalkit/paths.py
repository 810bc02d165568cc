"""Paths as users write them, and where `conf/` and `experiments/` are: the user's own, then the shipped ones."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
SHIPPED = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parent


def user_path(written: str | Path) -> Path:
    return Path(os.path.expanduser(written))  # noqa: PTH111 (Path.expanduser raises for a name such as ~old.md)


def search_folders(relative: str) -> list[Path]:
    """The folders at `relative` (such as `experiments/texts`) that exist, the user's first."""
    return [folder for root in dict.fromkeys([Path.cwd(), SHIPPED]) if (folder := root / relative).is_dir()]
