"""Which Python files at the top of a repository are the user's own scripts, and no part of the server."""

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

_RUN_UNNAMED = {"setup", "hatch_build", "pdm_build", "sitecustomize", "__main__"}
_IMPORT_OF_ANY_NAME = re.compile(
    r"""\b(import_module|__import__|spec_from_file_location|run_path|run_module)\((?!\s*["'][\w.]+["']\s*\))"""
)


def unrelated_scripts(files: Collection[Path], tops: Collection[Path], command: str) -> set[Path]:
    """Those of `files` directly in one of `tops` that neither the command nor any other of the server's files names."""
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
