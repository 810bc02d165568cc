"""Trials' folders, and the disk that holds them.

The folders of all a user's runs share one parent, so one deny rule hides each from the others.
"""

import os
import shutil
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from math import inf
from pathlib import Path

import anyio
import psutil

from evalkit.calls import Call, Outcome
from evalkit.errors import EvalkitError

LOG = "server.log"  # the server's standard error, beside the workspace
_FULL_BYTES = 2**20  # with less than this free
_ROOMY_BYTES = 10 * 2**30  # with more than this free, it looks a tenth as often
_LOOK_SECONDS = 0.05
_NO_SPACE = "No space left on device"


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "evalkit"


def checkouts_folder() -> Path:
    """Where the Git revisions of users' servers are kept."""
    return (cache_folder() / "checkouts").resolve()


def scratch_folder(name: str) -> Path:
    root = Path(tempfile.gettempdir()).resolve() / f"evalkit-{os.getuid()}"
    root.mkdir(mode=0o700, exist_ok=True)
    status = root.lstat()
    if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
        raise EvalkitError(f"{root} is not a folder of yours. Set TMPDIR to one that is.")
    (root / name).mkdir(exist_ok=True)
    return root / name


@contextmanager
def new_workspace() -> Iterator[Path]:
    # TemporaryDirectory also removes what a cell has made read-only.
    parent = scratch_folder("trials")
    with tempfile.TemporaryDirectory(prefix=f"{os.getpid()}-", dir=parent, ignore_cleanup_errors=True) as folder:
        workspace = Path(folder, "work")
        workspace.mkdir()
        yield workspace


def remove_abandoned() -> None:
    """Clear up after killed runs. The age guards against a live run in another process namespace."""
    for folder in scratch_folder("trials").iterdir():
        with suppress(OSError, ValueError):
            if (
                not psutil.pid_exists(int(folder.name.partition("-")[0]))
                and time.time() - folder.stat().st_mtime > 86400
            ):
                shutil.rmtree(folder, ignore_errors=True)


class DiskWatch:
    """Whether the disk was full during a trial, and whether that trial filled it.

    It looks throughout the trial, since a neighbour's files go as soon as that neighbour ends.
    """

    _last_seen_full = -inf  # by any trial of this process

    def __init__(self, folder: Path) -> None:
        self._folder, self._started = folder, time.monotonic()
        self._free = 0
        self.filled_it = False

    async def keep_looking(self) -> None:
        while True:
            await self.look()
            await anyio.sleep(_LOOK_SECONDS * (10 if self._free > _ROOMY_BYTES else 1))

    async def look(self) -> None:
        with suppress(OSError):
            disk = shutil.disk_usage(self._folder)
            self._free = disk.free
            if disk.free < _FULL_BYTES and disk.total and not self.filled_it:
                DiskWatch._last_seen_full = time.monotonic()
                own = await anyio.to_thread.run_sync(_size, self._folder, abandon_on_cancel=True)
                self.filled_it |= own >= min(disk.total / 4, 2**30)

    def harmed(self, calls: Sequence[Call]) -> bool:
        """Whether something else filled the disk, and a call may have failed for it."""
        failed = any(call.is_error or call.outcome is Outcome.EXCEPTION or _NO_SPACE in call.output for call in calls)
        return self._last_seen_full >= self._started and not self.filled_it and failed


def _size(folder: Path) -> int:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with suppress(OSError):
                total += Path(parent, name).lstat().st_blocks * 512
    return total
