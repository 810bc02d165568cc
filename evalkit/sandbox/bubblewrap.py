"""The bubblewrap command that shows a process the host read-only, except for some paths."""

import os
import re
import subprocess
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from functools import cache
from itertools import chain
from pathlib import Path

from evalkit.errors import EvalkitError
from evalkit.sandbox.console import helpers_of, own_console

# Without capabilities even root cannot undo a mount. The process namespace ends with the process, or with evalkit.
_CONFINED = ["--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL", "--die-with-parent"]
_HOST = ["--new-session", "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc"]


class Access(Enum):
    THROWAWAY = auto()  # readable; writes succeed, and vanish with the process
    HIDDEN = auto()
    WRITABLE = auto()


def command(mounts: Mapping[Path, Access], cwd: Path, *, network: bool) -> list[str]:
    """The bubblewrap command to put before a program. Paths must be resolved. If two nest, the inner one wins."""
    if cause := problem():
        raise EvalkitError(f"The sandbox does not start: {cause}\n`evalkit doctor` tells more.")
    words = [_executable(), *_CONFINED, *_HOST]
    if not network:
        words.append("--unshare-net")
    needed = [path for path in sorted(mounts) if _needs_mount(path, mounts)]
    points = _mount_points()
    below = {path: [*_without_mounts(path, points)] for path in needed if mounts[path] is Access.THROWAWAY}
    overlayable = _overlayable(*chain(*below.values()))
    for path in needed:
        words += _mount(path, mounts[path])
        words += _overlays(folder for folder in below.get(path, ()) if folder in overlayable)
    return [*words, "--chdir", str(cwd), "--"]


@cache
def problem() -> str | None:
    """Why this sandbox cannot start on this host, if it cannot."""
    if not Path(_executable()).exists():
        return "it needs Linux"
    done = subprocess.run([_executable(), *_CONFINED, *_HOST, "--", "true"], capture_output=True, text=True)
    return done.stderr.strip() or "bubblewrap failed" if done.returncode else None


def is_own(path: Path) -> bool:
    """Whether the user owns `path`. An overlay refuses writes below another user's folder."""
    return path.stat().st_uid == os.getuid()


def _needs_mount(path: Path, mounts: Mapping[Path, Access]) -> bool:
    """Whether `path` exists, and does not already get its access from a folder around it."""
    if not os.path.exists(path):  # noqa: PTH110 (Path.exists may raise)
        return False
    outer = next((mounts[parent] for parent in path.parents if parent in mounts), None)
    return mounts[path] is not outer or (outer is Access.THROWAWAY and not is_own(path.parent))


def _mount(path: Path, access: Access) -> list[str]:
    if access is Access.WRITABLE:
        return ["--dev-bind", str(path), str(path)]
    if access is Access.HIDDEN:
        return ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", os.devnull, str(path)]
    return ["--ro-bind", str(path), str(path)]


def _without_mounts(path: Path, mount_points: list[Path]) -> Iterator[Path]:
    """The largest folders at or below `path` that hold no mount. Linux lets a user overlay no others."""
    if path.is_symlink() or not path.is_dir() or not os.access(path, os.R_OK | os.X_OK):
        return
    if not (inside := [point for point in mount_points if point != path and point.is_relative_to(path)]):
        yield path
        return
    for entry in path.iterdir():
        yield from _without_mounts(entry, inside)


def _mount_points() -> list[Path]:
    lines = Path("/proc/self/mounts").read_text(errors="surrogateescape").splitlines()
    return [Path(re.sub(r"\\([0-7]{3})", lambda octal: chr(int(octal[1], 8)), line.split()[1])) for line in lines]


def _overlays(folders: Iterable[Path]) -> list[str]:
    return [word for folder in folders for word in ("--overlay-src", str(folder), "--tmp-overlay", str(folder))]


@cache
def _overlayable(*folders: Path) -> frozenset[Path]:
    """The folders that can be overlaid. The rest stay read-only: all before Linux 5.11, and some by their file system.

    Usually every folder can, so they are first tried together.
    """
    trial = [_executable(), *_CONFINED, *_HOST, *_overlays(folders), "--", "true"]
    if not folders or subprocess.run(trial, capture_output=True).returncode == 0:
        return frozenset(folders)
    return frozenset(folder for folder in folders if len(folders) > 1 and _overlayable(folder))


def _executable() -> str:
    """Console's own, since a distribution's may be too old for overlays."""
    return str(helpers_of(own_console()[0]) / "bwrap")
