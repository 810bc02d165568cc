"""Lists of paths for a sandbox to deny."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from evalkit.privacy.places import SYSTEM


def outermost(paths: Iterable[str]) -> list[str]:
    """The paths that lie inside no other."""
    found: list[str] = []
    for path in sorted(paths, key=lambda path: path.split("/")):  # in this order, what is inside a folder follows it
        if not found or not f"{path}/".startswith(f"{found[-1]}/"):
            found.append(path)
    return found


def reached(paths: Iterable[Path]) -> set[str]:
    """The paths that must stay readable for these to work: their targets, the links on the way, system folders."""
    return {*SYSTEM, *(hop for path in paths for hop in _hops(path))}


def covering(roots: Iterable[Path], kept: set[str]) -> Iterator[str]:
    """The existing files and folders that make up `roots`, less what is `kept`.

    A deny list may hold no link, and no parent of what must stay readable, so such a parent is listed entry by entry.
    This works on strings, since it runs for every trial and pathlib is several times slower.
    """
    holders = {path[:end] or "/" for path in kept for end, character in enumerate(path) if character == "/"}
    waiting = [str(root) for root in roots]
    while waiting:
        if (path := waiting.pop()) in kept:
            continue
        with suppress(OSError):
            mode = os.lstat(path).st_mode
            if path in holders:
                waiting += [entry.path for entry in os.scandir(path)]
            elif stat.S_ISDIR(mode) or stat.S_ISREG(mode):
                yield path


@cache
def _hops(path: Path) -> tuple[str, ...]:
    """A path's target, and each symbolic link on the way there."""
    hops = [str(path.resolve())]
    for step in filter(Path.is_symlink, (path, *path.parents)):
        onward = os.path.normpath(step.parent.resolve() / step.readlink() / path.relative_to(step))
        hops += [str(step.parent.resolve() / step.name), *_hops(Path(onward))]
    return tuple(hops)
