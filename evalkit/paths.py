"""Where `conf/` and `experiments/` are: the user's own in the working directory, then the shipped ones."""

from pathlib import Path

PACKAGE = Path(__file__).resolve().parent
SHIPPED = PACKAGE / "_shipped" if (PACKAGE / "_shipped").is_dir() else PACKAGE.parent


def search_folders(relative: str) -> list[Path]:
    """The folders at `relative` (such as `experiments/texts`) that exist, the user's first."""
    return [folder for root in dict.fromkeys([Path.cwd(), SHIPPED]) if (folder := root / relative).is_dir()]
