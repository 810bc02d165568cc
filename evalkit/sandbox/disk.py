"""Whether the disk that holds the workspaces was full during a trial, and whether that trial filled it."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from math import inf
from pathlib import Path

import anyio

from evalkit.calls import Call, Outcome

_FULL_BYTES = 2**20  # with less than this free
_ROOMY_BYTES = 10 * 2**30  # with more than this free, it looks a tenth as often
_LOOK_SECONDS = 0.05
_NO_SPACE = "No space left on device"


class DiskWatch:
    """It looks throughout the trial, since a neighbour's files go as soon as that neighbour ends."""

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
